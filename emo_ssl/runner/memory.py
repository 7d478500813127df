"""Fitting a fold's stages into the memory that is free, or refusing before any of them trains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from emo_ssl.console import say
from emo_ssl.data.loader import RESIDENT_SHARE, drop_resident_data
from emo_ssl.errors import UserError
from emo_ssl.methods.base import Stage, Training
from emo_ssl.runner import free_memory
from emo_ssl.runner.devices import release_gpu_memory
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.forecast import StageForecast, forecast
from emo_ssl.runner.free_memory import gibibytes
from emo_ssl.runner.plan import Plan
from emo_ssl.runner.run_data import Fold
from emo_ssl.training.callbacks import Row
from emo_ssl.training.compiling import Workload
from emo_ssl.training.fold import OutOfMemory, TrainedFold
from emo_ssl.training.stage import is_finished

# A forecast counts tensors, without the allocator's gaps and the libraries' workspaces. Recomputing in vain only costs
# time, so it starts early. Refusing in vain costs the run, so it starts late.
HEADROOM, CLEARLY_PAST = 1.25, 1.1
FOLDS_DIFFER = 8  # at most by about this factor in their largest batch, since each divides its windows evenly


@dataclass(frozen=True)
class StageFit:
    """How a stage will train in the memory that there is."""

    forecast: StageForecast  # with recomputing, if it needs that
    refusal: str | None


@dataclass(frozen=True)
class Fit:
    stages: list[StageFit]  # those that are unfinished
    data_on_device: bool


def fit_into(free: int, plan: Plan, fold: Fold, device: torch.device) -> Fit:
    """Each unfinished stage as it is, or else recomputing, or else refused. The data get the room that is left."""
    experiment, plain, keys, stages = plan.experiment, forecast(plan, device, fold), plan.keys(fold), []
    on_card = device.type == "cuda"
    for stage in plain.stages:
        if is_finished(plan.stage_folder(stage.stage, keys[stage.position])):
            continue
        room = free if on_card else free // experiment.n_ranks(stage.stage)
        if experiment.recompute is True or HEADROOM * stage.peak_bytes > room:
            stage = _recomputing(plan, fold, device, stage.position) or stage
        is_too_large = stage.peak_bytes > CLEARLY_PAST * room
        stages.append(StageFit(stage, _refusal(experiment, stage, room, device) if is_too_large else None))
    needed = HEADROOM * max((stage.forecast.peak_bytes for stage in stages), default=0)
    is_crowded = on_card and needed + min(plain.data_bytes, RESIDENT_SHARE * free) > free
    return Fit(stages, experiment.data_on_device and not is_crowded)


def require_memory(plan: Plan, folds: Sequence[Fold], device: torch.device) -> Fit:
    """Returns how the first fold fits. The others are skipped if it leaves so much room that they must fit too."""
    release_gpu_memory()
    free = free_memory.free_bytes(device)
    fits = [fit_into(free, plan, folds[0], device)]
    if len(folds) > 1 and FOLDS_DIFFER * forecast(plan, device, folds[0]).peak_bytes > free:
        fits += [fit_into(free, plan, fold, device) for fold in folds[1:]]
    for stage in (stage for fit in fits for stage in fit.stages if stage.refusal):
        raise UserError(stage.refusal) from OutOfMemory(stage.forecast.stage)
    return fits[0]


def train_within_memory(
    plan: Plan, fold: Fold, device: torch.device, report: Callable[[str, Row], None] = lambda *_: None
) -> TrainedFold:
    """If the forecast proves too low, the stage tries again with every saving, from its last checkpoint."""
    fit, reported = require_memory(plan, [fold], device), set()
    recomputed = {stage.forecast.position for stage in fit.stages if stage.forecast.recomputes}
    data_on_device = fit.data_on_device
    workloads = workloads_of(plan, fit) if device.type == "cuda" else None  # only there does compile=auto ask

    def report_once(stage: str, row: Row) -> None:
        if (stage, row["epoch"]) not in reported:
            reported.add((stage, row["epoch"]))
            report(stage, row)

    while True:
        if not data_on_device:
            drop_resident_data()
        try:
            return plan.train(
                fold, device, report_once, recomputed=recomputed, data_on_device=data_on_device, workloads=workloads
            )
        except OutOfMemory as error:
            position = next(place for place, stage in enumerate(plan.stages) if stage is error.stage)
        release_gpu_memory()  # only here, where no traceback holds the failed step's tensors
        stage = plan.stages[position]
        ran_out = f"Stage {stage.name} ran out of {device.type.upper()} memory."
        if position not in recomputed and _recomputing(plan, fold, device, position):
            recomputed.add(position)
        elif not (data_on_device and device.type == "cuda"):
            setting = _batch_setting(plan.experiment, stage)
            remedy = _remedy(plan.experiment, device, setting and f"lower {setting[0]} (now {setting[1]})")
            raise UserError(f"{ran_out} {remedy}") from OutOfMemory(stage)
        data_on_device = False
        say(f"{ran_out} It tries again with less, and with the same result.", style="yellow")


def workloads_of(plan: Plan, fit: Fit) -> dict[int, Workload]:
    stages = (stage.forecast for stage in fit.stages)
    return {each.position: Workload(each.steps * plan.repeats(each.position), each.peak_bytes) for each in stages}


def _recomputing(plan: Plan, fold: Fold, device: torch.device, position: int) -> StageForecast | None:
    """None if that is not allowed, would change the stage's weights, or saves nothing."""
    if plan.experiment.recompute is False:
        return None
    pairs = zip(forecast(plan, device, fold).stages, forecast(plan, device, fold, recomputes=True).stages, strict=True)
    return next(
        (own for plain, own in pairs if own.position == position and 0 < own.peak_bytes < plain.peak_bytes), None
    )


