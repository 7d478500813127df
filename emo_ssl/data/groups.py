"""Keeping groups of windows (subjects, stimuli, trials, clips) whole in a split, as scikit-learn's GroupKFold does."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from emo_ssl.data.design import class_counts, stimulus_sets_label
from emo_ssl.data.windows import UNLABELLED, Unit, Windows
from emo_ssl.errors import UserError

_PLURALS = {"stimulus": "stimuli", "block": "trials"}


@dataclass(frozen=True)
class GroupSplit:
    """The side of each group. Masks over windows are made on demand, as a study may have thousands of folds."""

    of_window: np.ndarray  # (windows,) each one's group
    test: np.ndarray  # (groups,)
    validation: np.ndarray  # (groups,)

    def masks(self) -> np.ndarray:
        """(3, windows): training, validation and test."""
        return np.stack([~self.test & ~self.validation, self.validation, self.test]).take(self.of_window, axis=1)


class Groups:
    """The windows, grouped by one unit. Every choice is a (groups,) mask, and keeps each stratum's share."""

    def __init__(self, windows: Windows, unit: Unit, *, stratify: bool) -> None:
        _, self.first_window, self.of_window = np.unique(windows.code(unit), return_index=True, return_inverse=True)
        self.strata = np.full(len(self.first_window), UNLABELLED)
        if stratify:
            has_label = np.unique(self.of_window[windows.label != UNLABELLED])
            self.strata[has_label] = class_counts(windows.labelled(), unit).argmax(axis=1)
        self.plural = _PLURALS.get(unit, f"{unit}s")
        self.unit, self.stratified = unit, stratify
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
        """Each fold's test groups. They go to the folds in turn, in their natural order if there is no `rng`."""
        if n_folds > len(self):
            raise UserError(
                f"protocol.n_folds={n_folds}, but there are only {len(self)} {self.plural}{self._joined}. Lower it."
            )
        shuffled = np.arange(len(self)) if rng is None else rng.permutation(len(self))
        fold = np.empty(len(self), int)
        fold[shuffled[np.argsort(self.strata[shuffled], kind="stable")]] = np.arange(len(self)) % n_folds
        return [fold == index for index in range(n_folds)]

    def draw(self, share: float, rng: np.random.Generator, taken: np.ndarray | None = None) -> np.ndarray:
        """`share` of each stratum from the groups not taken: at least one, and never the last."""
        free = np.ones(len(self), bool) if taken is None else ~taken
        drawn = np.zeros(len(self), bool)
        for stratum in np.unique(self.strata):
            members = self.strata == stratum
            candidates = np.flatnonzero(members & free)
            count = min(max(1, round(share * members.sum())), len(candidates) - 1)
            drawn[rng.permutation(candidates)[: max(count, 0)]] = True
        return drawn

    def split(self, test: np.ndarray, validation: np.ndarray) -> GroupSplit:
        return GroupSplit(self.of_window, test, validation)


def inner_folds(windows: Windows, held_out: tuple[Unit, ...], n_folds: int = 3) -> list[tuple[np.ndarray, np.ndarray]]:
    """(windows,) masks of each fold's training and test windows, which share none of the `held_out` units.

    Every fold trains on all classes and tests on labelled windows, so few groups give fewer folds, or none.
    """
    labelled, settings = windows.labelled(), windows.store.preprocessing
    # The other units hold trials out too. Overlapping windows can be kept apart only by whole trials.
    overlapping = ("clip", "window") if settings.stride_samples < settings.window_samples else ()
    units: list[Unit] = [unit for unit in held_out if unit not in ("trial", *overlapping)] or ["trial"]
    groupings = []
    for unit in units:
        if unit == "stimulus":
            stratify = stimulus_sets_label(labelled)
        else:
            stratify = unit not in ("clip", "window") and labelled.label_is_fixed_by(unit)
        groupings.append(groups := Groups(windows, unit, stratify=stratify))
        n_folds = min(n_folds, len(groups), max(2, groups.smallest_stratum))
    held = [np.array(groups.folds(n_folds, None))[:, groups.of_window] for groups in groupings]  # (folds, windows)
    folds = zip(~reduce(np.logical_or, held), reduce(np.logical_and, held, windows.label != UNLABELLED), strict=True)
    classes = np.unique(labelled.label)
    return [(train, test) for train, test in folds if test.any() and np.isin(classes, windows.label[train]).all()]
