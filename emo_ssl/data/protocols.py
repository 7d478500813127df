"""Protocols: what is held out for validation and for testing."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeInt

from emo_ssl.data.calibration import set_aside
from emo_ssl.data.design import by_stimulus_class, stimulus_sets_label
from emo_ssl.data.groups import Groups, GroupSplit
from emo_ssl.data.split import Split
from emo_ssl.data.windows import Unit, Windows
from emo_ssl.errors import UserError
from emo_ssl.settings import Component

FoldCount = Annotated[int, Field(ge=2)]
SideShare = Annotated[float, Field(gt=0, le=0.4)]
MakeSplit = Callable[[], Split]
DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Splits(Sequence[Split]):
    """Each is built when it is asked for: together they would take the windows' memory once per fold."""

    protocol: "Protocol"  # that made them; never `auto`
    makers: list[MakeSplit]

    def __len__(self) -> int:
        return len(self.makers)

    def __getitem__(self, fold: Any) -> Any:
        return Splits(self.protocol, self.makers[fold]) if isinstance(fold, slice) else self.makers[fold]()

    def changed(self, change: Callable[[Split], Split]) -> "Splits":
        return Splits(self.protocol, [partial(lambda make: change(make()), make) for make in self.makers])


class Protocol(Component):
    held_out: ClassVar[tuple[Unit, ...]]

    seed: NonNegativeInt = 0  # apart from the training seeds, so that all runs share their splits
    validation_share: SideShare = 0.15
    transductive: bool = False
    validate_on_test: bool = False
    calibration_trials: NonNegativeInt = 0  # of each class, which a test subject gives to calibration
    calibration_labels: bool = True

    @abstractmethod
    def splits(self, windows: Windows) -> Splits: ...

    def leaks(self) -> list[str]:
        """Why its scores overstate what a model has learnt; empty for a leak-free protocol."""
        reasons = []
        if {"clip", "window"} & set(self.held_out):
            reasons.append(f"{self.name()} tests on parts of trials that are also trained on")
        if self.validate_on_test:
            reasons.append("the best epoch is chosen on the test set")
        return reasons


class _Fixed(Protocol):
    """Holds out the same units whatever the data."""

    def splits(self, windows: Windows) -> Splits:
        settings = windows.store.preprocessing
        if {"clip", "window"} & set(self.held_out) and settings.stride_samples < settings.window_samples:
            raise UserError(
                f"{self.name()} would put overlapping windows on both sides. Set preprocessing.stride_s=null."
            )
        splits = Splits(self, list(self._folds(windows, np.random.default_rng(self.seed))))
        if k := self.calibration_trials:
            if not {"subject", "session"} & set(self.held_out):
                raise UserError(
                    f"Calibration is for a new person or session, but {self.name()} tests on those that it trains on. "
                    "Hold out subjects or sessions, or set protocol.calibration_trials=0."
                )
            splits = splits.changed(partial(set_aside, windows=windows, k=k))
        for fold, split in enumerate(splits):
            for side in ("train", "validation") if self.validation_share else ("train",):
                if not len(getattr(split, side)):
                    raise UserError(
                        f"Fold {fold} of {self.name()} leaves nothing for {side}: the data are too few for it. "
                        "Use more folds, more data or another protocol."
                    )
        return splits

    @abstractmethod
    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]: ...

    def _split(self, windows: Windows, *sides: GroupSplit, encoder: GroupSplit | None = None) -> Split:
        """A window lies where all `sides` agree. Pretraining sees only what `encoder` trains on."""
        masks = _agreed(*sides)
        train, validation, test = (windows[mask] for mask in masks)
        return Split(
            train,
            test if self.validate_on_test else validation,
            test,
            self.held_out,
            pretrain_mask=encoder.masks()[0, masks[0]] if encoder else None,
            transductive=self.transductive,
            validates_on_test=self.validate_on_test,
        )

    def _with_validation(self, groups: Groups, test: np.ndarray, rng: np.random.Generator) -> GroupSplit:
        drawn = groups.draw(self.validation_share, rng, taken=test)
        return groups.split(test, drawn & bool(self.validation_share and not self.validate_on_test))


def _agreed(*sides: GroupSplit) -> np.ndarray:
    return np.logical_and.reduce([each.masks() for each in sides])


def _by_subject(windows: Windows, unit: Unit) -> Groups:
    return Groups(windows, unit, stratify=windows.label_is_fixed_by("subject"))


def _subjects(windows: Windows) -> Groups:
    subjects = _by_subject(windows, "subject")
    subjects.require_three("Record more people." if subjects.stratified else "Try protocol=within_subject.")
    return subjects


