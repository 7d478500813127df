"""Whether one method beats another on the same test trials."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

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
    by_subject = (tally.by_subject - reference.by_subject).to_numpy().round(12)  # so that equal steps tie
    return Difference(
        accuracy=tally.accuracy - reference.accuracy,
        interval95=tally.interval(tally.resampled() - reference.resampled()),
        p=signed_rank_p(by_subject) if len(by_subject) > 1 else None,
        subjects=len(by_subject),
        subjects_better=int((by_subject > 0).sum()),
    )


def signed_rank_p(differences: np.ndarray) -> float:
    """Wilcoxon's two-sided test, exact even with ties, where SciPy approximates or enumerates 2^n signs."""
    differences = differences[differences != 0]
    ranks = (2 * stats.rankdata(np.abs(differences))).astype(int)  # doubled, since ties share half ranks
    chance_of_sum = np.ones(1)
    for rank in ranks:  # each joins the sum of positive ranks with probability 1/2
        chance_of_sum = (np.pad(chance_of_sum, (0, rank)) + np.pad(chance_of_sum, (rank, 0))) / 2
    smaller_sum = min(ranks[differences > 0].sum(), ranks[differences < 0].sum())
    return min(1.0, 2 * float(chance_of_sum[: smaller_sum + 1].sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values, in the order given."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)].tolist()
