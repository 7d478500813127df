"""data.electrodes and data.exclude_subjects, for any reader."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from emo_ssl.dsp.electrodes import find_electrode, labels
from emo_ssl.errors import UserError
from emo_ssl.names import listing, name_key, natural_key
from emo_ssl.readers.base import Catalog, Reader, Source, Trial


class Selection:
    """The part of a reader's dataset that its settings keep."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self._whole = reader, reader.catalog()
        whole = self._whole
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
