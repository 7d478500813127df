"""Protocols: what is held out for validation and for testing."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt

from emo_ssl.data.dealing import Deck, Sides
from emo_ssl.data.split import Split
from emo_ssl.data.windows import Unit, Windows
from emo_ssl.errors import UserError
from emo_ssl.settings import Component

FoldCount = Annotated[int, Field(ge=2)]
SideShare = Annotated[float, Field(gt=0, le=0.4)]


class Protocol(Component):
    held_out: ClassVar[tuple[Unit, ...]]

    seed: NonNegativeInt = 0  # apart from the training seeds, so that all runs share their splits
    validation_share: SideShare = 0.15
    transductive: bool = False
    validate_on_test: bool = False

    def splits(self, windows: Windows) -> list[Split]:
        splits = []
        for fold, split in enumerate(self._splits(windows, np.random.default_rng(self.seed))):
            if self.validate_on_test:
                split = replace(split, validation=split.test, validates_on_test=True)
            for side in ("train", "validation"):
                if not len(getattr(split, side)):
                    raise UserError(
                        f"Fold {fold} of {self.name()} leaves nothing for {side}: the data are too few for it. "
                        "Use more folds, more data or another protocol."
                    )
            splits.append(replace(split, transductive=self.transductive))
        return splits

    def leaks(self) -> list[str]:
        """Why its scores overstate what a model has learnt; empty for a leak-free protocol."""
        reasons = []
        if {"clip", "window"} & set(self.held_out):
            reasons.append(f"{self.name()} tests on parts of trials that are also trained on")
        if self.validate_on_test:
            reasons.append("the best epoch is chosen on the test set")
        return reasons

    @abstractmethod
    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]: ...

    def _split(self, windows: Windows, sides: Sides) -> Split:
        return Split(windows[sides.train], windows[sides.validation], windows[sides.test], self.held_out)

    def _with_validation(self, deck: Deck, test: np.ndarray, rng: np.random.Generator) -> Sides:
        return deck.sides(test, self._validation(deck, test, rng))

    def _validation(self, deck: Deck, test: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        drawn = deck.draw(self.validation_share, rng, taken=test)
        return drawn & (not self.validate_on_test)


def _deck(windows: Windows, unit: Unit, stratify_by: Unit) -> Deck:
    # Ratings never steer a split, so one split and one pretraining serve every target.
    return Deck(windows, unit, stratify=windows.label_is_fixed_by(stratify_by))


def _subjects(windows: Windows) -> Deck:
    subjects = _deck(windows, "subject", "subject")
    subjects.require_three("Try protocol=within_subject.")
    return subjects


def _stimuli(windows: Windows) -> Deck:
    stimuli = _deck(windows, "stimulus", "stimulus")
    stimuli.require_three("Try protocol=subject_kfold.")
    return stimuli


def _each(windows: Windows, unit: Unit) -> Iterator[Windows]:
    code = windows.code(unit)
    return (windows[code == value] for value in np.unique(code))


class _RandomSplit(Protocol):
    """One draw of the test set or, with `n_folds`, a rotation that tests everything once."""

    n_folds: FoldCount | None = None
    test_share: SideShare = 0.15

    def _deal(self, windows: Windows, deck: Deck, rng: np.random.Generator) -> Iterator[Split]:
        for test in deck.folds(self.n_folds, rng) if self.n_folds else [deck.draw(self.test_share, rng)]:
            yield self._split(windows, self._with_validation(deck, test, rng))


class TrialSplit(_RandomSplit):
    """Whole stimuli are held out; subjects are pooled."""

    held_out = ("stimulus", "trial")

    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]:
        return self._deal(windows, _stimuli(windows), rng)


class ClipSplit(_RandomSplit):
    """Leaky: moments of a stimulus are held out, while the rest of their trials is trained on."""

    held_out = ("clip",)

    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]:
        return self._deal(windows, Deck(windows, "clip", stratify=False), rng)


class WindowSplit(_RandomSplit):
    """Leaky: single windows are held out, from all subjects pooled or from each subject apart."""

    held_out = ("window",)
    per_subject: bool = False

    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]:
        for part in _each(windows, "subject") if self.per_subject else [windows]:
            yield from self._deal(part, Deck(part, "window", stratify=False), rng)


class SubjectKfold(Protocol):
    """Subjects are held out with all their sessions. In natural order, subject i is tested in fold i mod k."""

    held_out = ("subject",)
    n_folds: FoldCount | None = 5  # None: one fold per subject
    pretrain_folds: FoldCount | None = None

    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]:
        subjects = _subjects(windows)
        tests = np.array(subjects.folds(self.n_folds or len(subjects), rng=None))  # (folds, subjects)
        if (self.pretrain_folds or 0) > len(tests):
            raise UserError(f"protocol.pretrain_folds={self.pretrain_folds} exceeds the {len(tests)} folds. Lower it.")
        # The folds of a group share their validation subjects, and an encoder that saw none of their tests.
        for group in np.array_split(tests, self.pretrain_folds or len(tests)):
            tested = np.logical_or.reduce(group)
            validation = self._validation(subjects, tested, rng)
            for test in group:
                sides = subjects.sides(test, validation)
                unseen_by_group = ~tested[subjects.of_window[sides.train]]
                yield replace(self._split(windows, sides), pretrain_mask=unseen_by_group)


class Loso(SubjectKfold):
    """Leave one subject out."""

    n_folds: None = None


class CrossDataset(SubjectKfold):
    """Pretrain on the experiment's `source` dataset, then fine-tune and test across subjects."""

    pretrain_folds: None = None


