"""A method's stages on a run's data: checked before anything trains, and keyed by all that decides their weights."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import TypeGuard
from weakref import WeakKeyDictionary

import torch

from emo_ssl.data.loader import Loader
from emo_ssl.data.split import Split
from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.fingerprint import digest
from emo_ssl.inference.calibration import require_calibratable
from emo_ssl.inference.network import Network
from emo_ssl.methods.base import Stage, Training
from emo_ssl.methods.modules import Transform
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.run_data import Fold, RunData
from emo_ssl.training.callbacks import Row
from emo_ssl.training.compiling import Workload
from emo_ssl.training.fold import TrainedFold, train_fold
from emo_ssl.training.stage import stage_code
from emo_ssl.training.transfer import require_fit, require_strangers, require_unseen, stages_from

MOST_FEATURE_GB = 4  # of one fold; training copies them up to twice


class Plan:
    def __init__(self, experiment: Experiment, data: RunData | None = None) -> None:
        self.experiment, method = experiment, experiment.method
        self.stages = method.encoder_stages() if experiment.encoder_only else method.stages_with(experiment.alignment)
        self.stages = [stage.without_epochs() if _is_skipped(stage) else stage for stage in self.stages]
        self.data = data = data or RunData(experiment)
        self.folds = data.folds
        if data.saved:
            self.stages = stages_from(data.saved, experiment.method, self.stages)
        self.code = [stage_code(stage) for stage in self.stages]
        self._keys: WeakKeyDictionary[Fold, list[str]] = WeakKeyDictionary()  # a search's inner folds come and go
        _require_pretraining(experiment, self.stages)
        if experiment.calibrates or experiment.align_on:
            require_calibratable(self.stages)
        self._n_features = _rehearse(self.stages, data)
        if data.saved:
            task, window_s = data.dataset.task, experiment.preprocessing.window_s
            require_fit(data.saved, method, self.stages[0].build(task), task, window_s)
            require_unseen(data.saved, data.inherited, (fold.full_split for fold in self.folds))
        require_strangers(data.people_before, (fold.full_split for fold in self.folds))

    @cached_property
    def uncalibrated(self) -> "Plan":
        """The same run without a person's statistics."""
        method = self.experiment.method.unadapted()
        return Plan(self.experiment.model_copy(update={"alignment": "none", "align_on": None, "method": method}))

    def task(self, stage: Stage) -> Task:
        source = self.data.source
        return source.task if source and isinstance(stage, Training) and stage.pretraining else self.data.dataset.task

    def loaders(self, stage: Training, split: Split, seed: int) -> tuple[Loader, Loader | None]:
        try:
            loaders = stage.loaders(split, seed, self.data.source[1:] if self.data.source else None)
            if 0 < (n_steps := len(loaders[0])) < self.experiment.n_ranks(stage):
                raise UserError(f"each device needs a batch, and an epoch has {n_steps}. Lower devices.")
            return loaders
        except UserError as error:
            raise UserError(f"{self.experiment.method.name()} cannot {stage.name} here: {error}") from error

    def keys(self, fold: Fold) -> list[str]:
        """One per stage: a digest of all that determines its weights. Raises if a stage cannot run."""
        if fold not in self._keys:
            self._keys[fold] = self._work_out_keys(fold)
        return self._keys[fold]

    def _work_out_keys(self, fold: Fold) -> list[str]:
        split, keys = fold.split, [self.data.saved.checksum if self.data.saved else ""]
        _require_room(split, self._n_features, self.experiment)
        for stage, code in zip(self.stages, self.code, strict=True):
            task = self.task(stage)
            if isinstance(stage, Training):
                train, validation = self.loaders(stage, split, fold.seed)
                seen = [train.windows, validation and validation.windows, train.target]
                task = stage.narrow(task)
            else:
                seen, task = [split.train.without_labels()], replace(task, classes=())
                seen += [split.reference] if stage.adapts and split.reference else []
            described = vars(stage) | {"module": stage.module.__qualname__}
            data = [windows.digest() if windows else None for windows in seen]
            arithmetic = self.experiment.key_for(stage)
            keys.append(digest(keys[-1], described, asdict(task), data, fold.seed, arithmetic, code))
        return keys[1:]

    def stage_folder(self, stage: Stage, key: str) -> Path:
        return self.experiment.cache_dir / "stages" / f"{stage.name}-{key}"

    def repeats(self, position: int) -> int:
        """About how often one process trains the stage at this position. Folds may share a pretraining."""
        launcher, n_fits = self.experiment.launcher, len(self.folds)
        with suppress(UserError):  # a search's trial need not suit the other folds
            n_fits = len({self.keys(fold)[position] for fold in self.folds})
        return ceil(n_fits / (getattr(launcher, "workers", None) or 1)) if launcher.trains_here else 1

    def train(
        self,
        fold: Fold,
        device: torch.device,
        report: Callable[[str, Row], None] = lambda *_: None,
        *,
        recomputed: Collection[int] = (),
        data_on_device: bool = True,
        workloads: Mapping[int, Workload] | None = None,
    ) -> TrainedFold:
        """`memory.train_within_memory` chooses the last three."""
        folders, data = list(map(self.stage_folder, self.stages, self.keys(fold))), self.data
        settings = self.experiment.model_copy(update={"data_on_device": data_on_device})
        inputs = self.stages, fold.split, data.dataset.task, folders, settings
        return train_fold(
            *inputs,
            seed=fold.seed,
            device=device,
            source=data.source,
            saved=data.saved,
            recomputed=recomputed,
            workloads=workloads,
            report=report,
        )


