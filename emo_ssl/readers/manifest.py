"""Anyone's own recordings, listed in a table with one row per trial, or per file if markers tell the trials."""

import os
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from itertools import compress, pairwise
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import model_validator

from emo_ssl.dsp.electrodes import is_site, labels, positions
from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.names import listing, natural_key
from emo_ssl.readers.base import Annotations, Catalog, Labels, Reading, Source, Trial, check_exclusions, kept_electrodes
from emo_ssl.readers.bids_files import open_recording
from emo_ssl.readers.dataset_files import FileReader, dataset_name, find_files
from emo_ssl.readers.formats.headsets import is_headset_export
from emo_ssl.readers.labels import RULE_FIELDS, RatingRule, column_labels, refuse_missing_codes, scales_of
from emo_ssl.readers.manifest_rows import (
    REQUIRED,
    ListedTrial,
    PlacedTrial,
    misspelt_columns,
    numbered,
    read_entries,
    trials_of,
)
from emo_ssl.readers.markers import TrialKind, absent_markers, read_markers
from emo_ssl.readers.rating_table import join_ratings, read_ratings
from emo_ssl.readers.recordings import Recording, excerpt, free_context_s
from emo_ssl.readers.tables import Table, column_name, decimal_text, read_table
from emo_ssl.readers.units import refuse_unequal_sizes

MAX_COUNTED_MARKERS = 100  # kinds in one file; free-text annotations may all differ
MAX_CANDIDATE_TABLES = 100  # opened in search of the manifest, when the root is a folder