def _stimuli(windows: Windows) -> Groups:
    # Ratings never steer a split, so one split and one pretraining serve every target.
    classed = by_stimulus_class(windows)
    stimuli = Groups(classed or windows, "stimulus", stratify=classed is not None)
    stimuli.require_three("Try protocol=subject_kfold.")
    return stimuli


def _each(windows: Windows, unit: Unit) -> Iterator[Windows]:
    code = windows.code(unit)
    return (windows[code == value] for value in np.unique(code))


def _count(windows: Windows, *units: Unit) -> int:
    """The distinct combinations of these units."""
    trials = windows.one_per_trial()
    return np.unique([trials.code(unit) for unit in units], axis=1).shape[1]


class _RandomSplit(_Fixed):
    """One draw of the test set or, with `n_folds`, a rotation that tests everything once."""

    n_folds: FoldCount | None = None
    test_share: SideShare = 0.15

    def _drawn(self, windows: Windows, groups: Groups, rng: np.random.Generator) -> Iterator[MakeSplit]:
        for test in groups.folds(self.n_folds, rng) if self.n_folds else [groups.draw(self.test_share, rng)]:
            yield partial(self._split, windows, self._with_validation(groups, test, rng))


class TrialSplit(_RandomSplit):
    """Whole stimuli are held out; subjects are pooled."""

    held_out = ("stimulus", "trial")

    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]:
        return self._drawn(windows, _stimuli(windows), rng)


class ClipSplit(_RandomSplit):
    """Leaky: moments of a stimulus are held out, while the rest of their trials is trained on."""

    held_out = ("clip",)

    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]:
        return self._drawn(windows, Groups(windows, "clip", stratify=False), rng)


class WindowSplit(_RandomSplit):
    """Leaky: single windows are held out, from all subjects pooled or from each subject apart."""

    held_out = ("window",)
    per_subject: bool = False

    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]:
        for part in _each(windows, "subject") if self.per_subject else [windows]:
            yield from self._drawn(part, Groups(part, "window", stratify=False), rng)


class _SubjectFolds(_Fixed):
    """Subjects are held out with all their sessions. In natural order, subject i is tested in fold i mod k."""

    n_folds: FoldCount | None = None  # None: one fold per subject
    pretrain_folds: FoldCount | None = None

    def _sharing(self, subjects: Groups) -> list[np.ndarray]:
        """(folds, subjects) test masks, for each set of folds that share their validation set and encoder."""
        tests = np.array(subjects.folds(self.n_folds or len(subjects), rng=None))
        if (self.pretrain_folds or 0) > len(tests):
            raise UserError(f"protocol.pretrain_folds={self.pretrain_folds} exceeds the {len(tests)} folds. Lower it.")
        return np.array_split(tests, self.pretrain_folds or len(tests))


class SubjectKfold(_SubjectFolds):
    held_out = ("subject",)
    n_folds: FoldCount | None = DEFAULT_FOLDS

    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]:
        subjects = _subjects(windows)
        for tests in self._sharing(subjects):
            encoder = self._with_validation(subjects, np.logical_or.reduce(tests), rng)
            for test in tests:
                yield partial(self._split, windows, subjects.split(test, encoder.validation), encoder=encoder)


class Loso(SubjectKfold):
    """Leave one subject out."""

    n_folds: None = None


class CrossDataset(SubjectKfold):
    """Pretrain on the experiment's `source` dataset, then fine-tune and test across subjects."""

    pretrain_folds: None = None


class Unseen(_SubjectFolds):
    """Subjects and stimuli are both held out. Each subject is tested on one share of the stimuli, or on all in turn."""

    held_out = ("subject", "stimulus")
    stimulus_folds: Annotated[int, Field(ge=3)] = DEFAULT_FOLDS  # fewer if a class has fewer stimuli
    every_trial: bool = False

    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]:
        subjects, stimuli = _subjects(windows), _stimuli(windows)
        shares = stimuli.folds(min(self.stimulus_folds, stimuli.smallest_stratum), rng)
        for turn in range(len(shares) if self.every_trial else 1):
            for number, tests in enumerate(self._sharing(subjects)):
                by_stimulus = self._with_validation(stimuli, shares[(number + turn) % len(shares)], rng)
                encoder = self._with_validation(subjects, np.logical_or.reduce(tests), rng)
                for test in tests:
                    by_subject = subjects.split(test, encoder.validation)
                    if _agreed(by_subject, by_stimulus)[-1].any():  # these subjects may lack these stimuli
                        yield partial(self._split, windows, by_subject, by_stimulus, encoder=encoder)