def _is_skipped(stage: Stage) -> TypeGuard[Training]:
    return isinstance(stage, Training) and stage.pretraining and not stage.settings.epochs


def _require_pretraining(experiment: Experiment, stages: list[Stage]) -> None:
    """Refuse settings that would do nothing without one."""
    pretrains = any(isinstance(stage, Training) and stage.pretraining for stage in stages)
    if (experiment.pretrains_on or experiment.protocol.transductive) and not pretrains:
        raise UserError(
            f"This protocol changes what pretraining sees, but {experiment.method.name()} does not pretrain here."
        )
    if experiment.devices > 1 and all(experiment.n_ranks(stage) == 1 for stage in stages):
        raise UserError(
            f"devices={experiment.devices} shares a pretraining, and this run has none. "
            "Leave it out, and folds train side by side."
        )


def _rehearse(stages: list[Stage], data: RunData) -> int:
    """One window through untrained modules, so that settings which do not fit the data fail before any training.

    Returns the most features that a transform makes of it.
    """
    network = Network.untrained(stages, data.dataset.task)
    network.probabilities(network.inputs((data.dataset.windows or data.dataset.unlabelled)[:1]))
    if isinstance(first := stages[0], Training) and first.backbone:
        first.backbone.require_whole_state(first.narrow(data.dataset.task))
    return max((module.n_features for module in network.modules() if isinstance(module, Transform)), default=0)


def _require_room(split: Split, n_features: int, experiment: Experiment) -> None:
    """Signals stay on disk, but what a transform makes of them is held in memory."""
    n_windows = len(split.train) + len(split.validation) + len(split.test)
    if (gigabytes := n_windows * n_features * 4 / 1e9) > MOST_FEATURE_GB:
        instead = ", or use alignment=zscore, which holds none" * (experiment.alignment == "embedding")
        raise UserError(
            f"A fold's {n_windows:,} windows have {n_features:,} features each, which would take {gigabytes:.3g} GB of "
            f"memory; the limit is {MOST_FEATURE_GB:g} GB. Make fewer windows with a longer preprocessing.stride_s or "
            f"window_s, or with preprocessing.crop{instead}."
        )
