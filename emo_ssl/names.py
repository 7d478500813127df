"""Ordering and listing names as people do."""

import re
import unicodedata
from collections.abc import Iterable


def natural_key(text: str) -> list[str | int]:
    """Sorts "s2" before "s10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text.lower()))]


def plain_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def name_key(name: str) -> str:
    """Equal for "P01" and "p1", and for "1", "01" and BIDS's "sub-01". Clip "1.01" is not clip "1.1"."""
    return re.sub(r"^(sub|ses)-|(?<!\d)(?<!\d\.)0+(?=\d)", "", plain_text(name))


def listing(items: Iterable[object], most: int = 12) -> str:
    """The items for a message, with runs of integers as "3-9", and cut short if there are many."""
    runs: list[list[object]] = []
    for item in items:
        if runs and isinstance(item, int) and runs[-1][-1] == item - 1:
            runs[-1].append(item)
        else:
            runs.append([item])
    names = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
