"""How a module was built, as plain containers for a checkpoint, and the module again from those."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

import numpy as np

from emo_ssl.errors import UserError
from emo_ssl.settings import Settings

Module = TypeVar("Module")
KEY, CLASS = "built_by", "_class_"


def remembering(module: Module, stage: object, task: object, previous: object) -> Module:
    """`module`, which now knows the stages that lead to it, and the task that each was given."""
    setattr(module, KEY, [*getattr(previous, KEY, []), (stage, task)])
    return module


def record(module: object) -> list[Any]:
    """Empty if no stage built the module, or if an argument has no plain form."""
    try:
        return _encode(getattr(module, KEY, []))
    except TypeError:
        return []


def rebuild(recorded: list[Any], cls: type) -> Any:
    """An untrained `cls`, or the subclass of it that was recorded."""
    if not recorded:
        raise UserError(
            "This checkpoint does not say how its module was built. Build it with stage.build(task) from plain "
            "arguments, or pass the constructor's arguments to load_from_checkpoint by name."
        )
    module = None
    for stage, task in _decode(recorded, cls):
        module = stage.build(task, module)
    if not isinstance(module, cls):
        raise UserError(f"This checkpoint holds a {type(module).__name__}. Load it with that class.")
    return module


def _encode(value: Any) -> Any:
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case Path():
            return str(value)
        case type():
            return {CLASS: _name(value)}
        case Mapping():
            return {key: _encode(item) for key, item in value.items()}
        case list() | tuple():
            return (list if isinstance(value, list) else tuple)(map(_encode, value))
    if _holds_values(type(value)):
        return {CLASS: _name(type(value)), "fields": _encode(vars(value))}
    raise TypeError(value)


def _decode(value: Any, known: type) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_decode(item, known) for item in value)
    if not isinstance(value, dict):
        return value
    if CLASS not in value:
        return {key: _decode(item, known) for key, item in value.items()}
    from torch import nn

    try:
        cls = known if value[CLASS] == _name(known) else resolve_name(value[CLASS])
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"This checkpoint needs {value[CLASS]}. Install or define that class first.") from error
    # A checkpoint may come from anywhere, so it cannot have just any function called.
    if not isinstance(cls, type) or not (_holds_values(cls) if "fields" in value else issubclass(cls, nn.Module)):
        raise UserError(f"This checkpoint names {value[CLASS]}, which is neither a setting nor a torch module.")
    return cls(**_decode(value["fields"], known)) if "fields" in value else cls


def _holds_values(cls: type) -> bool:
    return issubclass(cls, Settings) or (is_dataclass(cls) and cls.__module__.startswith("emo_ssl."))


def _name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"
