"""What a network needs to know about its data."""

from dataclasses import dataclass
from typing import Literal, Self

from emo_ssl.dsp.preprocessing import Preprocessing

Kind = Literal["signals", "de", "learned"]


@dataclass(frozen=True)
class Task:
    electrodes: tuple[str, ...]
    sfreq: float
    shape: tuple[int, ...]  # one input; by kind: (electrodes, samples), (electrodes, bands) or (features,)
    classes: tuple[str, ...]  # empty for a stage that uses no labels
    kind: Kind = "signals"

    @classmethod
    def of(cls, electrodes: tuple[str, ...], preprocessing: Preprocessing, classes: tuple[str, ...]) -> Self:
        shape = (len(electrodes), preprocessing.window_rows)
        return cls(electrodes, preprocessing.rate, shape, classes, preprocessing.features)
