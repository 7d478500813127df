"""Whether one method beats another on the same test trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emo_ssl.evaluation.statistics import Tally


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
