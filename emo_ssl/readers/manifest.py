"""Anyone's own recordings, listed in a table with one row per trial."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from emo_ssl.dsp.electrodes import positions
from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.names import listing, natural_key
from emo_ssl.readers.base import Annotations, Catalog, Labels, Source, Trial
from emo_ssl.readers.excerpts import excerpt
from emo_ssl.readers.finding import FileReader, find_files
from emo_ssl.readers.manifest_rows import NOT_LABELS, REQUIRED, Entry, misspelt_columns, read_entries
from emo_ssl.readers.ratings import Ties, low_or_high
from emo_ssl.readers.reading import Reading
from emo_ssl.readers.recordings import Recording
from emo_ssl.readers.tables import Table, column_name, read_table

MAX_CLASSES = 100
MAX_CANDIDATE_TABLES = 100  # opened in search of the manifest, when the root is a folder

_PLAUSIBLE_MICROVOLTS = (0.05, 50_000)  # the standard deviation of a typical electrode


class Manifest(FileReader, Reading):
    target: str = "label"  # the column that holds the classes
    threshold: float | None = None  # if set, that column holds ratings, to be split into low and high
    ties: Ties = "low"

    label_fields: ClassVar = frozenset({"target", "threshold", "ties"})
    wanted: ClassVar = "table of trials (.csv, .tsv or .xlsx)"
    how_to_get: ClassVar = "List your recordings in a table, one row per trial: file, subject, label."

    def catalog(self) -> Catalog:
        entries, table_notes = self._entries()
        self.labels([entry.annotations for entry in entries])  # fail now, not after reading every signal

        by_file: dict[Path, list[Entry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda e: (natural_key(e.subject), natural_key(e.session))):
            by_file[entry.file].append(entry)
        sources, rates, other_signals, electrodes = [], set(), set(), {}
        for file, own_entries in by_file.items():
            recording = self._open(file)
            sources.append(_source(recording, own_entries))
            rates.add(recording.sfreq)
            other_signals.update(recording.other_signals)
            electrodes[file] = set(recording.electrodes)

        shared, notes = _shared_electrodes(electrodes)
        if other_signals:
            notes.append(f"Dropped signals that are not scalp electrodes: {listing(sorted(other_signals), 40)}.")
        if len(rates) > 1:
            notes.append(f"Sampling rates differ: {listing(f'{rate:g}' for rate in sorted(rates))} Hz.")
        return Catalog(tuple(sources), shared, min(rates), notes=(*notes, *table_notes))

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        recording = self._open(source.paths[0])
        for trial in source.details["trials"]:
            cut = excerpt(recording, catalog.electrodes, trial["samples"])
            yield Trial(**trial["identity"], **cut, notes=_unit_note(source, cut["signal"]))

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        column = column_name(self.target)
        values = [trial[column] for trial in annotations]
        if self.threshold is not None:
            return low_or_high(values, column, self.threshold, self.ties)
        classes = sorted({str(value) for value in values}, key=natural_key)
        if len(classes) > MAX_CLASSES:
            raise UserError(
                f"The column '{column}' has {len(classes)} different values; at most {MAX_CLASSES} can be "
                "classes. If they are ratings, split them into low and high with data.threshold=NUMBER."
            )
        return Labels(tuple(classes), np.array([classes.index(str(value)) for value in values], dtype=int))

    def _entries(self) -> tuple[list[Entry], list[str]]:
        """Every trial, and notes for the user."""
        table = self._table()
        entries = read_entries(table)
        self._check_target(table)
        return entries, misspelt_columns(table)

    def _open(self, file: Path) -> Recording:
        return Recording(file, reading=self)

    def _table(self) -> Table:
        root = self.existing_root()
        candidates = find_files(root, r".*\.(csv|tsv|xlsx?)") if root.is_dir() else [root]
        if len(candidates) == 1:
            return read_table(candidates[0], REQUIRED)
        if len(candidates) > MAX_CANDIDATE_TABLES:
            raise UserError(f"{root} holds {len(candidates)} tables. Point data.root at the manifest itself.")
        tables = []
        for path in candidates:
            with suppress(UserError):  # a table of something else
                tables.append(read_table(path, REQUIRED))
        if not tables:
            raise self.not_found()
        if len(tables) > 1:
            names = listing(table.path.relative_to(root) for table in tables)
            raise UserError(f"{root} holds several manifests: {names}. Point data.root at one of them.")
        return tables[0]

    def _check_target(self, table: Table) -> None:
        column = column_name(self.target)
        choices = [name for name in table.columns if name not in NOT_LABELS]
        if column not in choices:
            raise UserError(
                f"{table.path} has no label column '{self.target}'. Add it, or name another with "
                f"data.target. {did_you_mean(column, choices)}"
            )
        for row in table.rows:
            row.required(column)
        if self.threshold is not None:
            table.numbers(column)


def _source(recording: Recording, entries: list[Entry]) -> Source:
    stretches = [(stretch_of(recording, entry), entry) for entry in entries]
    for ((_, stop), earlier), ((start, _), later) in pairwise(sorted(stretches, key=lambda pair: pair[0])):
        if start < stop:
            raise UserError(
                f"{later.where} and {earlier.where.rpartition(', ')[2]} list the same recording twice: "
                f"they overlap in {recording.path.name}. Delete one, or correct start_s and duration_s."
            )
    trials: list[dict[str, Any]] = [
        {"identity": entry.identity(), "samples": list(samples)} for samples, entry in stretches
    ]
    return Source(entries[0].shown_as, recording.files, {"trials": trials})


def stretch_of(recording: Recording, entry: Entry) -> tuple[int, int]:
    """The entry's first sample, and the one after its last."""
    length_s = recording.n_samples / recording.sfreq
    end_s = length_s if entry.duration_s is None else entry.start_s + entry.duration_s
    if entry.start_s >= length_s or end_s > length_s + 1 / recording.sfreq:  # times are often rounded
        raise UserError(
            f"{entry.where} reaches {max(entry.start_s, end_s):g} s, but {recording.path.name} ends at "
            f"{length_s:g} s. Give start_s and duration_s in seconds, and check that the file is whole."
        )
    start, stop = (
        round(entry.start_s * recording.sfreq),
        min(round(end_s * recording.sfreq), recording.n_samples),
    )
    if start == stop:
        raise UserError(f"{entry.where} is shorter than one sample. Give duration_s in seconds.")
    return start, stop


def _shared_electrodes(by_file: dict[Path, set[str]]) -> tuple[tuple[str, ...], list[str]]:
    """The electrodes that every file has, front to back whatever the files' order, and a note on the rest."""
    every = set.union(*by_file.values())
    shared = set.intersection(*by_file.values())
    sparsest = min(by_file, key=lambda file: len(by_file[file]))
    if not shared:
        raise UserError(
            f"No electrode is in every recording: {sparsest} has only {listing(sorted(by_file[sparsest]))}. "
            "List recordings from different caps in separate manifests."
        )
    notes = []
    if partial := sorted(every - shared):
        notes.append(f"Dropped electrodes that some recordings lack, as {sparsest.name}: {listing(partial, 40)}.")
    return tuple(sorted(shared, key=lambda name: (-positions([name])[0, 1], name))), notes


def _unit_note(source: Source, signal: np.ndarray) -> tuple[str, ...]:
    lowest, highest = _PLAUSIBLE_MICROVOLTS
    with np.errstate(invalid="ignore"):
        spread = np.median(signal.std(axis=1))
    if 0 < spread < lowest or spread > highest:
        return (f"{source.name} has an amplitude unlike EEG's. Check the unit in its header.",)
    return ()
