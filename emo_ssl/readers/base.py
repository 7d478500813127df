"""What a reader is: it lists a dataset's files, turns each into trials, and names their classes."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat

from emo_ssl.dsp.electrodes import find_electrode, labels
from emo_ssl.dsp.screening import Context
from emo_ssl.errors import UserError
from emo_ssl.names import listing, name_key, natural_key
from emo_ssl.settings import Component, Settings

Annotations = Mapping[str, float | str]
"""What a dataset says about one trial, whatever the target: its ratings or its emotion. "" or NaN if missing."""

Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str | int) else names)]


@dataclass(frozen=True)
class Source:
    """The trials that are read in one go, usually one file's."""

    name: str  # shown to the user, so never a participant's name
    paths: tuple[Path, ...] = ()  # every file that decides these trials; a change rebuilds the store
    details: Mapping[str, Any] = field(default_factory=dict)  # all else that decides them, as JSON values
    subject: str | None = None  # if all its trials are one person's; data.exclude_subjects then leaves it unread


@dataclass(frozen=True)
class Catalog:
    """What is known of a dataset before its signals are read."""

    sources: tuple[Source, ...]
    electrodes: tuple[str, ...]  # canonical names, in the row order of every trial
    sfreq: float  # Hz; the lowest where recordings differ
    passband: tuple[float, float] | None = None  # Hz, where the publisher has already filtered
    bands: tuple[tuple[float, float], ...] | None = None  # Hz, where trials hold DE features, not signals
    notes: tuple[str, ...] = ()  # what is missing, dropped or repaired, for the user
    subjects: frozenset[str] = frozenset()  # everyone, those left out too, where the sources do not name them
    context_s: float = 0.0  # on each side of every trial, so much belongs to no other trial and is given as context
    no_labels: str = ""  # as in Labels, if it is known already


@dataclass(frozen=True)
class Trial:
    """One subject's response to one stimulus."""

    subject: str
    session: str
    number: int  # from 1, unique within the subject's session
    stimulus: str | None  # equal for trials that are time-locked to the same material
    annotations: Annotations
    signal: np.ndarray  # (electrodes, samples) in microvolts, or DE features (electrodes, steps, bands)
    sfreq: float  # samples, or feature steps, per second
    baseline: np.ndarray | None = None  # (electrodes, samples) recorded before the stimulus
    standard_test: bool | None = None  # its side of the dataset's standard within-subject split, if any
    notes: tuple[str, ...] = ()  # as in Catalog; a note that several trials repeat is shown once
    start_s: float | None = None  # within its source, if that is one continuous recording
    context: Context = field(default_factory=Context)  # what is marked as bad, and the signal around the trial
    baseline_context: Context = field(default_factory=Context)
    baseline_sfreq: float | None = None  # if it is not the trial's
    markers: Mapping[str, int] = field(default_factory=dict)  # a source's first trial counts its markers, for `prepare`


@dataclass(frozen=True)
class Labels:
    """The classes of one target."""

    classes: tuple[str, ...]
    codes: np.ndarray  # (trials,) index into classes; -1 for a trial without a class
    rule: str = ""  # how ratings became classes, printed with the results
    rated: bool = False  # the classes are people's own ratings, which must not steer a split
    blank: np.ndarray | None = None  # (trials,) True where the dataset gives no label or rating
    no_labels: str = ""  # if no trial has one: the cause and the remedy, for whatever needs them

    @property
    def unlabelled(self) -> np.ndarray:
        """(trials,) True for those that have no label. The others without a class are left out by the rule."""
        return (self.codes < 0) & (False if self.blank is None else self.blank)


class Reader(Component):
    """A dataset on disk. Import heavy libraries inside the methods: configs are checked without them."""

    electrodes: Annotated[Names, Field(min_length=1)] | None = None  # keep only these
    exclude_subjects: Names = ()

    # Fields that decide labels alone. They stay out of the store's key, so targets share one store.
    label_fields: ClassVar[frozenset[str]] = frozenset({"target"})

    @abstractmethod
    def catalog(self) -> Catalog:
        """Find the files, reading no more than headers."""

    @abstractmethod
    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        """Yield one source's trials, with rows in the order of `catalog.electrodes`."""

    @abstractmethod
    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        """Classify every trial of the dataset for the chosen target. Each one's annotations name its "subject"."""

    def title(self) -> str:
        """What runs and reports call the data. It goes to W&B, so it never names a person."""
        return self.name()

    def excludes(self, subject: str) -> bool:
        return name_key(subject) in map(name_key, self.exclude_subjects)

    def row_readings(self) -> Mapping[str, Sequence[str | None]]:
        """Where it is in doubt which row is which electrode: what each setting calls the rows now being read.

        The current setting comes first. None marks a row that a setting drops.
        """
        return {}


