"""Dealing whole units (subjects, stimuli, trials, clips) to the sides of a split."""

from dataclasses import dataclass

import numpy as np

from emo_ssl.data.design import class_counts
from emo_ssl.data.windows import Unit, Windows
from emo_ssl.errors import UserError

_PLURALS = {"stimulus": "stimuli", "recording": "recording sessions", "block": "trials"}


@dataclass(frozen=True)
class Sides:
    """Where a deck's units go. Masks over windows are made on demand, as a study may have thousands of folds."""

    of_window: np.ndarray  # (windows,) each one's unit
    test: np.ndarray  # (units,)
    validation: np.ndarray  # (units,)

    def masks(self) -> np.ndarray:
        """(3, windows): training, validation and test."""
        return np.stack([~self.test & ~self.validation, self.validation, self.test]).take(self.of_window, axis=1)


class Deck:
    """The units among some windows. Every choice is a (units,) mask, and keeps each stratum's share."""

    def __init__(self, windows: Windows, unit: Unit, *, stratify: bool) -> None:
        _, self.first_window, self.of_window = np.unique(windows.code(unit), return_index=True, return_inverse=True)
        self.strata = class_counts(windows, unit).argmax(axis=1) if stratify else np.zeros(len(self.first_window), int)
        self.plural = _PLURALS.get(unit, f"{unit}s")
        self.stratified = stratify
        self.joins_trials = unit in ("block", "stimulus") and bool((windows.code("block") != windows.trial).any())

    def __len__(self) -> int:
        return len(self.strata)

    @property
    def smallest_stratum(self) -> int:
        return int(np.unique(self.strata, return_counts=True)[1].min())

    @property
    def _joined(self) -> str:
        cause = ", since adjoining rows of one file count as one unless they differ in label or stimulus"
        return cause if self.joins_trials else ""

    def require_three(self, remedy: str) -> None:
        if self.smallest_stratum < 3:
            scope = " of each class" if self.stratified else ""
            raise UserError(
                f"This protocol needs at least 3 {self.plural}{scope}, to train, validate and test; "
                f"the data have {self.smallest_stratum}{self._joined}. {remedy}"
            )

    def folds(self, n_folds: int, rng: np.random.Generator | None) -> list[np.ndarray]:
        """Deal the units in turn, like cards; in their natural order if there is no `rng`."""
        if n_folds > len(self):
            raise UserError(
                f"protocol.n_folds={n_folds}, but there are only {len(self)} {self.plural}{self._joined}. Lower it."
            )
        shuffled = np.arange(len(self)) if rng is None else rng.permutation(len(self))
        fold = np.empty(len(self), int)
        fold[shuffled[np.argsort(self.strata[shuffled], kind="stable")]] = np.arange(len(self)) % n_folds
        return [fold == index for index in range(n_folds)]

    def draw(self, share: float, rng: np.random.Generator, taken: np.ndarray | None = None) -> np.ndarray:
        """`share` of each stratum from the units not taken: at least one, and never the last."""
        free = np.ones(len(self), bool) if taken is None else ~taken
        drawn = np.zeros(len(self), bool)
        for stratum in np.unique(self.strata):
            members = self.strata == stratum
            candidates = np.flatnonzero(members & free)
            count = min(max(1, round(share * members.sum())), len(candidates) - 1)
            drawn[rng.permutation(candidates)[: max(count, 0)]] = True
        return drawn

    def sides(self, test: np.ndarray, validation: np.ndarray) -> Sides:
        return Sides(self.of_window, test, validation)