class Unseen(Protocol):
    """Subjects and stimuli are both held out. Each subject is tested once, on one share of the stimuli."""

    held_out = ("subject", "stimulus")
    n_folds: FoldCount | None = None  # None: one fold per subject
    stimulus_folds: Annotated[int, Field(ge=3)] = 5  # fewer if a class has fewer stimuli

    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]:
        subjects, stimuli = _subjects(windows), _stimuli(windows)
        test_stimuli = stimuli.folds(min(self.stimulus_folds, stimuli.smallest_stratum), rng)
        for fold, test in enumerate(subjects.folds(self.n_folds or len(subjects), rng=None)):
            by_stimulus = self._with_validation(stimuli, test_stimuli[fold % len(test_stimuli)], rng)
            sides = self._with_validation(subjects, test, rng) & by_stimulus
            if sides.test.any():  # these subjects may lack the trials of these stimuli
                yield self._split(windows, sides)


class WithinSubject(Protocol):
    """One model per subject and session; whole trials are held out."""

    held_out = ("trial",)
    n_folds: FoldCount | None = None  # None: the dataset's standard split, or else 5 folds
    pool_sessions: bool = False

    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]:
        standard = windows.store.trials["standard_test"]
        use_standard = self.n_folds is None and standard.iloc[windows.trial].notna().all()
        stratify = windows.label_is_fixed_by("stimulus")
        for part in _each(windows, "subject" if self.pool_sessions else "recording"):
            trials = Deck(part, "trial", stratify=stratify)
            trials.require_three("Try protocol=subject_kfold, or protocol.pool_sessions=true.")
            if use_standard:
                tests = [standard.iloc[part.trial[trials.first_window]].to_numpy(bool)]
            else:
                tests = trials.folds(self.n_folds or min(5, len(trials)), rng)
            for test in filter(np.any, tests):
                yield self._split(part, self._with_validation(trials, test, rng))


class CrossSession(Protocol):
    """Each session is held out in turn; subjects are pooled. Validation takes whole recording sessions too."""

    held_out = ("recording",)

    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]:
        recordings = _deck(windows, "recording", "subject")
        subject, session = (windows.code(unit)[recordings.first_window] for unit in ("subject", "session"))
        came_back = np.bincount(subject)[subject] > 1  # anyone else would be an unseen subject, not a session
        if not came_back.any():
            raise UserError("cross_session needs subjects with several sessions; here each has one. Try protocol=loso.")
        for held in np.unique(session[came_back]):
            yield self._split(windows, self._with_validation(recordings, came_back & (session == held), rng))


class TrainAll(Protocol):
    """A final model. Some subjects validate (some trials, if there is only one subject), and nothing is tested."""

    held_out = ("trial",)

    def _splits(self, windows: Windows, rng: np.random.Generator) -> Iterator[Split]:
        deck = _deck(windows, "subject", "subject")
        if deck.smallest_stratum == 1:
            deck = Deck(windows, "trial", stratify=True)
        yield self._split(windows, self._with_validation(deck, np.zeros(len(deck), bool), rng))
