"""What a run will do, worked out and checked before anything trains."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from emo_ssl.data.alignment import align
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.groups import Groups
from emo_ssl.data.labels import apply_control, limit_labels
from emo_ssl.data.loader import Loader, TrainingLoader
from emo_ssl.data.signatures import same_files, same_signals
from emo_ssl.data.split import Split
from emo_ssl.data.store import Store
from emo_ssl.data.task import Task
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.fingerprint import digest
from emo_ssl.inference.model import Model
from emo_ssl.inference.network import Network
from emo_ssl.methods.base import Stage, Training
from emo_ssl.readers.base import Reader
from emo_ssl.runner.devices import memory_advice
from emo_ssl.runner.experiment import Experiment
from emo_ssl.training.callbacks import Row
from emo_ssl.training.fold import OutOfMemory, PretrainingData, TrainedFold, train_fold
from emo_ssl.training.stage_code import stage_code
from emo_ssl.training.transfer import inherit, preprocessing_for, require_unseen, seen_by, stages_from


@dataclass(frozen=True)
class Fold:
    """One model to train and test."""

    seed: int
    index: int
    splits: Sequence[Split]

    @property
    def full_split(self) -> Split:
        """Before any labels are withheld."""
        return self.splits[self.index]

    @property
    def name(self) -> str:
        return f"seed{self.seed}_fold{self.index}"


class Plan:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.saved = saved = Model.load(experiment.encoder, "cpu") if experiment.encoder else None
        self.stages = experiment.method.stages_with(experiment.alignment)
        if saved:
            self.stages = stages_from(saved, experiment.method, self.stages)
        preprocessing = preprocessing_for(saved, experiment.preprocessing) if saved else experiment.preprocessing
        self.store = self._open_store(experiment.data, preprocessing)
        cap = saved.card.network_electrodes if saved else self.store.electrodes
        dataset = Dataset.of(experiment.data, self.store.as_cap(cap))
        splits = experiment.protocol.splits(dataset.windows)
        self.protocol = splits.protocol  # a control shares its run's protocol
        windows = apply_control(dataset.windows, experiment.control, experiment.protocol.seed)
        self.dataset = replace(dataset, windows=windows)
        self.inherited = seen_by(saved, windows) if saved else windows[:0]  # what a saved encoder was trained on
        self.source = self._open_source()
        if experiment.control != "none":
            splits = self.protocol.splits(windows)
        self.n_folds = len(splits)
        chosen = experiment.folds or range(self.n_folds)
        if max(chosen) >= self.n_folds:
            raise UserError(f"There is no fold {max(chosen)}: this protocol has folds 0 to {self.n_folds - 1}.")
        self.folds = [Fold(seed, index, splits) for seed in experiment.seeds for index in chosen]
        self._first_key = saved.checksum if saved else ""
        self._code = [stage_code(stage) for stage in self.stages]
        self._keys: dict[str, list[str]] = {}
        if experiment.devices > 1 and all(self.experiment.n_ranks(stage) == 1 for stage in self.stages):
            raise UserError(
                f"devices={experiment.devices} shares a pretraining, and this run has none. "
                "To train folds side by side, use launcher=local."
            )
        self._rehearse()
        if saved:
            require_unseen(saved, self.inherited, (splits[index] for index in chosen))

    @property
    def pretrains(self) -> bool:
        return any(isinstance(stage, Training) and stage.pretraining for stage in self.stages)

    @property
    def seen_before(self) -> list[str]:
        """Signatures of the trials of other datasets that this run's weights owe something to."""
        inherited = self.saved.card.trained_on if self.saved else ()
        return [*inherited, *(self.source.train.store.signatures if self.source else ())]

    def split(self, fold: Fold) -> Split:
        return limit_labels(fold.full_split, self.experiment.label_fraction, self.experiment.label_unit, fold.seed)

    def task(self, stage: Stage, task: Task) -> Task:
        return self.source.task if self.source and isinstance(stage, Training) and stage.pretraining else task

    def loaders(self, stage: Training, split: Split, seed: int) -> tuple[TrainingLoader, Loader | None]:
        try:
            loaders = stage.loaders(split, seed, (self.source.train, self.source.validation) if self.source else None)
            if 0 < (n_steps := len(loaders[0])) < self.experiment.n_ranks(stage):
                raise UserError(f"each device needs a batch, and an epoch has {n_steps}. Lower devices.")
            return loaders
        except UserError as error:
            raise UserError(f"{self.experiment.method.name()} cannot {stage.name} here: {error}") from error

    def keys(self, fold: Fold) -> list[str]:
        """One per stage: a digest of all that determines its weights. Raises if a stage cannot run."""
        if fold.name not in self._keys:
            self._keys[fold.name] = self._work_out_keys(fold)
        return self._keys[fold.name]

    def _work_out_keys(self, fold: Fold) -> list[str]:
        split, keys = self.split(fold), [self._first_key]
        for stage, code in zip(self.stages, self._code, strict=True):
            task = self.task(stage, self.dataset.task)
            if isinstance(stage, Training):
                train, validation = self.loaders(stage, split, fold.seed)
                seen = [train.windows, validation and validation.windows, train.target]
                task = stage.narrow(task)
            else:
                seen, task = [split.train.without_labels()], replace(task, classes=())
            described = vars(stage) | {"module": stage.module.__qualname__}
            data = [windows.digest() if windows else None for windows in seen]
            arithmetic = self.experiment.key_for(stage)
            keys.append(digest(keys[-1], described, asdict(task), data, fold.seed, arithmetic, code))
        return keys[1:]

    def stage_folder(self, stage: Stage, key: str) -> Path:
        return self.experiment.cache_dir / "stages" / f"{stage.name}-{key}"

    def train(self, fold: Fold, device: torch.device, report: Callable[[str, Row], None]) -> TrainedFold:
        folders = list(map(self.stage_folder, self.stages, self.keys(fold)))
        inputs = self.stages, self.split(fold), self.dataset.task, folders, self.experiment
        try:
            return train_fold(
                *inputs, seed=fold.seed, device=device, source=self.source, saved=self.saved, report=report
            )
        except OutOfMemory as error:
            raise UserError(memory_advice(self.experiment, error.stage, device)) from error

    def _rehearse(self) -> None:
        """One window through untrained modules, so that settings which do not fit the data fail before any training."""
        network = Network.untrained(self.stages, self.dataset.task)
        network.probabilities(network.inputs(self.dataset.windows[:1]))
        if self.saved:
            inherit(self.stages[0].build(self.dataset.task), self.saved)

    def _open_store(self, reader: Reader, preprocessing: Preprocessing) -> Store:
        cache_dir = self.experiment.cache_dir
        return align(open_store(reader, preprocessing, cache_dir), self.experiment.alignment, cache_dir)

    def _open_source(self) -> PretrainingData | None:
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
        store = self._open_store(experiment.source, self.store.preprocessing)
        signatures = store.signatures, self.store.signatures
        if shared := min(chain(same_signals(*signatures), same_files(*signatures)), default=None):
            raise UserError(
                f"The source and the tested dataset share recordings: {store.describe_trial(shared[0])} of the source "
                f"and {self.store.describe_trial(shared[1])}. Take them out of one, or choose a source that differs."
            )
        dataset = Dataset.of(experiment.source, store.as_cap(self.store.electrodes))
        subjects = Groups(dataset.windows, "subject", stratify=False)
        validating = subjects.draw(
            experiment.protocol.validation_share, np.random.default_rng(experiment.protocol.seed)
        )
        mask = validating[subjects.of_window]
        return PretrainingData(dataset.task, dataset.windows[~mask], dataset.windows[mask])
