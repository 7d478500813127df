"""How long a run will take on this CPU, known within seconds although one full step may take minutes."""

import time
from itertools import takewhile

import torch

from emo_ssl.data.loader import Loader
from emo_ssl.methods.base import Training
from emo_ssl.methods.modules import StageModule
from emo_ssl.runner.plan import Plan
from emo_ssl.training.precision import choose_precision
from emo_ssl.training.stage import is_finished

LONG_ENOUGH_S = 0.5  # for one trial step to be believed


def cpu_seconds(plan: Plan) -> float:
    """For the unfinished stages that run on signals; those after a transform cost little."""
    total, first, module = 0.0, plan.folds[0], None
    for position, stage in enumerate(takewhile(lambda stage: isinstance(stage, Training), plan.stages)):
        assert isinstance(stage, Training)
        module = stage.build(plan.task(stage), module)
        keys = {plan.keys(fold)[position] for fold in plan.folds}
        n_epochs = stage.settings.epochs * sum(not is_finished(plan.stage_folder(stage, key)) for key in keys)
        if n_epochs:
            train, _ = plan.loaders(stage, first.split, first.seed)
            precision = choose_precision(plan.experiment.precision, module, train, torch.device("cpu"))
            pace = _seconds_per_window(module, train, precision)
            total += n_epochs * sum(index.size for index in train.steps) * pace
    return total


def _seconds_per_window(module: StageModule, train: Loader, precision: str) -> float:
    def seconds_for(size: int) -> float:
        started = time.monotonic()
        with torch.autocast("cpu", enabled=precision == "bf16"):
            loss = module.losses(next(train.batches([index[:size]])))["loss"]
        loss.backward()
        return time.monotonic() - started

    index = train.steps[0]
    size = 2 if index.ndim == 1 else len(index)  # groups and pairs cannot be cut
    seconds_for(size)  # warms up
    while (seconds := seconds_for(size)) < LONG_ENOUGH_S and size < len(index):
        size *= 2
    return seconds / index[:size].size
