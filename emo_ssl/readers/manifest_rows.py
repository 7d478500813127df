"""What a manifest's rows mean, however they were typed."""

import os
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Any

from emo_ssl.errors import UserError
from emo_ssl.readers.tables import Row, Table, decimal_text

REQUIRED = ("file", "subject")
_OPTIONAL = ("stimulus", "session", "start_s", "duration_s")
NOT_LABELS = ("file", "start_s", "duration_s")


@dataclass(frozen=True)
class Entry:
    """One row: a trial and where its signal is."""

    where: str
    file: Path
    shown_as: str
    start_s: float
    duration_s: float | None  # None runs to the end of the file
    subject: str
    session: str
    number: int
    stimulus: str | None
    annotations: dict[str, str]  # every column that could be the target

    def identity(self) -> dict[str, Any]:
        """The fields that a Trial takes over."""
        return {name: getattr(self, name) for name in ("subject", "session", "number", "stimulus", "annotations")}


def read_entries(table: Table) -> list[Entry]:
    subjects = _identifiers(table, "subject")
    sessions = _identifiers(table, "session") if _is_used(table, "session") else ["1"] * len(table.rows)
    has_stimuli, has_starts = _is_used(table, "stimulus"), _is_used(table, "start_s")
    times = zip(table.numbers("start_s"), table.numbers("duration_s"), strict=True)
    trials_so_far: Counter[tuple[str, str]] = Counter()
    entries, typed_as = [], dict[Path, PureWindowsPath]()
    for row, subject, session, (start_s, duration_s) in zip(table.rows, subjects, sessions, times, strict=True):
        if (start_s or 0) < 0 or (duration_s is not None and duration_s <= 0):
            raise UserError(f"{row.where}: start_s must be 0 or more, and duration_s more than 0.")
        if has_starts and start_s is None and duration_s is not None:
            raise UserError(f"{row.where} has a duration_s but no start_s. Write 0 for the file's beginning.")
        trials_so_far[subject, session] += 1
        typed = PureWindowsPath(row.required("file"))  # splits at both kinds of slash
        file = _locate(typed, row, table.path.parent)
        typed_as.setdefault(file, typed)
        entries.append(
            Entry(
                where=row.where,
                file=file,
                shown_as="",
                start_s=start_s or 0.0,
                duration_s=duration_s,
                subject=subject,
                session=session,
                number=trials_so_far[subject, session],
                stimulus=_category(row.required("stimulus")) if has_stimuli else None,
                annotations={name: _category(text) for name, text in row.cells.items() if name not in NOT_LABELS},
            )
        )
    names = _distinct_names(typed_as)
    return [replace(entry, shown_as=names[entry.file]) for entry in entries]


def _distinct_names(typed_as: dict[Path, PureWindowsPath]) -> dict[Path, str]:
    """Relative paths as typed. Absolute ones may hold people's names, so just enough of them to tell files apart."""
    for depth in range(1, max((len(typed.parts) for typed in typed_as.values()), default=1) + 1):
        names = {file: "/".join(typed.parts[-depth if typed.anchor else 0 :]) for file, typed in typed_as.items()}
        if len(set(names.values())) == len(names):
            break
    return names


def misspelt_columns(table: Table) -> list[str]:
    """Notes on columns that were probably meant as one of the optional ones, and so have no effect."""
    absent = [name for name in _OPTIONAL if name not in table.columns]
    return [
        f"The column '{column}' has no effect. If it means '{meant}', rename it."
        for column in table.columns
        if column not in _OPTIONAL
        for meant in get_close_matches(column, absent, n=1, cutoff=0.7)
    ]


def _is_used(table: Table, column: str) -> bool:
    return any(row.cells.get(column) for row in table.rows)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _category(text: str) -> str:
    """One spelling for " Happy." and "happy", and for "1", "1.0" and "1,0". Clip "1.10" is not clip "1.1"."""
    number = decimal_text(text)
    if number is None:
        return _plain(text).rstrip(".") or text
    return str(int(float(number))) if float(number).is_integer() else number


def _identifiers(table: Table, column: str) -> list[str]:
    """A column's text as first typed. Taking one person for two would leak between training and test."""
    first_typed: dict[str, str] = {}
    names = []
    for row in table.rows:
        text = re.sub(r"^(\d+)[.,]0$", r"\1", row.required(column))  # as a column of floats is exported
        name = first_typed.setdefault(re.sub(r"(?<!\d)0+(?=\d)", "", _plain(text)), text)
        if _plain(name) != _plain(text):
            raise UserError(
                f"{row.where}: {column} '{text}' may or may not be the '{name}' above it. "
                "Spell them alike, or clearly differently."
            )
        names.append(name)
    return names


def _locate(typed: PureWindowsPath, row: Row, folder: Path) -> Path:
    path = folder / os.path.expanduser(typed.as_posix())  # noqa: PTH111 - never raises
    if not os.path.exists(path):  # noqa: PTH110 - never raises
        raise UserError(f"{row.where}: {path} does not exist. Give paths relative to the table.")
    return path.resolve()
