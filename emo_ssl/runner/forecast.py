"""What a fold will need before any of it trains: each stage's steps, arithmetic and memory."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from emo_ssl.data.loader import Loader, Placement
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.fingerprint import digest
from emo_ssl.inference.network import task_after
from emo_ssl.methods.base import Stage, Training
from emo_ssl.methods.linear import MOST_VALUES, LinearClassifier
from emo_ssl.methods.modules import StageModule, Transform
from emo_ssl.runner.plan import Plan
from emo_ssl.runner.run_data import Fold
from emo_ssl.training.precision import choose_precision
from emo_ssl.training.recomputing import recomputing
from emo_ssl.training.tracing import StepCost, recomputes_exactly, trace, unnoticed

TRACED_SIZES = 2, 4  # of a batch's longest axis
FEATURE_COPIES = 3  # that fitting a model to them holds at once


@dataclass(frozen=True)
class StageForecast:
    """A stage that trains."""

    stage: Training
    position: int  # among the plan's stages
    steps: int  # on each device, unless it stops early
    n_windows: int  # in its largest batch
    precision: str
    recomputes: bool
    cost: StepCost | None  # None if its module cannot take a step outside a Trainer, or cannot recompute

    @property
    def flops(self) -> float:
        """Of one step; 0 if unknown."""
        return self.cost.flops(self.n_windows) if self.cost else 0

    @property
    def peak_bytes(self) -> int:
        """Weights, gradients, optimiser, activations and batch on each device; 0 if unknown."""
        return self.cost.peak_bytes(self.n_windows) if self.cost else 0


@dataclass(frozen=True)
class Forecast:
    device: torch.device
    stages: list[StageForecast]
    data_bytes: int  # that a CUDA card holds under data_on_device, if it has room
    host_bytes: int  # of features; signals stay on disk

    @property
    def peak_bytes(self) -> int:
        """On the device, beyond what an idle process takes there."""
        data = self.data_bytes if self.device.type == "cuda" else self.host_bytes
        return data + max((stage.peak_bytes for stage in self.stages), default=0)


@dataclass(frozen=True)
class _Traced:
    cost: StepCost | None
    n_features: int  # for each window, that it holds for the whole fold
    precision: str = "float32"


_traces: dict[tuple[str, bool], list[_Traced]] = {}


def forecast(plan: Plan, device: torch.device, fold: Fold | None = None, *, recomputes: bool = False) -> Forecast:
    """By default for the plan's first fold. Finished stages are included."""
    fold, experiment = fold or plan.folds[0], plan.experiment
    if (key := (design(plan, device), recomputes)) not in _traces:
        with unnoticed(device):
            _traces[key] = [_trace(plan, fold, device, recomputes, *each) for each in untrained(plan)]
    stages, split, n_values = [], fold.split, [0]
    n_windows = len(split.train) + len(split.validation) + len(split.test)
    for position, (stage, traced) in enumerate(zip(plan.stages, _traces[key], strict=True)):
        n_values.append(n_windows * traced.n_features)
        if isinstance(stage, Training):
            n_values[-1] = min(n_values[-1], MOST_VALUES)
        if isinstance(stage, Training) and stage.settings.epochs:
            train, validation = plan.loaders(stage, split, fold.seed)
            steps = stage.settings.epochs_to_train(validates=validation is not None) * _steps(plan, stage, train)
            largest = max(index.size for index in train.steps)
            stages.append(StageForecast(stage, position, steps, largest, traced.precision, recomputes, traced.cost))
    stores = {*plan.data.store.parts, *(plan.data.source.train.store.parts if plan.data.source else ())}
    n_rows = sum(len(store.rows) * len(store.electrodes) for store in stores)
    data_bytes = 4 * (n_rows + max(n_values)) if device.type == "cuda" and experiment.data_on_device else 0
    return Forecast(device, stages, data_bytes, 4 * FEATURE_COPIES * max(n_values))


def design(plan: Plan, device: torch.device) -> str:
    """Equal for plans whose steps cost the same, so that a process measures once for all folds and learning rates."""
    described = []
    for stage in plan.stages:
        own = (
            {"settings": stage.settings.model_dump(exclude={"lr", "weight_decay"})}
            if isinstance(stage, Training)
            else {}
        )
        described.append((vars(stage) | own | {"module": stage.module.__qualname__}, asdict(plan.task(stage))))
    size = len(plan.data.dataset.windows), plan.experiment.label_fraction  # few steps may mean another precision
    return digest(described, plan.code, size, plan.experiment.precision, str(device))


def untrained(plan: Plan) -> Iterator[tuple[Stage, Any, Task]]:
    """Each stage with a module to be thrown away, and the task that it gets."""
    module, learned = None, None
    for stage in plan.stages:
        task = learned or plan.task(stage)
        module = stage.build(task, module)
        yield stage, module, task
        module.cpu()
        learned = task_after(module, task) if isinstance(module, Transform) else learned


def stand_ins(windows: Windows, task: Task) -> Windows:
    """The windows as a stage with this task gets them. Noise stands in for features, and takes no memory."""
    if task.kind != "learned":
        return windows
    noise = np.random.default_rng(0).standard_normal(len(windows) + task.shape[0], np.float32)
    return replace(windows, features=sliding_window_view(noise, task.shape[0])[: len(windows)])


def stand_in_loader(real: Loader, module: StageModule, device: torch.device | None = None) -> Loader:
    """Given a device, its batches are as a step there gets them."""
    windows, target = stand_ins(real.windows, module.task), real.target and stand_ins(real.target, module.task)
    return Loader(windows, real.sampler, target, Placement(device, derive=module.derivation()) if device else None)


def resized(train: Loader, size: int) -> np.ndarray:
    """The largest batch's windows, with its longest axis at this size. The other axes hold groups or pairs."""
    index = max(train.steps, key=np.size)
    return index.take(np.arange(size), axis=int(np.argmax(index.shape)), mode="wrap")


def _trace(
    plan: Plan, fold: Fold, device: torch.device, recomputes: bool, stage: Stage, module: Any, task: Task
) -> _Traced:
    if not isinstance(stage, Training):
        return _Traced(None, module.n_features)
    cost, precision = None, "float32"
    if stage.settings.epochs:
        train, _ = plan.loaders(stage, fold.split, fold.seed)
        precision = choose_precision(plan.experiment.precision, module, stand_in_loader(train, module), device)
        with suppress(Exception):  # a user's module may need its Trainer; a real fault will show in training
            batches = list(stand_in_loader(train, module, device).batches([resized(train, n) for n in TRACED_SIZES]))
            module.to(device).train()
            if not recomputes or recomputes_exactly(module, batches[-1]):
                with recomputing(module) if recomputes else nullcontext():
                    cost = trace(module, batches, precision)
    return _Traced(cost, module.linear.in_features if isinstance(module, LinearClassifier) else 0, precision)


def _steps(plan: Plan, stage: Training, train: Loader) -> int:
    """In an epoch, on each device."""
    n_steps = len(train) // plan.experiment.n_ranks(stage)
    limit = plan.experiment.trainer.get("limit_train_batches", 1.0)
    return min(n_steps, limit) if isinstance(limit, int) else max(1, int(n_steps * limit))
