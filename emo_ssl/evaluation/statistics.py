"""Intervals and paired tests. The unit is the subject, never the window: one person's windows are not independent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import stats

# In cross-validation A helps to predict B, and B to predict A, so a chance likeness of the two is scored twice.
# The spread between the units shows each half, but not their covariance, which can be as large again.
# Nadeau and Bengio's factor for k folds, 1 + k / (k - 1), tends to the same 2.
CROSS_VALIDATION = 2


@dataclass(frozen=True)
class Estimate:
    """An accuracy or a difference of two, with Student's distribution."""

    value: float
    standard_error: float
    degrees_of_freedom: int

    def interval95(self, lowest: float) -> list[float]:
        margin = float(stats.t.ppf(0.975, self.degrees_of_freedom)) * self.standard_error
        return [max(self.value - margin, lowest), min(self.value + margin, 1.0)]

    @property
    def p(self) -> float:
        """Two-sided, against 0."""
        if not self.standard_error:
            return float(self.value == 0)
        return float(2 * stats.t.sf(abs(self.value) / self.standard_error, self.degrees_of_freedom))


@dataclass(frozen=True)
class Tally:
    """Correct and all predictions, as (subjects, stimuli) in sorted order. Seeds are pooled: they add no one."""

    correct: pd.DataFrame
    total: pd.DataFrame
    inflation: tuple[int, int]  # of the variance between subjects, and of that between stimuli

    @classmethod
    def of(cls, table: pd.DataFrame, results: Mapping[str, Any]) -> Self:
        """`results` is the run's results.json. Stimuli that were also trained on share one column."""
        stimulus = np.zeros(len(table), int) if results["stimuli_shared"] else table["stimulus"]
        hits = (table["label"] == table["predicted"]).groupby([table["subject"], stimulus], observed=True)
        return cls(hits.sum().unstack(fill_value=0), hits.size().unstack(fill_value=0), _inflation(table, results))

    @property
    def accuracy(self) -> float:
        return float(self.correct.to_numpy().sum() / self.total.to_numpy().sum())

    @property
    def by_subject(self) -> pd.Series:
        return self.correct.sum(axis=1) / self.total.sum(axis=1)

    def estimate(self, minus: Self | None = None) -> Estimate | None:
        """The accuracy, or its gain over a tally of the same trials, by the jackknife; None for a single subject."""
        if len(self.total) < 2:
            return None
        counts = {axis: n for axis, n in enumerate(self.total.shape) if n > 1}
        variance = 0.0
        for axis, n in counts.items():
            left_out = self._without_each(axis) - (minus._without_each(axis) if minus else 0)
            variance += self.inflation[axis] * (n - 1) * left_out.var()
        value = self.accuracy - (minus.accuracy if minus else 0)
        return Estimate(value, float(np.sqrt(variance)), min(counts.values()) - 1)

    def _without_each(self, axis: int) -> np.ndarray:
        """The accuracy without each subject (axis 0) or stimulus (axis 1) in turn."""
        correct, total = (cells.to_numpy().sum(axis=1 - axis) for cells in (self.correct, self.total))
        return (correct.sum() - correct) / (total.sum() - total)


def _inflation(table: pd.DataFrame, results: Mapping[str, Any]) -> tuple[int, int]:
    """Only a run in which one fold's test data train another fold is a cross-validation."""
    if results["protocol"] == "within_subject" or results["config"]["protocol"].get("per_subject"):
        # No one's data train another's model, but everyone's folds exchange the same stimuli.
        several_folds = table.groupby(["subject", "session"], observed=True)["fold"].nunique().max() > 1
        return 1, CROSS_VALIDATION if several_folds else 1
    return (CROSS_VALIDATION, CROSS_VALIDATION) if table["fold"].nunique() > 1 else (1, 1)


def accuracy_interval(table: pd.DataFrame, results: Mapping[str, Any]) -> list[float] | None:
    """The 95 % interval for a run's predictions.csv and results.json; None for a single subject."""
    estimate = Tally.of(table, results).estimate()
    return estimate.interval95(lowest=0.0) if estimate else None


@dataclass(frozen=True)
class Difference:
    accuracy: float
    interval95: list[float] | None  # None, like `p`, for a single subject
    p: float | None
    subjects: int
    subjects_better: int


def paired_difference(tally: Tally, reference: Tally) -> Difference:
    if not (tally.total > 0).equals(reference.total > 0):
        raise ValueError("Only runs that tested the same subjects on the same stimuli can be paired.")
    gain = tally.estimate(minus=reference)
    return Difference(
        accuracy=tally.accuracy - reference.accuracy,
        interval95=gain.interval95(lowest=-1.0) if gain else None,
        p=gain.p if gain else None,
        subjects=len(tally.total),
        subjects_better=int((tally.by_subject > reference.by_subject).sum()),
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values, in the order given."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)].tolist()
