"""Joining a table of ratings to the trials."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from emo_ssl.errors import UserError
from emo_ssl.names import listing, name_key, natural_key
from emo_ssl.readers.cells import annotations_of, category
from emo_ssl.readers.manifest_rows import ListedTrial, merged
from emo_ssl.readers.tables import Row, Table, read_table

Key = tuple[str, ...]  # subject, stimulus and perhaps session


def read_ratings(path: Path, excludes: Callable[[str], bool]) -> Table:
    advice = " If each stimulus has a column, reshape the table to one row for each subject and stimulus."
    table = read_table(path, ("subject", "stimulus"), advice)
    return replace(table, rows=tuple(row for row in table.rows if not excludes(row.required("subject"))))


def join_ratings(
    entries: Sequence[ListedTrial], table: Table, targets: Sequence[str]
) -> tuple[list[ListedTrial], list[str]]:
    """The trials with the table's columns, which are blank where it has no row, and notes on what did not match."""
    if any(entry.stimulus is None for entry in entries):
        raise UserError(
            f"{table.path} is joined on subject and stimulus, but the trials name no stimulus. "
            "Add a stimulus column to the table that lists them or to the markers table, or rename one to that."
        )
    on = ("subject", "stimulus", "session") if table.uses("session") else ("subject", "stimulus")
    row_of = _rows_by_key(table, on)
    names = [tuple(getattr(entry, column) for column in on) for entry in entries]
    keys = list(map(_key, names))
    blank = {column: "" for column in table.columns if column not in (*on, "session")}
    if any(target in blank for target in targets):
        _refuse_misspelt(table, on, names, row_of)

    joined = []
    for entry, key in zip(entries, keys, strict=True):
        row = row_of.get(key)
        ratings = annotations_of(row, but=(*on, "session")) if row else blank
        joined.append(replace(entry, annotations=merged(entry, ratings, row.where if row else "", targets)))

    unrated = [name for name, key in zip(names, keys, strict=True) if key not in row_of]
    spare = [tuple(row_of[key].cells[column] for column in on) for key in row_of.keys() - set(keys)]
    notes = {
        f"Trials with no row in {table.path.name}, which its columns cannot label: {_listed(unrated)}.": unrated,
        f"Rows of {table.path.name} that match no trial: {_listed(spare)}.": spare,
    }
    for column in (target for target in targets if target in blank):
        if not any(entry.annotations[column] for entry in joined):
            raise UserError(
                f"{table.path}: the column '{column}' is blank for every trial. Fill it in. If it holds formulas, "
                "open and save the workbook in a spreadsheet program, which stores their values."
            )
    return joined, [note for note, cases in notes.items() if cases]


def _key(names: Iterable[str]) -> Key:
    return tuple(name_key(category(name)) for name in names)


def _rows_by_key(table: Table, on: Sequence[str]) -> dict[Key, Row]:
    row_of: dict[Key, Row] = {}
    for row in table.rows:
        names = tuple(map(row.required, on))
        first = row_of.setdefault(_key(names), row)
        if annotations_of(first, but=on) != annotations_of(row, but=on):
            raise UserError(
                f"{row.where} and {first.where.rpartition(', ')[2]} both rate {_listed([names])}. Delete one"
                + ("." if "session" in on else ", or tell them apart with a session column.")
            )
    return row_of


def _refuse_misspelt(table: Table, on: Sequence[str], names: Sequence[Key], row_of: dict[Key, Row]) -> None:
    """A person, stimulus or session may be unrated. If the table rates one that no trial has, it is likelier a slip."""
    for place, column in enumerate(on):
        rated = {key[place]: row.cells[column] for key, row in row_of.items()}
        listed = {_key(name)[place]: name[place] for name in names}
        missing = [listed[key] for key in listed if key not in rated]
        if missing and (others := [rated[key] for key in rated if key not in listed]):
            raise UserError(
                f"{table.path} has no row for {column} {listing(missing)}, and its {column} {listing(others)} matches "
                "no trial. Spell them alike in both places, or give what is unrated a row with blank ratings."
            )


def _listed(names: Iterable[Key]) -> str:
    """As in "subject 01 (stimulus 3, 4), subject 02 session 2 (stimulus 1)"."""
    stimuli = defaultdict(list)
    for subject, stimulus, *session in sorted(set(names), key=lambda name: list(map(natural_key, name))):
        stimuli[" session ".join([f"subject {subject}", *session])].append(stimulus)
    return listing(f"{who} (stimulus {listing(own)})" for who, own in stimuli.items())
