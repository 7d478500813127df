"""A dataset in the Brain Imaging Data Structure, whose sidecars take the place of a manifest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, pairwise
from math import inf
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, field_validator, model_validator

from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.names import listing, name_key, natural_key
from emo_ssl.readers.base import Names
from emo_ssl.readers.bids_files import BIDSFile, Event, fetched
from emo_ssl.readers.cells import annotations_of, category
from emo_ssl.readers.manifest import Manifest
from emo_ssl.readers.manifest_rows import ListedTrial
from emo_ssl.readers.markers import TrialKind, end_of
from emo_ssl.readers.recordings import Recording
from emo_ssl.readers.tables import column_name, read_table

_EXTENSIONS = (".edf", ".bdf", ".vhdr", ".set", ".fif")
_STIMULUS_COLUMNS = ("stimulus", "stim_file")
_ROUNDING_S = 1e-3
_LONGER_THAN_A_CUE_S = 10.0
_GIVE_DURATION = "Give one with data.duration_s=SECONDS, or data.duration_s=next for until the next event."

LeftOut = defaultdict[str, Counter[str]]  # by cause: how many of each kind


class BIDS(Manifest):
    target: str = "trial_type"  # a column of events.tsv, participants.tsv or sessions.tsv, or an entity such as task
    task: Names | None = None
    sessions: Names | None = None
    events: Names | None = None  # the types that are trials; by default all that last. With none, each file is one
    stimulus: str | None = None  # the column that names it
    duration_s: PositiveFloat | Literal["next"] | None = None  # in place of the events' own
    baseline_s: NonNegativeFloat = 0.0

    wanted: ClassVar = "BIDS dataset with EEG (sub-*/eeg/*_eeg.*)"
    how_to_get: ClassVar = "A BIDS dataset's own folder holds dataset_description.json and a folder for each subject."

    @field_validator("exclude_subjects")
    @classmethod
    def _without_prefix(cls, subjects: Any) -> Any:
        return tuple(subject.removeprefix("sub-") for subject in subjects)

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        if self.markers and (self.events or self.duration_s or self.baseline_s):
            raise ValueError("markers takes the place of events, duration_s and baseline_s. Give those in its table.")
        if self.events == () and (self.duration_s or self.baseline_s):
            raise ValueError("events=[] takes each recording whole, so it takes no duration_s or baseline_s.")
        return self

    def _place_and_subjects(self) -> tuple[Path, set[str]]:
        return self.folder(), {path.name.removeprefix("sub-") for path in self.folder().glob("sub-*/")}

    def _entries(self, listed: Sequence[str]) -> tuple[list[ListedTrial], list[str]]:
        files = self._files(listed)
        kept = [file for file in files if not self.excludes(file.subject)]
        people = _described(self.folder() / "participants.tsv", "participant_id")
        if self.events:
            self._check_event_types(kept)
        left_out: LeftOut = defaultdict(Counter)
        with_trials = {file.task for file in kept if self._is_cut(file)}
        if with_trials and self.events is None and not self.markers:
            _refuse_doubtful_marks(kept)
        with_events = {file.task for file in kept if not all(event.marks_bad_data for event in file.events)}
        entries = []
        for file in kept:
            whole = self._whole(file, people)
            is_labelled = column_name(self.target) in whole.annotations
            if self.markers or self.events == ():
                entries.append(whole)
            elif file.task in with_trials or self.events or (file.task in with_events and not is_labelled):
                entries += self._trials(file, whole, left_out)
            else:
                left_out["Recordings with no event that lasts, each taken as one trial"][f"task {file.task}"] += 1
                entries.append(whole)
        if kept:
            entries = self._with_stimuli(self._with_every_column(entries, kept, left_out))
        excluded = [self._whole(file, people) for file in files if self.excludes(file.subject)]
        return entries + excluded, [f"{cause}: {_counted(kinds)}." for cause, kinds in left_out.items()]

    def _listed(self, kinds: Sequence[TrialKind]) -> Sequence[str]:
        return self.events or super()._listed(kinds)

    def _no_labels(self, column: str, columns: set[str]) -> str:
        return (
            f"No trial in {self.folder()} has a {column}. Set data.target to a column of events.tsv or "
            "participants.tsv, or to task or session. To cut recordings at their triggers, use data.markers. "
            f"{did_you_mean(column, columns - {column})}"
        )

    def _fitting(self, recording: Recording, rows: list[ListedTrial]) -> list[ListedTrial]:
        end_s = end_of(recording)
        fitting = [
            row
            for row in rows
            if row.baseline_s <= row.start_s < end_s
            and row.start_s + (row.duration_s or 0) <= end_s + 1 / recording.sfreq
        ]
        if 2 * len(fitting) < len(rows):
            raise UserError(
                f"Most events of {rows[0].where.rpartition(', ')[0]} reach beyond the recording, which lasts "
                f"{end_s:g} s. Check that their times are in seconds, and that the recording is whole."
            )
        _refuse_overlap(fitting)
        return fitting

    def _files(self, listed: Sequence[str]) -> list[BIDSFile]:
        """mne-bids' own search would pass over the files that DataLad has not fetched."""
        root = self.folder()
        paths = [path for level in ("", "ses-*/") for path in root.glob(f"sub-*/{level}eeg/sub-*_eeg.*")]
        paths.sort(key=lambda path: natural_key(str(path)))
        files = [BIDSFile(path, root, listed) for path in paths if path.suffix.lower() in _EXTENSIONS]
        if not files:
            raise self._no_data(f"Found no {self.wanted} in {root}.")
        for key, entity, prefix in (("task", "task", "task-"), ("sessions", "session", "ses-")):
            present = {name_key(getattr(file, entity)): getattr(file, entity) for file in files}
            chosen = {name_key(name.removeprefix(prefix)): name for name in getattr(self, key) or present.values()}
            for name in (chosen[name] for name in chosen if name not in present):
                raise UserError(f"data.{key} names '{name}'. {did_you_mean(name, present.values())}")
            files = [file for file in files if name_key(getattr(file, entity)) in chosen]
        tasks = sorted({file.task for file in files})
        if len(tasks) > 1 and not self.task and column_name(self.target) != "task":
            raise UserError(f"{root} holds the tasks {listing(tasks)}. Choose one, or a list, with data.task.")
        return files

    def _whole(self, file: BIDSFile, people: dict[str, dict[str, str]]) -> ListedTrial:
        """The recording as one trial, with all that is said of its subject and its session."""
        folder = file.root / f"sub-{file.subject}"
        table = folder / f"{folder.name}_sessions.tsv"
        sessions = {} if self.excludes(file.subject) else _described(table, "session_id")
        named = {key: category(value) for key, value in (file.entities | {"session": file.session}).items()}
        annotations = people.get(file.subject, {}) | sessions.get(file.session, {}) | named
        name = file.path.relative_to(file.root).as_posix()
        return ListedTrial(str(file.path), file.path, name, 0.0, None, file.subject, file.session, 0, None, annotations)

    def _is_cut(self, file: BIDSFile) -> bool:
        return any((event.duration_s or self.duration_s) and not event.marks_bad_data for event in file.events)

    def _trials(self, file: BIDSFile, whole: ListedTrial, left_out: LeftOut) -> list[ListedTrial]:
        events = [event for event in file.events if not event.marks_bad_data]
        for event in (event for event in file.events if event.marks_bad_data and not event.is_join):
            left_out["Events that mark bad data, unless data.events names them"][event.types[0]] += 1
        chosen = [event for event in events if self._is_chosen(event)]
        lasting = [event for event in chosen if event.duration_s or self.duration_s]
        if self.events and len(lasting) < len(chosen):
            instant = next(event for event in chosen if not event.duration_s)
            raise UserError(f"{instant.where}: the event '{instant.types[0]}' has no duration. {_GIVE_DURATION}")
        for event in (event for event in chosen if not (event.duration_s or self.duration_s)):
            left_out["Events left out for having no duration (see data.duration_s)"][event.types[0]] += 1
        if not lasting:
            left_out["Recordings left out for having no trials"][file.path.name] += 1

        trials = []
        for event in lasting:
            duration_s: float | None
            if self.duration_s == "next":  # the last one runs to the end of the recording
                duration_s = next((e.onset_s - event.onset_s for e in events if e.onset_s > event.onset_s), None)
            else:
                duration_s = self.duration_s or event.duration_s
            own = {column: value for column, value in event.annotations.items() if value}
            annotations = event.annotations | whole.annotations | own
            trial = replace(whole, where=event.where, annotations=annotations, baseline_s=self.baseline_s)
            trials.append(replace(trial, start_s=event.onset_s, duration_s=duration_s))
        return trials

    def _is_chosen(self, event: Event) -> bool:
        return not self.events or bool({*map(category, self.events)} & {*map(category, event.types)})

    def _check_event_types(self, files: Sequence[BIDSFile]) -> None:
        types = {text for file in files for event in file.events for text in event.types}
        known = set(map(category, types))
        for name in (name for name in self.events or () if files and category(name) not in known):
            raise UserError(f"data.events names '{name}', but the events are {listing(sorted(types), 30) or 'none'}.")

    def _with_every_column(
        self, entries: list[ListedTrial], files: Sequence[BIDSFile], left_out: LeftOut
    ) -> list[ListedTrial]:
        """BIDS writes n/a wherever a column does not apply: for an unlabelled trial, but also for a cue or a block."""
        if not entries:
            types = Counter(event.types[0] for file in files for event in file.events if not event.marks_bad_data)
            raise UserError(
                f"No event in {self.folder()} has a duration. The events are {_counted(types)}. "
                f"Choose those that begin trials with data.events. {_GIVE_DURATION}"
            )
        blank = {column: "" for entry in entries for column in entry.annotations}
        entries = [replace(entry, annotations=blank | entry.annotations) for entry in entries]
        targets = [c for c in self._targets(set(blank)) if any(entry.annotations.get(c) for entry in entries)]
        labelled = [all(entry.annotations[column] for column in targets) for entry in entries]
        shortest_s = min(
            [_LONGER_THAN_A_CUE_S, *(0.9 * (entry.duration_s or inf) for entry in compress(entries, labelled))]
        )
        taken = defaultdict(list)  # by file
        for entry in compress(entries, labelled):
            taken[entry.file].append(_extent(entry))
        kept = []
        for entry, is_labelled in zip(entries, labelled, strict=True):
            start, stop = _extent(entry)
            if not is_labelled:
                overlaps = any(
                    start + _ROUNDING_S < end and begin + _ROUNDING_S < stop for begin, end in taken[entry.file]
                )
                if overlaps or (entry.duration_s or inf) < shortest_s:
                    cause = f"Events with no {' or '.join(targets)} left out for being short or overlapping a trial"
                    left_out[cause][f"subject {entry.subject}"] += 1
                    continue
                taken[entry.file].append((start, stop))
            kept.append(entry)
        return kept

    def _with_stimuli(self, entries: list[ListedTrial]) -> list[ListedTrial]:
        filled = {column for entry in entries for column, value in entry.annotations.items() if value}
        if self.stimulus and column_name(self.stimulus) not in filled:
            raise UserError(f"data.stimulus names the column '{self.stimulus}'. {did_you_mean(self.stimulus, filled)}")
        columns = [column_name(self.stimulus)] if self.stimulus else [c for c in _STIMULUS_COLUMNS if c in filled]
        if not columns:
            return entries
        # A trial without one, such as a rest, shares its material with no other.
        names = [entry.annotations[columns[0]] or f"none {number}" for number, entry in enumerate(entries, 1)]
        return [replace(entry, stimulus=name) for entry, name in zip(entries, names, strict=True)]


