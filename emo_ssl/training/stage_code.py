"""Which code decides a stage's weights, and so enters the key under which they are kept."""

from collections.abc import Iterator, Mapping
from typing import Any

from emo_ssl.fingerprint import PACKAGE, code_digest
from emo_ssl.methods.backbone import Backbone
from emo_ssl.methods.base import Stage
from emo_ssl.settings import Settings

# The loop that all methods share is edited often, and seldom with any effect on weights. So a number stands for it.
# Raise it when a change does alter them; tests/training/test_own_method.py pins results to notice that.
LOOP_VERSION = 1
_LOOP = (
    *("cli", "inference", "readers", "recipes", "reporting", "runner", "settings", "training"),
    *(f"data.{name}" for name in ("datamodules", "feeds", "gathering", "loader", "protocols", "task", "windows")),
)


def stage_code(stage: Stage) -> str:
    """A digest of the stage's module, samplers and settings classes, and of all that they use outside the loop."""
    return f"{LOOP_VERSION}-{code_digest(*_classes_in(vars(stage)), skip=tuple(f'{PACKAGE}.{name}' for name in _LOOP))}"


def _classes_in(value: Any) -> Iterator[type]:
    match value:
        case type():
            yield value
        case Settings():
            yield from (type(value), value.network_class()) if isinstance(value, Backbone) else [type(value)]
            yield from _classes_in(dict(value))
        case Mapping():
            yield from _classes_in(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from _classes_in(item)
