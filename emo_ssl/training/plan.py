"""What a run will do, worked out and checked before anything trains."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.dealing import Deck
from emo_ssl.data.labels import apply_control, limit_labels
from emo_ssl.data.loader import Loader, TrainingLoader
from emo_ssl.data.split import LeakError, Split
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.experiment import Experiment
from emo_ssl.fingerprint import code_digest, digest
from emo_ssl.methods.base import Stage, Training
from emo_ssl.settings import class_path

# Besides a stage's own code, this module and all that it imports decide its weights.
_TRAINING_CODE = "emo_ssl.training.fold"


@dataclass(frozen=True)
class Source:
    """The dataset that cross_dataset pretrains on, seen through the tested dataset's cap."""

    task: Task
    train: Windows
    validation: Windows


@dataclass(frozen=True)
class Fold:
    """One model to train and test."""

    seed: int
    index: int
    full_split: Split  # before any labels are withheld

    @property
    def name(self) -> str:
        return f"seed{self.seed}_fold{self.index}"


class Plan:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.stages = experiment.method.stages()
        dataset = Dataset.of(
            experiment.data, open_store(experiment.data, experiment.preprocessing, experiment.cache_dir)
        )
        self.dataset = replace(
            dataset, windows=apply_control(dataset.windows, experiment.control, experiment.protocol.seed)
        )
        self.store = dataset.windows.store
        self.source = self._open_source()
        splits = experiment.protocol.splits(self.dataset.windows)
        self.n_folds = len(splits)
        chosen = experiment.folds or range(self.n_folds)
        if max(chosen) >= self.n_folds:
            raise UserError(f"There is no fold {max(chosen)}: this protocol has folds 0 to {self.n_folds - 1}.")
        self.folds = [Fold(seed, index, splits[index]) for seed in experiment.seeds for index in chosen]

    @property
    def pretrains(self) -> bool:
        return any(isinstance(stage, Training) and stage.pretraining for stage in self.stages)

    def split(self, fold: Fold) -> Split:
        return limit_labels(fold.full_split, self.experiment.label_fraction, self.experiment.label_unit, fold.seed)

    def task(self, stage: Stage, task: Task) -> Task:
        return self.source.task if self.source and isinstance(stage, Training) and stage.pretraining else task

    def loaders(self, stage: Training, split: Split, seed: int) -> tuple[TrainingLoader, Loader | None]:
        """A stage's training and validation batches, once the guard has passed them."""
        train, validation = split.train, split.validation
        if stage.pretraining:
            train, validation = (
                (self.source.train, self.source.validation)
                if self.source
                else (split.pretraining_windows(), validation)
            )
        train, validation = (self._as_stage_takes_them(stage, side) for side in (train, validation))
        try:
            split.guard(train, validation, pretraining=stage.pretraining)
        except LeakError as error:
            if not self.source:
                raise
            raise UserError(f"{error} Choose a source dataset that differs from the tested one.") from error
        target = split.test.without_labels() if stage.adapts else None
        try:
            return (
                TrainingLoader(train, stage.sampler, seed, stage.settings.max_steps, target),
                Loader(validation, stage.validation_sampler) if stage.validates else None,
            )
        except UserError as error:
            raise UserError(f"{self.experiment.method.name()} cannot {stage.name} here: {error}") from error

    def keys(self, fold: Fold) -> list[str]:
        """One per stage: a digest of all that determines its weights. Raises if a stage cannot run."""
        split, keys = self.split(fold), [""]
        for stage in self.stages:
            task = self.task(stage, self.dataset.task)
            code = [stage.module.__module__, _TRAINING_CODE]
            if isinstance(stage, Training):
                train, validation = self.loaders(stage, split, fold.seed)
                seen = [train.windows, validation and validation.windows, train.target]
                code += [type(sampler).__module__ for sampler in (stage.sampler, stage.validation_sampler) if sampler]
                task = stage.narrow(task)
            else:
                seen, task = [split.train.without_labels()], replace(task, classes=())
            described = vars(stage) | {"module": class_path(stage.module)}
            data = [windows.digest() if windows else None for windows in seen]
            keys.append(
                digest(
                    keys[-1],
                    described,
                    asdict(task),
                    data,
                    fold.seed,
                    self.experiment.precision,
                    code_digest(*code),
                )
            )
        return keys[1:]

    def stage_folder(self, stage: Stage, key: str) -> Path:
        return self.experiment.cache_dir / "stages" / f"{stage.name}-{key}"

    def _as_stage_takes_them(self, stage: Training, windows: Windows) -> Windows:
        if stage.window_and_stride_s:
            windows = windows.recut(*stage.window_and_stride_s)
            if not len(windows):
                raise UserError(
                    f"{self.experiment.method.name()} needs {stage.window_and_stride_s[0]:g} s in one piece to "
                    f"{stage.name}, and these trials or this protocol leave none. Shorten that window."
                )
        if stage.labels == "available":
            return windows
        return windows.without_labels() if stage.labels == "none" else windows.labelled()

    def _open_source(self) -> Source | None:
        experiment = self.experiment
        if (experiment.source or experiment.protocol.transductive) and not self.pretrains:
            raise UserError(
                f"This protocol changes what pretraining sees, but {experiment.method.name()} does not pretrain here."
            )
        if experiment.source is None:
            return None
        if experiment.protocol.transductive:
            raise UserError("cross_dataset pretrains on the source alone. Set protocol.transductive=false.")
        # The tested dataset's settled rate and bands, so that one encoder fits both.
        store = open_store(experiment.source, self.store.preprocessing, experiment.cache_dir)
        dataset = Dataset.of(experiment.source, store.as_cap(self.store.electrodes))
        subjects = Deck(dataset.windows, "subject", stratify=False)
        validating = subjects.draw(
            experiment.protocol.validation_share, np.random.default_rng(experiment.protocol.seed)
        )
        mask = validating[subjects.of_window]
        return Source(dataset.task, dataset.windows[~mask], dataset.windows[mask])
