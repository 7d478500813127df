"""A split, and the guard that checks it before every fit."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import combinations
from typing import Self

import numpy as np

from emo_ssl.data.groups import inner_folds
from emo_ssl.data.signatures import same_signals
from emo_ssl.data.unlabelled import are_held_out
from emo_ssl.data.windows import UNLABELLED, Unit, Windows
from emo_ssl.fingerprint import digest

TUNING_FOLDS = 5


class LeakError(AssertionError):
    """Two sides of a split share what the protocol promised to hold out."""


@dataclass(frozen=True)
class Split:
    train: Windows
    validation: Windows
    test: Windows
    held_out: tuple[Unit, ...]
    pretrain_mask: np.ndarray | None = None  # (train,) where an encoder shared by several folds sees less
    # Declared exceptions. Results report both.
    transductive: bool = False  # pretraining also sees validation and test signals, never their labels
    validates_on_test: bool = False
    calibration: Windows | None = None  # the test subjects' trials for it, which are on no side
    reference: Windows | None = None  # under align_on, those that give each session its statistics
    # The trials that have no label at all: those that pretraining may see, and those that go with what is held out.
    unlabelled: Windows | None = None
    unlabelled_held_out: Windows | None = None

    def with_unlabelled(self, unlabelled: Windows | None, labelled: Windows) -> "Split":
        """`labelled` are all the windows that this split was made from."""
        if not unlabelled:
            return self
        held = are_held_out(unlabelled, labelled, self._pretrained(), self.held_out)
        return replace(self, unlabelled=unlabelled[~held], unlabelled_held_out=unlabelled[held])

    def _pretrained(self) -> Windows:
        return self.train if self.pretrain_mask is None else self.train[self.pretrain_mask]

    def pretraining_windows(self) -> Windows:
        others = [self.unlabelled]
        if self.transductive:
            others += [self.test, self.unlabelled_held_out, None if self.validates_on_test else self.validation]
        without_labels = [side.without_labels() for side in others if side]
        return Windows.join([self._pretrained(), *without_labels]) if without_labels else self._pretrained()

    def adaptation_windows(self) -> Windows:
        """The test windows without labels, and the unlabelled ones of the tested subjects, sessions or stimuli."""
        test, held = self.test.without_labels(), self.unlabelled_held_out
        if not held or test.features is not None:
            return test
        return Windows.join([test, held[np.isin(held.code(self.held_out[0]), test.code(self.held_out[0]))]])

    def inner(self, n_folds: int = 3) -> list["Split"]:
        """Folds of the training side, for choosing settings. Each holds out its `test` as this split does its own.

        They keep the validation side for early stopping. If the training side is too small to divide, the one fold
        tests on the validation side; without that, there is none. This split's test windows are in none of them.
        """
        own = replace(self, pretrain_mask=None, calibration=None, unlabelled_held_out=None)
        splits = []
        for in_train, in_test in inner_folds(self.train, self.held_out, n_folds):
            train, test = self.train[in_train], self.train[in_test]
            validation = test if self.validates_on_test else self.validation
            inner = replace(own, train=train, validation=validation, test=test)
            splits.append(inner.with_unlabelled(self.unlabelled, self.train))
        if not splits and not self.validates_on_test and len(test := self.validation.labelled()):
            return [replace(own, test=test, validates_on_test=True)]
        return splits

    def guard(self, train: Windows, validation: Windows, *, pretraining: bool = False) -> None:
        """Check the windows that are about to be fitted on against each other and against the test set."""
        if pretraining and self.transductive:
            train = train[train.label != UNLABELLED]
        sides = {"training": train, "validation": validation, "test": self.test}
        if self.validates_on_test:
            del sides["validation"]
        for (name, side), (other_name, other) in combinations(sides.items(), 2):
            if shared := _shared(side, other, self.held_out):
                raise LeakError(f"The {name} and {other_name} sets share {shared}.")


@dataclass(frozen=True, eq=False)
class FoldedWindows(Windows):
    """Labelled training windows with their inner folds, for a model that chooses its own settings."""

    folds: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # (windows,) masks of each fold's training and test windows

    @classmethod
    def of(cls, train: Windows, validation: Windows, held_out: tuple[Unit, ...], *, on_validation: bool) -> Self:
        """Both sides as one, folded by what is `held_out`, or with the validation side as the only fold."""
        names = ["trial", "start", "label", *(["features"] if train.features is not None else [])]
        both = train
        if len(validation):
            joined = {name: np.concatenate([getattr(train, name), getattr(validation, name)]) for name in names}
            both = replace(train, **joined)  # type: ignore[arg-type]
        folds = [] if on_validation else inner_folds(replace(both, features=None), held_out, TUNING_FOLDS)
        validates = (np.arange(len(both)) >= len(train)) & np.isin(both.label, train.label)
        if not folds and validates.any():
            folds = [(np.arange(len(both)) < len(train), validates)]
        return cls(**{field.name: getattr(both, field.name) for field in fields(Windows)}, folds=folds)

    @classmethod
    def by_subject(cls, windows: Windows) -> Self:
        """Where no protocol says what to hold out: subjects or, failing that, trials."""
        folded = cls.of(windows, windows[:0], ("subject",), on_validation=False)
        return folded if folded.folds else cls.of(windows, windows[:0], ("block",), on_validation=False)

    def __getitem__(self, chosen: np.ndarray | slice) -> Windows:
        folds = [(train[chosen], test[chosen]) for train, test in self.folds]
        return replace(super().__getitem__(chosen), folds=folds)  # type: ignore[call-arg]

    def digest(self) -> str:
        return digest(super().digest(), np.array(self.folds, bool))


@lru_cache(maxsize=1)  # every fit of a run asks about the same two stores
def _same_trials(ours: tuple[str, ...], theirs: tuple[str, ...]) -> np.ndarray:
    """(2, pairs)"""
    return np.array(list(same_signals(ours, theirs)), int).reshape(-1, 2).T


def _shared(first: Windows, second: Windows, held_out: tuple[Unit, ...]) -> str | None:
    if not len(first) or not len(second):
        return None
    if first.store is not second.store:
        ours, theirs = _same_trials(first.store.signatures, second.store.signatures)
        return "a recording" if (np.isin(ours, first.trial) & np.isin(theirs, second.trial)).any() else None
    for unit in held_out:
        if np.isin(first.code(unit), second.code(unit)).any():
            return "a trial" if unit == "block" else f"a {unit}"
    # Whatever is held out, no sample may lie on both sides.
    ending_before = np.searchsorted(np.sort(first.stop_row), second.first_row, side="right")
    starting_before_its_end = np.searchsorted(np.sort(first.first_row), second.stop_row)
    return "samples" if (starting_before_its_end > ending_before).any() else None