class Manifest(FileReader, Reading, RatingRule):
    target: str = "label"  # the column that holds the classes, or the ratings
    markers: Path | None = None  # a table of the markers at which trials begin
    ratings: Path | None = None  # a table that is joined to the trials
    as_classes: bool = False  # each number in the target column is a class, though they look like ratings

    label_fields: ClassVar = RULE_FIELDS | {"as_classes"}
    wanted: ClassVar = "table of trials (.csv, .tsv or .xlsx)"
    how_to_get: ClassVar = "List your recordings in a table, one row per trial: file, subject, label."

    @model_validator(mode="after")
    def _one_reading_of_numbers(self) -> Self:
        if self.as_classes and self.has_rule:
            raise ValueError("as_classes keeps each number as a class, so it takes no threshold or neutral band.")
        return self

    def title(self) -> str:
        return _title(self, Path.cwd())

    def _place_and_subjects(self) -> tuple[Path, set[str]]:
        table = self._table()
        return table.path.with_suffix(""), {row.cells["subject"] for row in table.rows}

    def catalog(self) -> Catalog:
        kinds = read_markers(self._beside_root("markers")) if self.markers else []
        listed = self._listed(kinds)
        entries, table_notes = self._entries(listed)
        subjects = frozenset(entry.subject for entry in entries)
        check_exclusions(self, subjects)
        rows = [entry for entry in entries if not self.excludes(entry.subject)]
        ratings = read_ratings(self._beside_root("ratings"), self.excludes) if self.ratings else None
        targets = self._checked_targets(rows, kinds, ratings)  # fail now, not after opening every file

        by_file: dict[Path, list[ListedTrial]] = defaultdict(list)
        for entry in sorted(rows, key=lambda e: (natural_key(e.subject), natural_key(e.session))):
            by_file[entry.file].append(entry)
        found: dict[int, list[PlacedTrial]] = {}
        files, rates, other_signals, electrodes, markers = {}, {}, set(), {}, {}
        beyond: list[str] = []
        sizes, first_placed = {}, list[str]()  # of positions measured on each head, the first stand for all
        for file, own_rows in by_file.items():
            recording = open_recording(file, self, (*(self.electrodes or ()), *first_placed), listed)
            first_placed = first_placed or [name for name in recording.electrodes if not is_site(name)]
            sizes[file] = recording.size
            fitting = self._fitting(recording, own_rows)
            found |= {id(row): trials_of(recording, row, kinds, targets) for row in fitting}
            if n_beyond := len(own_rows) - len(fitting):
                beyond.append(f"{file.name} ({n_beyond}x)")
            files[file] = recording.files
            rates[file] = recording.sfreq
            other_signals.update(recording.other_signals)
            electrodes[file] = set(kept_electrodes(self, list(recording.electrodes), str(file)))
            markers[own_rows[0].shown_as] = [marker.text for marker in recording.markers()] if kinds else []
        refuse_unequal_sizes(sizes)

        shared, notes = _shared_electrodes(electrodes)
        if other_signals:
            notes.append(f"Dropped signals that are not scalp electrodes: {listing(sorted(other_signals), 40)}.")
        if len(distinct := sorted(set(rates.values()))) > 1:
            notes.append(f"Sampling rates differ: {listing(f'{rate:g}' for rate in distinct)} Hz.")
        if beyond:
            notes.append(f"Events left out for reaching beyond their recording: {listing(beyond)}.")
        notes += absent_markers(kinds, markers)

        placed = [trial for row in rows for trial in found.get(id(row), ())]
        entries = numbered(trial.entry for trial in placed)
        if ratings:
            entries, rating_notes = join_ratings(entries, ratings, targets)
            notes += rating_notes
        classes = self.labels([{"subject": entry.subject, **entry.annotations} for entry in entries])
        if blanks := Counter(entry.subject for entry in compress(entries, classes.unlabelled)):
            counts = listing(f"subject {subject} ({count}x)" for subject, count in blanks.items())
            notes.append(f"Trials with no {' or '.join(targets)}: {counts}.")

        trials_in: dict[Path, list[PlacedTrial]] = {file: [] for file in by_file}
        for trial, entry in zip(placed, entries, strict=True):
            trials_in[entry.file].append(replace(trial, entry=entry))
        sources = tuple(_source(files[file], trials, listed) for file, trials in trials_in.items())
        context_s = free_context_s(([trial.span for trial in own], rates[file]) for file, own in trials_in.items())
        notes += table_notes
        return Catalog(
            sources,
            shared,
            distinct[0],
            notes=tuple(notes),
            subjects=subjects,
            context_s=context_s,
            no_labels=classes.no_labels,
        )

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        recording = open_recording(source.paths[0], self, catalog.electrodes, source.details["listed"])
        markers = dict(Counter(marker.text for marker in recording.markers()).most_common(MAX_COUNTED_MARKERS))
        for number, trial in enumerate(source.details["trials"]):
            cut = excerpt(recording, catalog.electrodes, trial["samples"], trial["baseline"], catalog.context_s)
            yield Trial(**trial["identity"], **cut, markers={} if number else markers)

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        columns = {column for trial in annotations for column in trial}
        targets = self._targets(columns)
        for column in targets:
            if not any(trial.get(column, "") != "" for trial in annotations):
                blank = np.ones(len(annotations), bool)
                return Labels((), np.full(len(blank), -1), blank=blank, no_labels=self._no_labels(column, columns))
        if self.has_rule:
            for scale in targets:
                refuse_missing_codes([str(trial[scale]) for trial in annotations], scale)
            return self.rating_labels(annotations, targets)
        (column,) = targets
        return column_labels([str(trial[column]) for trial in annotations], column, self.as_classes)

    def _entries(self, listed: Sequence[str]) -> tuple[list[ListedTrial], list[str]]:
        """Every trial, and notes for the user. With data.markers, each is a stretch in which to look for them."""
        table = self._table()
        entries = read_entries(table, self.excludes)
        kept = tuple(row for row, entry in zip(table.rows, entries, strict=True) if not self.excludes(entry.subject))
        self._check_numbers(replace(table, rows=kept))
        return entries, misspelt_columns(table)

    def _listed(self, kinds: Sequence[TrialKind]) -> Sequence[str]:
        """The markers at which trials begin."""
        return [kind.marker for kind in kinds]

    def _fitting(self, recording: Recording, rows: list[ListedTrial]) -> list[ListedTrial]:
        """The rows to cut from the recording. One that a user has typed is refused if it does not fit, not dropped."""
        return rows

    def _table(self) -> Table:
        root = self.existing_root()
        candidates = find_files(root, r".*\.(csv|tsv|xlsx?)") if root.is_dir() else [root]
        candidates = [path for path in candidates if not is_headset_export(path)] if root.is_dir() else candidates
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

    def _beside_root(self, key: str) -> Path:
        """The table that a setting names, from the working folder or else from the manifest's."""
        typed = os.path.expanduser(getattr(self, key))  # noqa: PTH111 - never raises
        for path in (Path(typed), self.folder() / typed):
            if os.path.isfile(path):  # noqa: PTH113 - never raises
                return path
        raise UserError(f"data.{key}: there is no file {typed}, here or in {self.folder()}. Give the table's path.")

    def _targets(self, columns: set[str]) -> tuple[str, ...]:
        """The target's column, or the two that make quadrants."""
        target = column_name(self.target)
        return (target,) if target in columns and not self.has_rule else scales_of(target)

    def _checked_targets(
        self, rows: Sequence[ListedTrial], kinds: Sequence[TrialKind], ratings: Table | None
    ) -> tuple[str, ...]:
        rated = set(ratings.columns if ratings else ())
        marked = set(kinds[0].annotations if kinds else ())
        columns = {column for row in rows for column in row.annotations} | marked | rated
        targets = self._targets(columns)
        for column in targets:
            # Data need no labels. But a target or a rule that was asked for, or a column spelt almost so, means them.
            is_meant = self.has_rule or self.target != type(self).model_fields["target"].default
            if column not in columns and (is_meant or get_close_matches(column, columns, cutoff=0.75)):
                raise UserError(self._no_labels(column, columns))
            labelled: Sequence[ListedTrial | TrialKind] = kinds if column in marked else rows
            for row in labelled:
                value = row.annotations.get(column, "")
                if value and self.has_rule and decimal_text(value) is None:
                    raise UserError(f"{row.where}: {column} is '{value}'. Write a plain number, such as 12.5.")
        for table in (rows, kinds):
            _refuse_blank_stimuli(table, targets, has_ratings=bool(ratings))
        if len(targets) > 1 and not self.has_rule:
            raise UserError("data.target=quadrant needs data.threshold, a number or median, to tell low from high.")
        if ratings:
            self._check_numbers(ratings)
        return targets

    def _no_labels(self, column: str, columns: set[str]) -> str:
        tables = listing(filter(None, (self.root, self.markers, self.ratings)))
        if column in columns:
            return f"The column '{column}' in {tables} is blank for every trial. Fill it in, or change data.target."
        return (
            f"There is no label column '{column}' in {tables}. "
            f"Add it, rename a column to '{column}', or name another with data.target. {did_you_mean(column, columns)}"
        )

    def _check_numbers(self, table: Table) -> None:
        """Only the whole column tells whether "1,500" is 1.5."""
        for column in scales_of(column_name(self.target)) if self.has_rule else ():
            table.numbers(column)