def row_readings(rows: Mapping[str, Sequence[int]], chosen: str, cap: Sequence[str]) -> dict[str, list[str | None]]:
    """`Reader.row_readings`, from the rows of a file that hold the `cap` under each value of data.rows."""
    names = {reading: dict(zip(rows[reading], cap, strict=True)) for reading in (chosen, *rows)}
    return {f"data.rows={reading}": [names[reading].get(row) for row in rows[chosen]] for reading in names}


class Reading(Settings):
    """What a recording's file does not say, or says wrongly. These keys serve `data.`, predict and a model's call."""

    montage: str | None = None  # one of MNE's built-in montages, or a file of positions
    channels: tuple[str, ...] | None = None  # the sites of the EEG channels, in order
    unit: str | None = None
    sfreq: PositiveFloat | None = None


class Selection:
    """The part of a reader's dataset that data.electrodes and data.exclude_subjects keep."""

    def __init__(self, reader: Reader, whole: Catalog) -> None:
        self.reader, self._whole = reader, whole
        electrodes = kept_electrodes(reader, whole.electrodes)
        self._rows = [whole.electrodes.index(name) for name in electrodes]
        self._subjects = {source.subject for source in whole.sources if source.subject} | whole.subjects
        self._unread = {source.name for source in whole.sources if not (source.subject or whole.subjects)}
        if not self._unread:
            check_exclusions(reader, self._subjects)
        sources = tuple(source for source in whole.sources if not (source.subject and reader.excludes(source.subject)))
        notes = (f"Subjects left out: {listing(reader.exclude_subjects, 40)}.",) if reader.exclude_subjects else ()
        self.catalog: Catalog = replace(whole, sources=sources, electrodes=electrodes, notes=(*whole.notes, *notes))

    def read(self, source: Source) -> Iterator[Trial]:
        for trial in self.reader.read(source, self._whole):
            self._subjects.add(trial.subject)
            if not self.reader.excludes(trial.subject):
                yield self._narrowed(trial)
        if source.name in self._unread:
            self._unread.remove(source.name)
            if not self._unread:  # only now is it known who is there
                check_exclusions(self.reader, self._subjects)

    def _narrowed(self, trial: Trial) -> Trial:
        if len(self._rows) == len(self._whole.electrodes):
            return trial
        baseline = None if trial.baseline is None else trial.baseline[self._rows]
        return replace(trial, signal=trial.signal[self._rows], baseline=baseline)


def kept_electrodes(reader: Reader, present: Sequence[str], where: str = "the data") -> tuple[str, ...]:
    """In the order of `present`, so that the order in which they were typed changes no result."""
    if reader.electrodes is None:
        return tuple(present)
    named = {typed: find_electrode(typed, present) for typed in reader.electrodes}
    if absent := [typed for typed, name in named.items() if name not in present]:
        raise UserError(
            f"data.electrodes names {listing(absent)}, which is not in {where}. "
            f"Choose from {listing(labels(present), 70)}."
        )
    return tuple(name for name in present if name in named.values())


def check_exclusions(reader: Reader, subjects: Collection[str]) -> None:
    """A misspelt name would leave that person in."""
    keys = set(map(name_key, subjects))
    if unknown := [typed for typed in reader.exclude_subjects if name_key(typed) not in keys]:
        raise UserError(
            f"data.exclude_subjects names {listing(unknown)}, who is not in the data. "
            f"The subjects are {listing(sorted(subjects, key=natural_key), 40)}."
        )
    if subjects and all(map(reader.excludes, subjects)):
        raise UserError("data.exclude_subjects leaves out every subject. Name fewer.")
