"""From ratings on a scale to classes."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from emo_ssl.readers.base import Annotations, Labels
from emo_ssl.settings import Settings

Threshold = float | Literal["median"]
"""One number for everyone, or the median of each person's own ratings."""

QUADRANTS = ("LVLA", "LVHA", "HVLA", "HVHA")  # low or high valence, low or high arousal
RULE_FIELDS = frozenset({"target", "threshold", "ties", "neutral"})


class RatingRule(Settings):
    """The settings of a reader whose dataset has ratings."""

    threshold: Threshold | None = None
    ties: Literal["low", "high", "drop"] = "low"  # on a short scale this can swap the majority class
    neutral: tuple[float, float] | None = None  # ratings from the first to the second, inclusive, are left out

    @field_validator("threshold", "neutral", mode="wrap")
    @classmethod
    def _name_the_forms(cls, value: Any, validate: Any, info: ValidationInfo) -> Any:
        try:
            return validate(value)
        except ValidationError:
            forms = "a rating, or median" if info.field_name == "threshold" else "two ratings, such as [4,6]"
            raise ValueError(f"give {forms}.") from None

    @model_validator(mode="after")
    def _band_holds_threshold(self) -> Self:
        if self.neutral:
            lowest, highest = self.neutral
            if lowest > highest:
                raise ValueError(f"neutral takes the lower rating first: [{highest:g},{lowest:g}].")
            if isinstance(self.threshold, int | float) and not lowest <= self.threshold <= highest:
                raise ValueError(
                    f"the threshold, {self.threshold:g}, lies outside neutral=[{lowest:g},{highest:g}]. "
                    "Set threshold to a rating within that band."
                )
        return self

    @property
    def has_rule(self) -> bool:
        return self.threshold is not None or self.neutral is not None

    def rating_labels(self, annotations: Sequence[Annotations], scales: Sequence[str]) -> Labels:
        """Low and high on one scale, or the quadrants of two. A trial with a blank rating is left out."""
        ratings = np.array([[np.nan if trial[s] == "" else float(trial[s]) for s in scales] for trial in annotations])
        thresholds = self._thresholds(ratings, annotations)  # (trials, scales), as the ratings
        is_high = ratings >= thresholds if self.ties == "high" else ratings > thresholds
        left_out = np.isnan(ratings) | ((ratings == thresholds) & (self.ties == "drop"))
        if self.neutral:
            left_out |= (self.neutral[0] <= ratings) & (ratings <= self.neutral[1])
        classes, weights = (("low", "high"), [1]) if len(scales) == 1 else (QUADRANTS, [2, 1])
        codes = np.where(left_out.any(axis=1), -1, is_high @ weights)
        return Labels(classes, codes, self._rule(" or ".join(scales)), rated=True)

    def _thresholds(self, ratings: np.ndarray, annotations: Sequence[Annotations]) -> np.ndarray:
        if self.threshold != "median":
            return np.full_like(ratings, self.neutral[1] if self.neutral else self.threshold)
        import pandas as pd

        return pd.DataFrame(ratings).groupby(np.array([t["subject"] for t in annotations])).transform("median").values

    def _rule(self, scale: str) -> str:
        band = f"; ratings from {self.neutral[0]:g} to {self.neutral[1]:g} are left out" if self.neutral else ""
        if self.neutral and self.threshold != "median":
            return f"high means {scale} > {self.neutral[1]:g}{band}"
        threshold = "the person's median" if self.threshold == "median" else f"{self.threshold:g}"
        ties = f"; ratings of exactly {threshold} are left out" if self.ties == "drop" else ""
        return f"high means {scale} {'>=' if self.ties == 'high' else '>'} {threshold}{ties}{band}"


def scales_of(target: str) -> tuple[str, ...]:
    return ("valence", "arousal") if target == "quadrant" else (target,)
