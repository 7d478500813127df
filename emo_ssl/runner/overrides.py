"""key=value arguments: text is taken as typed, and a typo is answered with the nearest valid word."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from math import prod
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf

from emo_ssl.errors import UserError, did_you_mean

MOST_RUNS = 1000  # in a sweep or a study

_OVERRIDE = re.compile(r"([+~]{0,2}\w[\w.@/-]*)=(.+)", re.DOTALL)
_PATH_KEY = re.compile(r"\+{0,2}([\w.]+\.(?:root|markers|ratings)|\w+_dir|encoder|backbone\.pretrained)")
# One value of a list or a sweep. Commas within quotes, parentheses and braces belong to it.
_ITEM = re.compile(r"""\s*('[^']*'|"[^"]*"|(?:\([^)]*\)|\{[^}]*\}|[^,\[\]])+)""")


def quote_text(argument: str, *, sweeping: bool = False) -> str:
    """Add the quotes that Hydra's grammar demands around non-ASCII letters and most punctuation."""
    match = _OVERRIDE.fullmatch(argument)
    if not match:
        return argument
    key, value = match.groups()
    if re.fullmatch(r"\+\w+(\.\w+)+", key):  # Hydra refuses to add a key that a later release has put in the file
        key, argument = f"+{key}", f"+{argument}"
    if key == "search" and re.search(r"\.ya?ml(,|$)", value):  # a path, where Hydra expects a name in the group
        return f"++search.file={value if sweeping else quoted(value)}"
    whole = f"{key}={quoted(value)}"
    if _PATH_KEY.fullmatch(key) and value != "null" and value[0] not in "'\"" and "${" not in value:
        return whole  # a path's commas and brackets are never a sweep or a list
    for reading in (argument, f"{key}={_ITEM.sub(_quote_item, value)}"):
        if override := parsed(reading):
            is_prose = override.is_sweep_override() and not sweeping and ", " in value
            return whole if is_prose else reading
    return whole


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _quote_item(item: re.Match[str]) -> str:
    text = item[1].strip()
    return text if parsed(f"key={text}") else quoted(text)


@cache
def parsed(argument: str) -> Override | None:
    try:
        return OverridesParser.create().parse_override(argument)
    except HydraException:
        return None


def refuse_endless_sweep(arguments: Sequence[str]) -> None:
    """Hydra would list every combination before it starts the first."""
    sweeps = [override for override in map(parsed, arguments) if override and override.is_discrete_sweep()]
    if prod(len(list(islice(sweep.sweep_iterator(), MOST_RUNS + 1))) for sweep in sweeps) > MOST_RUNS:
        raise UserError(f"This sweep has over {MOST_RUNS:,} runs, the most for one command. Sweep over fewer values.")


@contextmanager
def explained_hydra_errors() -> Iterator[None]:
    try:
        yield
    except HydraException as error:
        raise UserError(_explain(error)) from error
    except ValueError as error:
        if not str(error).startswith("Config group override"):
            raise
        raise UserError("A group takes a name, as in search=none, not null or a number. --help lists them.") from error


def _explain(error: HydraException) -> str:
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, typed = error.missing_cfg_file.rpartition("/")
        return f"{group}={typed} is not valid. {did_you_mean(typed, error.options)}"
    if isinstance(error, OverrideParseException):
        return f"Cannot read '{error.override}'. Write key=value, and put text with spaces in quotes: key=\"a b\"."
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