def _refusal(experiment: Experiment, stage: StageForecast, room: int, device: torch.device) -> str:
    change = None
    if stage.cost and (setting := _batch_setting(experiment, stage.stage)):
        key, now = setting
        windows_each = -(-stage.n_windows // now)
        smaller = [2**power for power in range(1, now.bit_length())]
        if fitting := [size for size in smaller if HEADROOM * stage.cost.peak_bytes(size * windows_each) <= room]:
            change = f"set {key}={fitting[-1]} (now {now})"
    even = ", even if it recomputes its activations" * stage.recomputes
    each = " for each process" * (device.type == "cpu" and experiment.n_ranks(stage.stage) > 1)
    return (
        f"Stage {stage.stage.name} needs {gibibytes(stage.peak_bytes)} of {device.type.upper()} memory{even}, and "
        f"{gibibytes(room)} are free{each}. {_remedy(experiment, device, change)}"
    )


def _remedy(experiment: Experiment, device: torch.device, smaller_batch: str | None) -> str:
    chose_workers = experiment.launcher.name() == "local" or getattr(experiment.launcher, "workers", None)
    remedies = {
        "set recompute=auto": experiment.recompute is False,
        smaller_batch or "": smaller_batch,
        "lower launcher.workers": chose_workers,
        "raise launcher.memory_gb": experiment.launcher.name() == "slurm" and device.type == "cpu",
        "use a machine with more": True,
    }
    text = ", or ".join(filter(remedies.get, remedies))
    return f"{text[0].upper()}{text[1:]}."


def _batch_setting(experiment: Experiment, stage: Stage) -> tuple[str, int] | None:
    """The key that sizes the stage's batches, and its value: the first of its sampler's that the method exposes."""
    if not isinstance(stage, Training):
        return None
    groups = [group for group, settings in experiment.method if settings is stage.settings]
    names = [name for name, _ in stage.sampler if isinstance(getattr(stage.settings, name, None), int)]
    return (f"method.{groups[0]}.{names[0]}", getattr(stage.settings, names[0])) if groups and names else None
