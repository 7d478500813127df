"""What a manifest's rows mean, however they were typed."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path, PureWindowsPath
from typing import Any

from emo_ssl.dsp.screening import Span
from emo_ssl.errors import UserError
from emo_ssl.names import name_key, plain_text
from emo_ssl.readers.cells import LIKE_END, LIKE_START, annotations_of, refuse_unread_time, time_columns
from emo_ssl.readers.markers import TrialKind, baseline_before, cut_at_markers, end_of, span_between
from emo_ssl.readers.recordings import Recording
from emo_ssl.readers.tables import Row, Table

REQUIRED = ("file", "subject")
_TIMES = {
    "start_s": ("start", "onset", "begin"),
    "duration_s": ("duration", "dur", "length"),
    "end_s": ("end", "stop", "finish", "offset"),
    "baseline_s": ("baseline_s",),  # "baseline" alone may be a score or a condition
}
_OPTIONAL = ("stimulus", "session")
_ROUNDING_S = 0.02  # by which a row's start, duration and end may disagree


@dataclass(frozen=True)
class ListedTrial:
    """One row: a trial and where its signal is."""

    where: str
    file: Path
    shown_as: str
    start_s: float  # by the recording's clock
    duration_s: float | None  # None runs to the end of the file
    subject: str
    session: str
    number: int
    stimulus: str | None
    annotations: dict[str, str]  # every column that could be the target
    baseline_s: float = 0.0

    def identity(self) -> dict[str, Any]:
        """The fields that a Trial takes over."""
        return {name: getattr(self, name) for name in ("subject", "session", "number", "stimulus", "annotations")}


@dataclass(frozen=True)
class PlacedTrial:
    """A trial whose samples have been found."""

    entry: ListedTrial
    span: Span
    baseline: Span | None


def read_entries(table: Table, excludes: Callable[[str], bool] = lambda subject: False) -> list[ListedTrial]:
    """The files of subjects for whom `excludes` holds need not exist."""
    subjects = _identifiers(table, "subject")
    sessions = _identifiers(table, "session") if table.uses("session") else ["1"] * len(table.rows)
    headings = _time_headings(table)
    has_starts = table.uses(headings["start_s"])
    times = zip(*map(table.numbers, headings.values()), strict=True)
    entries, typed_as = [], dict[Path, PureWindowsPath]()
    for row, subject, session, own_times in zip(table.rows, subjects, sessions, times, strict=True):
        start_s, duration_s, end_s, baseline_s = own_times
        if has_starts and start_s is None and (duration_s, end_s) != (None, None):
            length = "an end_s" if duration_s is None else "a duration_s"
            raise UserError(f"{row.where} has {length} but no start_s. Write 0 for the file's beginning.")
        if min(start_s or 0, baseline_s or 0) < 0 or (duration_s is not None and duration_s <= 0):
            raise UserError(f"{row.where}: start_s must be 0 or more, as must baseline_s, and duration_s more than 0.")
        typed = PureWindowsPath(row.required("file"))  # splits at both kinds of slash
        file = table.path.parent / typed.as_posix() if excludes(subject) else _locate(typed, row, table.path.parent)
        typed_as.setdefault(file, typed)
        annotations = annotations_of(row, but=("file", *headings.values()))
        entries.append(
            ListedTrial(
                where=row.where,
                file=file,
                shown_as="",
                start_s=start_s or 0.0,
                duration_s=_duration(row, start_s or 0.0, duration_s, end_s),
                subject=subject,
                session=session,
                number=0,
                stimulus=annotations.get("stimulus") or None,
                annotations=annotations,
                baseline_s=baseline_s or 0.0,
            )
        )
    names = _distinct_names(typed_as)
    return numbered(replace(entry, shown_as=names[entry.file]) for entry in entries)


def numbered(entries: Iterable[ListedTrial]) -> list[ListedTrial]:
    """In the order given, from 1 within each subject's session."""
    so_far: Counter[tuple[str, str]] = Counter()
    counted = []
    for entry in entries:
        so_far[entry.subject, entry.session] += 1
        counted.append(replace(entry, number=so_far[entry.subject, entry.session]))
    return counted


def trials_of(
    recording: Recording, entry: ListedTrial, kinds: Sequence[TrialKind] = (), targets: Collection[str] = ("label",)
) -> list[PlacedTrial]:
    """The row's own trial, or its file's epochs; with a markers table, one for each listed marker in its stretch."""
    span = stretch_of(recording, entry)
    if not kinds and span == (0, recording.n_samples) and not entry.baseline_s:
        return [PlacedTrial(entry, epoch, None) for epoch in recording.epochs()]
    if not kinds:
        return [PlacedTrial(entry, span, baseline_before(recording, entry.start_s, entry.baseline_s, entry.where))]
    if entry.baseline_s:
        raise UserError(f"{entry.where} has a baseline_s, but its trials begin at markers. Move it to their table.")
    trials = []
    for trial in cut_at_markers(recording, kinds, span):
        annotations = merged(entry, trial.kind.annotations, trial.kind.where, ("stimulus", *targets))
        where = f"{trial.kind.where} ({trial.where})"
        marked = replace(entry, where=where, stimulus=annotations.get("stimulus") or None, annotations=annotations)
        trials.append(PlacedTrial(marked, trial.span, trial.baseline))
    return trials