class WithinSubject(_Fixed):
    """One model per subject and session; whole trials are held out."""

    held_out = ("block",)
    n_folds: FoldCount | None = None  # None: the dataset's standard split, or else 5 folds
    pool_sessions: bool = False

    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]:
        standard = windows.store.trials["standard_test"]
        use_standard = self.n_folds is None and standard.iloc[windows.trial].notna().all()
        stratify, remedy = stimulus_sets_label(windows), self._remedy(windows)
        for part in _each(windows, "subject" if self.pool_sessions else "session"):
            blocks = Groups(part, "block", stratify=stratify)
            blocks.require_three(remedy)
            if use_standard:
                tests = [standard.iloc[part.trial[blocks.first_window]].to_numpy(bool)]
            else:
                tests = blocks.folds(self.n_folds or min(DEFAULT_FOLDS, len(blocks)), rng)
            for test in filter(np.any, tests):
                yield partial(self._split, part, self._with_validation(blocks, test, rng))

    def _remedy(self, windows: Windows) -> str:
        n_subjects, n_sessions = (len(np.unique(windows.store.codes[unit])) for unit in ("subject", "session"))
        if n_sessions > n_subjects and not self.pool_sessions:
            return "Try protocol.pool_sessions=true."
        return "Try protocol=subject_kfold." if n_subjects >= 3 else "Record more trials, or at least 3 people."


class CrossSession(_Fixed):
    """Each session is held out in turn; subjects are pooled. Validation takes whole sessions too."""

    held_out = ("session",)

    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]:
        sessions = _by_subject(windows, "session")
        subject, session = (windows.code(unit)[sessions.first_window] for unit in ("subject", "session_name"))
        came_back = np.bincount(subject)[subject] > 1  # anyone else would be an unseen subject, not a session
        if not came_back.any():
            raise UserError("cross_session needs subjects with several sessions; here each has one. Try protocol=loso.")
        for held in np.unique(session[came_back]):
            yield partial(self._split, windows, self._with_validation(sessions, came_back & (session == held), rng))


class TrainAll(_Fixed):
    """A final model that learns from everyone. On request some subjects validate (with only one, some trials)."""

    held_out = ("block",)
    validation_share: Annotated[float, Field(ge=0, le=0.4)] = 0

    def _folds(self, windows: Windows, rng: np.random.Generator) -> Iterator[MakeSplit]:
        groups = _by_subject(windows, "subject")
        if groups.smallest_stratum == 1:
            groups = Groups(windows, "block", stratify=True)
        sides = self._with_validation(groups, np.zeros(len(groups), bool), rng)
        yield lambda: replace(self._split(windows, sides), held_out=(groups.unit,))  # inner folds hold out the same


class Auto(Protocol):
    """The strictest protocol that the design allows: it holds out subjects and stimuli, else subjects, else trials."""

    held_out = ()
    n_folds: FoldCount | None = None  # None: 5, or as many as the data allow
    pretrain_folds: FoldCount | None = None
    every_trial: bool = False

    def splits(self, windows: Windows) -> Splits:
        if k := self.calibration_trials:  # which has no say in the choice
            chosen = self.model_copy(update={"calibration_trials": 0}).splits(windows).protocol
            return chosen.model_copy(update={"calibration_trials": k}).splits(windows)
        n_subjects = _count(windows, "subject")
        if n_subjects < 3 and not windows.label_is_fixed_by("subject"):
            if _count(windows, "subject", "stimulus") < _count(windows, "block"):  # someone saw a stimulus twice
                try:
                    n_folds = min(DEFAULT_FOLDS, len(_stimuli(windows)))
                except UserError:
                    pass  # too few stimuli to hold any out
                else:
                    return self._as(TrialSplit, n_folds=self.n_folds or n_folds).splits(windows)
            return self._as(WithinSubject, pool_sessions=True).splits(windows)
        n_folds = self.n_folds or max(2, min(DEFAULT_FOLDS, n_subjects))
        # Stimuli that no two people share are held out with their subject.
        if _count(windows, "stimulus") < _count(windows, "subject", "stimulus"):
            with suppress(UserError):
                return self._as(Unseen, n_folds=n_folds).splits(windows)
        return self._as(SubjectKfold, n_folds=n_folds).splits(windows)

    def _as(self, protocol: type[Protocol], **settings: Any) -> Protocol:
        return protocol(**{key: value for key, value in self if key in protocol.model_fields} | settings)
