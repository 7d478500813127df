"""The error that users can act on."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import SequenceMatcher

NEAR = 0.8  # the share of letters that a typo has in common with the word meant


class UserError(Exception):
    """Bad input or settings. The message gives the cause and the remedy; commands print it bare."""


@contextmanager
def prefixed(place: str) -> Iterator[None]:
    """Begin the message of any UserError with where it arose."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}{error}") from error


def first_line(error: BaseException) -> str:
    """Of a library's long message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0]


def is_time_limit(error: BaseException) -> bool:
    """submitit raises this inside whatever a Slurm job is doing when its last requeue runs out of time."""
    return type(error).__name__ == "UncompletedJobError"


def missing_extra(needed_by: object, extra: str) -> UserError:
    return UserError(f"{needed_by} needs the extra '{extra}': in emo_ssl's folder, run pip install -e \".[{extra}]\"")


def did_you_mean(typed: object, valid: Iterable[object], *, list_all: bool = True) -> str:
    """Name the valid choices, and first the one that `typed` is a slip for, if there is one."""
    choices = sorted({str(choice) for choice in valid})
    if not choices:
        return "There is nothing to choose here."
    others = f"Valid: {', '.join(choices)}." if list_all else "--help lists them all."
    likeness, nearest = max((_likeness(str(typed).lower(), choice.lower()), choice) for choice in choices)
    return f"Did you mean '{nearest}'? {others}" if likeness >= NEAR else others


def _likeness(typed: str, choice: str) -> float:
    """From 0 to 1. A shared group does not count: it would make data.foo look like data.root."""
    groups = [typed[: end.end()] for end in re.finditer("[.=]", typed)]
    group = max(filter(choice.startswith, groups), default="")
    typed, choice = typed.removeprefix(group), choice.removeprefix(group)
    matcher = SequenceMatcher(None, typed, choice)
    n_shared = sum(block.size for block in matcher.get_matching_blocks())
    one_letter_off = 0 < n_shared == max(len(typed), len(choice)) - 1
    lacks_its_group = choice.endswith(f".{typed}")
    return max(matcher.ratio(), NEAR if one_letter_off or lacks_its_group else 0)
