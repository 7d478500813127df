"""Uncertainty. The unit is the subject, never the window: windows of one person are not independent."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

RESAMPLES = 5000
SMALLEST_TAIL = 5 / RESAMPLES  # beyond it, a bound would rest on one or two resamples


@dataclass(frozen=True)
class Tally:
    """Correct and all predictions, as (subjects, stimuli) in sorted order."""

    correct: pd.DataFrame
    total: pd.DataFrame

    @classmethod
    def of(cls, table: pd.DataFrame, *, resample_stimuli: bool) -> Self:
        """Stimuli that are not to be resampled share one column."""
        stimulus = table["stimulus"] if resample_stimuli else np.zeros(len(table), int)
        hits = (table["label"] == table["predicted"]).groupby([table["subject"], stimulus], observed=True)
        return cls(hits.sum().unstack(fill_value=0), hits.size().unstack(fill_value=0))

    @property
    def accuracy(self) -> float:
        return float(self.correct.to_numpy().sum() / self.total.to_numpy().sum())

    @property
    def by_subject(self) -> pd.Series:
        return self.correct.sum(axis=1) / self.total.sum(axis=1)

    def resampled(self) -> np.ndarray:
        """Accuracies under the bootstrap. Tallies of the same trials get the same draws, so theirs subtract."""
        rng = np.random.default_rng(0)
        subjects, stimuli = (rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) for n in self.total.shape)  # times drawn
        hits, counts = (
            ((subjects @ cells.to_numpy(float)) * stimuli).sum(axis=1) for cells in (self.correct, self.total)
        )
        return hits[counts > 0] / counts[counts > 0]

    def interval(self, resampled: np.ndarray) -> list[float] | None:
        """Hesterberg's expanded 95 % percentile interval: the plain one is too narrow for a few subjects."""
        n_subjects, n_stimuli = self.total.shape
        if n_subjects < 2:
            return None
        n = min(n_subjects, n_stimuli) if n_stimuli > 1 else n_subjects
        tail = max(stats.norm.cdf(np.sqrt(n / (n - 1)) * stats.t.ppf(0.025, n - 1)), SMALLEST_TAIL)
        return np.quantile(resampled, [tail, 1 - tail]).tolist()


def accuracy_interval(table: pd.DataFrame, *, resample_stimuli: bool) -> list[float] | None:
    """The 95 % bootstrap interval over subjects and, if asked, stimuli; None for a single subject."""
    tally = Tally.of(table, resample_stimuli=resample_stimuli)
    return tally.interval(tally.resampled())
