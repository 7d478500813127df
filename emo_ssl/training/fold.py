"""One fold: its stages in order, then predictions for its test windows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from emo_ssl.data.split import Split
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.inference.network import Network, task_after, transformed
from emo_ssl.methods.base import Training
from emo_ssl.methods.batched import is_out_of_memory
from emo_ssl.runner.devices import memory_advice
from emo_ssl.runner.plan import Fold, Plan
from emo_ssl.training.callbacks import Row, seed_torch
from emo_ssl.training.fitting import fit_stage
from emo_ssl.training.transfer import inherit


@dataclass(frozen=True)
class TrainedFold:
    network: Network
    history: dict[str, list[Row]]  # by stage
    inputs: Split  # the windows as the classifier takes them, in the order in which the transforms saw them


def train_fold(
    plan: Plan,
    fold: Fold,
    keys: Sequence[str],
    device: torch.device,
    report: Callable[[str, Row], None],
) -> TrainedFold:
    experiment, split, task = plan.experiment, plan.split(fold), plan.dataset.task
    modules: list[Any] = []
    history = {}
    for position, (stage, key) in enumerate(zip(plan.stages, keys, strict=True)):
        seed_torch(fold.seed, 0, position)
        previous = modules[-1] if modules else None
        if isinstance(stage, Training):
            module = stage.build(plan.task(stage, task), previous)
            if plan.saved and position == 0:
                inherit(module, plan.saved)
            try:
                history[stage.name] = fit_stage(
                    stage.name,
                    module,
                    plan.loaders(stage, split, fold.seed),
                    plan.stage_folder(stage, key),
                    device=device,
                    precision=experiment.precision,
                    report=partial(report, stage.name),
                    n_ranks=plan.n_ranks(stage),
                    compile=experiment.compile,
                    data_on_device=experiment.data_on_device,
                )
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise UserError(memory_advice(experiment, stage, device)) from error
                raise
            modules.append(module)
        else:
            split.guard(split.train, split.validation)
            order_seed = fold.seed if stage.shuffles_trials else None
            sides = [_in_streams(side, order_seed) for side in (split.train, split.validation, split.test)]
            transform = stage.build(task, previous).to(device).eval()
            transform.fit(sides[0].without_labels())
            train, validation, test = (transformed(side, transform) for side in sides)
            split = replace(split, train=train, validation=validation, test=test)
            modules.append(transform)
        task = task_after(modules[-1], task)
    return TrainedFold(Network(modules).to(device), history, split)


def _in_streams(windows: Windows, seed: int | None) -> Windows:
    """Recording by recording, with its trials as numbered or, given a seed, in an order of its own."""
    trials = windows.store.trials
    rank = trials["number"].to_numpy() if seed is None else np.random.default_rng(seed).permutation(len(trials))
    return windows[np.lexsort((windows.start, rank[windows.trial], windows.code("recording")))]
