"""The error that users can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad input or settings. The message gives the cause and the remedy; commands print it bare."""


def did_you_mean(typed: object, valid: Iterable[object], *, list_all: bool = True) -> str:
    """Name the valid choice nearest to `typed`."""
    choices = {str(choice).lower(): str(choice) for choice in valid}
    nearest = get_close_matches(str(typed).lower(), choices, n=1, cutoff=0)
    if not nearest:
        return "There is nothing to choose here."
    others = f"Valid: {', '.join(sorted(choices.values()))}." if list_all else "--help lists them all."
    return f"Did you mean '{choices[nearest[0]]}'? {others}"
