"""Whether rows carry the right electrode names: on a real head, neighbours correlate best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from emo_ssl.dsp.electrodes import distances, label

N_NEIGHBOURS = 3
MIN_ELECTRODES = 12  # with fewer, even the nearest lie too far apart to correlate
STRAY_GAP = 0.4  # an electrode is out of place if it correlates this much better with others than with its neighbours
MIN_CORRELATION = 0.1  # below this, neighbours are as good as unrelated


@dataclass(frozen=True)
class Neighbours:
    """Each electrode's mean correlation with three others. Arrays are (electrodes,)."""

    electrodes: tuple[str, ...]
    nearest: np.ndarray  # with those nearest on the scalp
    best: np.ndarray  # with those that it resembles most, wherever they lie

    @classmethod
    def of(cls, correlation: np.ndarray, names: Sequence[str | None]) -> Self | None:
        """Leaves out rows without a name or a signal. None if too few remain."""
        usable = [row for row, name in enumerate(names) if name and np.isfinite(correlation[row, row])]
        if len(usable) < MIN_ELECTRODES:
            return None
        electrodes = tuple(str(names[row]) for row in usable)
        others = np.nan_to_num(correlation[np.ix_(usable, usable)])
        np.fill_diagonal(others, -1)
        by_distance = distances(electrodes, electrodes).argsort(axis=1, kind="stable")
        nearest = np.take_along_axis(others, by_distance[:, 1 : N_NEIGHBOURS + 1], axis=1)
        return cls(electrodes, nearest.mean(axis=1), np.sort(others)[:, -N_NEIGHBOURS:].mean(axis=1))

    @property
    def strays(self) -> list[str]:
        """The electrodes that resemble others more than their neighbours, the worst first."""
        gaps = self.best - self.nearest
        return [label(self.electrodes[row]) for row in np.argsort(-gaps) if gaps[row] > STRAY_GAP]

    @property
    def are_related(self) -> bool:
        return bool(self.nearest.mean() >= MIN_CORRELATION)


def compare_readings(correlation: np.ndarray, readings: Mapping[str, Sequence[str | None]]) -> dict[str, float]:
    """The neighbours' mean correlation under each way of naming the rows, on the rows that all of them keep."""
    shared = [all(names) for names in zip(*readings.values(), strict=True)]
    checks = {
        reading: Neighbours.of(correlation, [name if kept else None for name, kept in zip(names, shared, strict=True)])
        for reading, names in readings.items()
    }
    return {reading: float(check.nearest.mean()) for reading, check in checks.items() if check}
