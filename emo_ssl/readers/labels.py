"""Classes from ratings on a scale, from a column of a user's table, or from the emotion of each clip."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from emo_ssl.errors import UserError
from emo_ssl.names import listing, natural_key
from emo_ssl.readers.base import Annotations, Labels
from emo_ssl.readers.checks import USE_ORIGINAL, numbers
from emo_ssl.readers.dataset_files import find_files
from emo_ssl.readers.matlab import MatFile
from emo_ssl.readers.tables import decimal_text
from emo_ssl.settings import Settings

Threshold = float | Literal["median"]
"""One number for everyone, or the median of each person's own ratings."""

QUADRANTS = ("LVLA", "LVHA", "HVLA", "HVHA")  # low or high valence, low or high arousal
RULE_FIELDS = frozenset({"target", "threshold", "ties", "neutral"})
MAX_CLASSES = 100
MOST_CODES = 4  # whole numbers that pass for classes; the shortest usual rating scale has five

_IDENTIFIERS = ("subject", "session", "stimulus", "marker")
_RATING_NAME = re.compile("valence|arousal|dominance|liking|familiarity|(?<![a-z])(rating|score)")
_WORDED_NUMBER = re.compile(r"-?\d+\W+[^\W\d].*|\D+\(-?\d+\)")  # "9 - very pleasant", "very pleasant (9)"
_MISSING_CODE = re.compile(r"-[19]|-?(9+[789]|77+|88+)")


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
        """Low and high on one scale, or the quadrants of two. A trial that lacks a rating is unlabelled."""
        ratings = np.array([[np.nan if trial[s] == "" else float(trial[s]) for s in scales] for trial in annotations])
        thresholds = self._thresholds(ratings, annotations)  # (trials, scales), as the ratings
        is_high = ratings >= thresholds if self.ties == "high" else ratings > thresholds
        left_out = np.isnan(ratings) | ((ratings == thresholds) & (self.ties == "drop"))
        if self.neutral:
            left_out |= (self.neutral[0] <= ratings) & (ratings <= self.neutral[1])
        classes, weights = (("low", "high"), [1]) if len(scales) == 1 else (QUADRANTS, [2, 1])
        codes = np.where(left_out.any(axis=1), -1, is_high @ weights)
        return Labels(classes, codes, self._rule(" or ".join(scales)), rated=True, blank=np.isnan(ratings).any(axis=1))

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


def column_labels(values: Sequence[str], column: str, as_classes: bool) -> Labels:
    """A class for each different value. A trial with a blank is unlabelled."""
    classes = sorted(set(values) - {""}, key=natural_key)
    numbers = [float(number) for number in map(decimal_text, classes) if number]
    is_numeric = 2 * len(numbers) > len(classes) and column not in _IDENTIFIERS  # a stray "skipped" aside
    is_rating = bool(_RATING_NAME.search(column))
    most_codes = MOST_CODES if all(map(float.is_integer, numbers)) and not is_rating else 2
    worded = [value for value in classes if _WORDED_NUMBER.fullmatch(value) and column not in _IDENTIFIERS]
    if worded and (numbers or is_rating) and len(numbers) + len(worded) > most_codes and not as_classes:
        raise UserError(
            f"The column '{column}' looks like ratings with words, such as '{worded[0][:40]}'. Keep only the numbers, "
            "and set data.threshold. If each value is a class of its own, pass data.as_classes=true."
        )
    if is_numeric and len(numbers) > most_codes and not as_classes:
        raise UserError(
            f"The column '{column}' holds {len(numbers)} different numbers, from {min(numbers):g} to "
            f"{max(numbers):g}. If they are ratings, split them into low and high with data.threshold=NUMBER or "
            "data.threshold=median. If each is a class of its own, pass data.as_classes=true."
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"The column '{column}' has {len(classes)} different values; at most {MAX_CLASSES} can be "
            "classes. If they are ratings, split them into low and high with data.threshold=NUMBER."
        )
    codes = np.array([classes.index(value) if value else -1 for value in values], dtype=int)
    rule = f"each number in {column} is a class" if is_numeric else ""
    return Labels(tuple(classes), codes, rule, rated=is_rating and is_numeric, blank=codes < 0)


def refuse_missing_codes(values: Sequence[str], column: str) -> None:
    """Statistics packages write 999 or -99 for no answer. Such a number is a rating only if the scale reaches it."""
    codes = {value for value in values if _MISSING_CODE.fullmatch(value)}
    if not (others := [float(value) for value in {*values} - codes - {""}]):
        return
    lowest, highest = min(others), max(others)
    for code in sorted(map(int, codes)):
        is_below_scale = code < 0 <= lowest and (code < -1 or (lowest > 0 and highest >= 5))  # -1 to 1 is a scale too
        if is_below_scale or abs(code) > 4 * max(highest, -lowest, 1):
            raise UserError(
                f"The column '{column}' holds {code} among ratings from {lowest:g} to {highest:g}. "
                "That looks like a code for a missing rating. Leave those cells blank, or delete their rows."
            )


def find_label_file(name: str, signals_folder: Path) -> Path | None:
    """The file beside the signals, or one level up where they are sorted into folders."""
    found = (path for folder in (signals_folder, signals_folder.parent) for path in find_files(folder, name, 0))
    return next(found, None)


def clip_codes(file: MatFile, variable: str, published: Sequence[int]) -> tuple[list[int], tuple[str, ...]]:
    """The file's code for each clip, and a note if they are not the published ones."""
    where = f"{file.name}: '{variable}'"
    codes = numbers(file.load(variable), (len(published),), where)
    valid = sorted(set(published))
    for clip, code in enumerate(codes, start=1):
        if code not in valid:
            raise UserError(
                f"{where} is {code:g} for clip {clip}, not one of {listing(map(str, valid))}. {USE_ORIGINAL}"
            )
    same = np.array_equal(codes, published)
    notes = () if same else (f"{file.path.name} differs from the published label order, and is used as it is.",)
    return codes.astype(int).tolist(), notes


def named_labels(emotions: Sequence[float | str], classes: tuple[str, ...], rule: str = "") -> Labels:
    """Trials whose emotion is not among `classes` are left out."""
    index_of: dict[float | str, int] = {name: index for index, name in enumerate(classes)}
    return Labels(classes, np.array([index_of.get(emotion, -1) for emotion in emotions], dtype=int), rule)