def _refuse_blank_stimuli(rows: Sequence[ListedTrial | TrialKind], targets: Sequence[str], has_ratings: bool) -> None:
    """A trial without a label, such as a rest, may lack one. Any other could be tested on a stimulus of training."""
    named = [bool(row.stimulus if isinstance(row, ListedTrial) else row.annotations.get("stimulus")) for row in rows]
    for row, has_stimulus in zip(rows, named, strict=True) if any(named) else ():
        if not has_stimulus and (has_ratings or all(row.annotations.get(column) != "" for column in targets)):
            raise UserError(f"{row.where} has no stimulus. Fill it in or delete the row.")


def _source(files: tuple[Path, ...], trials: list[PlacedTrial], listed: Sequence[str]) -> Source:
    in_order = sorted(trials, key=lambda trial: trial.span)
    for earlier, later in pairwise(in_order):
        if later.span[0] < earlier.span[1]:
            raise UserError(
                f"{later.entry.where} and {earlier.entry.where.rpartition(', ')[2]} list the same recording twice: "
                f"they overlap in {files[0].name}. Delete one, or correct start_s and duration_s."
            )
    for trial in (trial for trial in in_order if trial.baseline):
        start, stop = trial.baseline or trial.span
        before = bisect_left(in_order, stop, key=lambda other: other.span[0])
        if before and start < in_order[before - 1].span[1]:  # that trial may be tested while this one trains
            raise UserError(
                f"{trial.entry.where} has a baseline that overlaps the trial before it in {files[0].name}. "
                "Shorten baseline_s."
            )
    details: list[dict[str, Any]] = [
        {"identity": trial.entry.identity(), "samples": trial.span, "baseline": trial.baseline} for trial in trials
    ]
    return Source(trials[0].entry.shown_as, files, {"trials": details, "listed": listed})


def _shared_electrodes(by_file: dict[Path, set[str]]) -> tuple[tuple[str, ...], list[str]]:
    """The electrodes that every file has, front to back whatever the files' order, and a note on the rest."""
    every = set.union(*by_file.values())
    shared = set.intersection(*by_file.values())
    sparsest = min(by_file, key=lambda file: len(by_file[file]))
    if not shared:
        raise UserError(
            f"No electrode is in every recording: {sparsest} has only {listing(sorted(labels(by_file[sparsest])))}. "
            "List recordings from different caps in separate manifests."
        )
    if 2 * len(shared) < max(map(len, by_file.values())):
        raise UserError(
            f"Only {len(shared)} of {len(every)} electrodes are in every recording, since {sparsest} has "
            f"{len(by_file[sparsest])}. Leave that file out, or pass "
            f"data.electrodes=[{','.join(sorted(labels(shared)))}]."
        )
    notes = []
    if partial := sorted(labels(every - shared)):
        notes.append(f"Dropped electrodes that some recordings lack, as {sparsest.name}: {listing(partial, 40)}.")
    return tuple(sorted(shared, key=lambda name: (-positions([name])[0, 1], name))), notes


@lru_cache
def _title(reader: Manifest, working_folder: Path) -> str:
    """Read once, since it names the run's folder. A relative root depends on `working_folder`."""
    with suppress(UserError):  # opening the data will report it
        return dataset_name(*reader._place_and_subjects()) or reader.name()
    return reader.name()