def _described(path: Path, key: str) -> dict[str, dict[str, str]]:
    """The columns of participants.tsv or sessions.tsv, by each row's label. Neither table is required."""
    if not (path.exists() or path.is_symlink()):
        return {}
    rows = read_table(fetched(path), (key,)).rows
    return {row.cells[key].split("-", 1)[-1]: annotations_of(row, but=(key,)) for row in rows}


def _refuse_doubtful_marks(files: Sequence[BIDSFile]) -> None:
    """A type such as bad_news may be a condition, unless it falls within another event somewhere, as artefacts do."""
    apart: dict[str, bool] = {}
    for file in files:
        others = [(e.onset_s, e.onset_s + e.duration_s) for e in file.events if not e.marks_bad_data]
        for mark in (event for event in file.events if event.marks_bad_data and not event.is_join):
            start, stop = mark.onset_s + _ROUNDING_S, mark.onset_s + mark.duration_s - _ROUNDING_S
            is_apart = not any(begin < stop and start < end for begin, end in others if end > begin)
            apart[mark.types[0]] = apart.get(mark.types[0], True) and is_apart
    for name in (name for name in apart if apart[name] and not name.startswith(("BAD", "EDGE", "Bad Interval"))):
        types = sorted({event.types[0] for file in files for event in file.events if not event.is_join})
        raise UserError(
            f"The event '{name}' could be a condition or a mark of bad data. List the events that are trials with "
            f"data.events, which makes it a mark if you leave it out. The events are {listing(types, 30)}."
        )


def _extent(entry: ListedTrial) -> tuple[float, float]:
    """Seconds, with its baseline."""
    return entry.start_s - entry.baseline_s, entry.start_s + (entry.duration_s or inf)


def _refuse_overlap(entries: Sequence[ListedTrial]) -> None:
    for earlier, later in pairwise(entries):
        if later.start_s + _ROUNDING_S < earlier.start_s + (earlier.duration_s or 0):
            raise UserError(
                f"{later.where} begins within the event of {earlier.where.rpartition(', ')[2]}, and trials may not "
                "overlap. Choose the events that are trials with data.events, or shorten them with data.duration_s."
            )


def _counted(kinds: Counter[str]) -> str:
    return listing(f"{kind} ({count}x)" for kind, count in kinds.items())
