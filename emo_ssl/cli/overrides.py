"""key=value arguments: paths are taken as typed, and a typo is answered with the nearest valid word."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf

from emo_ssl.errors import UserError, did_you_mean

_PATH_OVERRIDE = re.compile(r"(\+{0,2}(?:\w+\.root|\w+_dir|encoder))=([^'\"].*)", re.DOTALL)


def quote_path(argument: str) -> str:
    """Hydra's grammar rejects ~, brackets and non-ASCII letters, and reads a comma as a sweep."""
    match = _PATH_OVERRIDE.fullmatch(argument)
    if not match or match[2] == "null" or "${" in match[2]:
        return argument
    escaped = re.sub(r"(\\*)('|$)", lambda found: 2 * found[1] + (r"\'" if found[2] else ""), match[2])
    return f"{match[1]}='{escaped}'"


@contextmanager
def explained_hydra_errors() -> Iterator[None]:
    try:
        yield
    except HydraException as error:
        raise UserError(_explain(error)) from error


def _explain(error: HydraException) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, typed = error.missing_cfg_file.rpartition("/")
        return f"{group}={typed} is not valid. {did_you_mean(typed, error.options)}"
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}'. Write key=value, and put text with symbols in quotes: \"key='a b'\"."
    parent = getattr(error.__cause__, "parent_node", None)
    typed_key = re.match(r"Could not override '([^']+)'", str(error))
    if parent is None or typed_key is None:
        return str(error).split("\n\n")[0]
    keys = [key for key in _keys(OmegaConf.to_container(parent._get_root())) if not key.startswith("hydra")]
    return f"There is no key '{typed_key[1]}'. {did_you_mean(typed_key[1], ['experiment', *keys], list_all=False)}"


def _keys(node: Any, prefix: str = "") -> Iterator[str]:
    for key, child in node.items():
        yield f"{prefix}{key}"
        if isinstance(child, dict):
            yield from _keys(child, f"{prefix}{key}.")
