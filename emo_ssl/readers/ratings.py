"""From ratings on a scale to classes."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from emo_ssl.readers.base import Annotations, Labels

Ties = Literal["low", "high", "drop"]
"""Where a rating equal to the threshold goes. On a short scale this can swap the majority class."""

QUADRANTS = ("LVLA", "LVHA", "HVLA", "HVHA")  # low or high valence, low or high arousal


def rating_labels(annotations: Sequence[Annotations], target: str, threshold: float, ties: Ties) -> Labels:
    """Low and high on the scale `target`, or for "quadrant" on both valence and arousal."""
    if target != "quadrant":
        return low_or_high([trial[target] for trial in annotations], target, threshold, ties)
    valence, arousal = (rating_labels(annotations, scale, threshold, ties) for scale in ("valence", "arousal"))
    codes = np.where((valence.codes < 0) | (arousal.codes < 0), -1, 2 * valence.codes + arousal.codes)
    return Labels(QUADRANTS, codes, _rule("valence or arousal", threshold, ties), rated=True)


def low_or_high(ratings: Sequence[float | str], scale: str, threshold: float, ties: Ties) -> Labels:
    values = np.array(ratings, dtype=float)
    tie_code = {"low": 0, "high": 1, "drop": -1}[ties]
    codes = np.where(values == threshold, tie_code, values > threshold)
    return Labels(("low", "high"), codes, _rule(scale, threshold, ties), rated=True)


def _rule(scale: str, threshold: float, ties: Ties) -> str:
    rule = f"high means {scale} {'>=' if ties == 'high' else '>'} {threshold:g}"
    return f"{rule}; ratings of exactly {threshold:g} are left out" if ties == "drop" else rule
