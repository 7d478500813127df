"""Reading a whole dataset, and describing the result so that two readings can be compared."""

from dataclasses import dataclass

import numpy as np
import pytest

from emo_ssl.errors import UserError
from emo_ssl.readers.base import Catalog, Labels, Reader, Selection, Trial


@dataclass(frozen=True)
class Dataset:
    catalog: Catalog
    trials: list[Trial]
    labels: Labels

    @property
    def classes(self) -> list[str | None]:
        """Each trial's class; None where it is left out or unlabelled."""
        return [self.labels.classes[code] if code >= 0 else None for code in self.labels.codes]

    @property
    def unlabelled(self) -> list[int]:
        return np.flatnonzero(self.labels.unlabelled).tolist()

    @property
    def notes(self) -> str:
        return " ".join({*self.catalog.notes, *(note for trial in self.trials for note in trial.notes)})

    @property
    def content(self) -> list[tuple[object, ...]]:
        """All that a model could depend on."""
        return [
            (
                t.subject,
                t.session,
                t.number,
                t.stimulus,
                name,
                self.catalog.electrodes,
                hash(t.signal.tobytes()),
            )
            for t, name in zip(self.trials, self.classes, strict=True)
        ]


def read_all(reader: Reader) -> Dataset:
    selection = Selection(reader, reader.catalog())
    catalog = selection.catalog
    trials = [trial for source in catalog.sources for trial in selection.read(source)]
    return Dataset(catalog, trials, reader.labels([{"subject": t.subject, **t.annotations} for t in trials]))


def refusal(reader: Reader) -> str:
    """The message with which the data are refused, checked to be short."""
    with pytest.raises(UserError) as caught:
        read_all(reader)
    message = str(caught.value)
    assert message.count("\n") < 5
    assert len(message) < 800
    return message


def assert_marked(signal: np.ndarray, trial: Trial, channels: object, is_baseline: bool = False) -> None:
    """`signal` is exactly the stretch that `layouts.markers` wrote for this trial and these channels."""
    expected = np.zeros(signal.shape)
    expected[:, :5] = int(trial.subject), int(trial.session), trial.number, 0, is_baseline
    expected[:, 3] = channels
    expected[:, -1] = -1
    assert np.abs(signal - expected).max() < 0.01