def stretch_of(recording: Recording, entry: ListedTrial) -> Span:
    end_s = end_of(recording) if entry.duration_s is None else entry.start_s + entry.duration_s
    remedy = "Give the times in seconds from the file's beginning, and check that the file is whole."
    return span_between(recording, entry.start_s, end_s, entry.where, remedy)


def merged(entry: ListedTrial, more: Mapping[str, str], where: str, in_use: Collection[str]) -> dict[str, str]:
    """The trial's columns and another table's. Both may have one, such as "notes", if it is not `in_use`."""
    own = {column: value for column, value in entry.annotations.items() if value}
    for column in in_use:
        if column in own and more.get(column) not in (None, "", own[column]):
            raise UserError(
                f"{where} gives {column} as '{more[column]}', and {entry.where} as '{own[column]}'. "
                "Rename or delete that column in one of the tables."
            )
    return {**entry.annotations, **more, **own}


def _time_headings(table: Table) -> dict[str, str]:
    headings = time_columns(table, _TIMES)
    for start, end in (("from", "to"), ("tmin", "tmax")):  # clear only as a pair, and as the only times
        if {start, end} <= {*table.columns} and not any(map(table.uses, headings.values())):
            headings |= {"start_s": start, "end_s": end}
    if headings["end_s"].startswith("offset"):
        raise UserError(
            f"{table.path}: the column '{headings['end_s']}' could be the trial's start or its end. "
            "Rename it to start_s or end_s, or to something that is clearly neither."
        )
    if not table.uses(headings["start_s"]):
        refuse_unread_time(table, headings.values(), LIKE_START, "start_s")
    if not table.uses(headings["duration_s"]) and not table.uses(headings["end_s"]):
        refuse_unread_time(table, headings.values(), LIKE_END, "duration_s or end_s")
    return headings


def _duration(row: Row, start_s: float, duration_s: float | None, end_s: float | None) -> float | None:
    if end_s is None:
        return duration_s
    if end_s <= start_s:
        raise UserError(f"{row.where} ends at {end_s:g} s, not after its start at {start_s:g} s. Correct end_s.")
    if duration_s is not None and abs(start_s + duration_s - end_s) > _ROUNDING_S:
        raise UserError(
            f"{row.where} has a duration of {duration_s:g} s, but runs from {start_s:g} to {end_s:g} s. "
            "Keep only one of duration_s and end_s."
        )
    return duration_s or end_s - start_s


def _distinct_names(typed_as: dict[Path, PureWindowsPath]) -> dict[Path, str]:
    """Relative paths as typed. Absolute ones may hold people's names, so just enough of them to tell files apart."""
    for depth in range(1, max((len(typed.parts) for typed in typed_as.values()), default=1) + 1):
        names = {file: "/".join(typed.parts[-depth if typed.anchor else 0 :]) for file, typed in typed_as.items()}
        if len(set(names.values())) == len(names):
            break
    return names


def misspelt_columns(table: Table) -> list[str]:
    """Notes on columns that were probably meant as one of the optional ones, and so have no effect."""
    known = [*_OPTIONAL, *_time_headings(table).values()]
    absent = [name for name in known if name not in table.columns]
    return [
        f"The column '{column}' has no effect. If it means '{meant}', rename it."
        for column in table.columns
        if column not in known
        for meant in get_close_matches(column, absent, n=1, cutoff=0.7)
    ]


def _identifiers(table: Table, column: str) -> list[str]:
    """A column's text as first typed. Taking one person for two would leak between training and test."""
    first_typed: dict[str, str] = {}
    names = []
    for row in table.rows:
        text = re.sub(r"^(\d+)[.,]0$", r"\1", row.required(column))  # as a column of floats is exported
        name = first_typed.setdefault(name_key(text), text)
        if plain_text(name) != plain_text(text):
            raise UserError(
                f"{row.where}: {column} '{text}' may or may not be the '{name}' above it. "
                "Spell them alike, or clearly differently."
            )
        names.append(name)
    return names


def _locate(typed: PureWindowsPath, row: Row, folder: Path) -> Path:
    path = folder / os.path.expanduser(typed.as_posix())  # noqa: PTH111 - never raises
    if not os.path.lexists(path):
        raise UserError(f"{row.where}: {path} does not exist. Give paths relative to the table.")
    return path.parent.resolve() / path.name  # a link keeps its name, which tells its format and its other files
