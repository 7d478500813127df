"""One fold: its stages in order, and a sample of what the trained model makes of its windows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from emo_ssl.data.prefetch import keep_freed_memory
from emo_ssl.data.split import Split
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.inference.calibration import scaled_by_reference
from emo_ssl.inference.model import Model
from emo_ssl.inference.network import Network, task_after, transformed
from emo_ssl.methods.base import Stage, Training
from emo_ssl.methods.batched import is_out_of_memory
from emo_ssl.storage import atomically
from emo_ssl.training.callbacks import Row, seed_torch
from emo_ssl.training.compiling import Workload
from emo_ssl.training.settings import TrainerSettings
from emo_ssl.training.stage import fit_stage
from emo_ssl.training.transfer import inherit

WINDOWS_PER_SIDE = {"train": 1500, "validation": 500, "test": 1000}  # that are kept for inspection


class PretrainingData(NamedTuple):
    """Another dataset to pretrain on, seen through the tested dataset's cap."""

    task: Task
    train: Windows
    validation: Windows


class OutOfMemory(UserError):
    def __init__(self, stage: Stage) -> None:
        super().__init__(f"Stage {stage.name} ran out of memory.")
        self.stage = stage


@dataclass(frozen=True)
class TrainedFold:
    network: Network
    history: dict[str, list[Row]]  # by stage
    used: dict[str, dict[str, Any]]  # by stage: its precision and the like
    inputs: Split  # the windows as the classifier takes them, in the order in which the transforms saw them


def train_fold(
    stages: Sequence[Stage],
    split: Split,
    task: Task,
    folders: Sequence[Path],
    settings: TrainerSettings,
    *,
    seed: int,
    device: torch.device,
    source: PretrainingData | None = None,
    saved: Model | None = None,
    recomputed: Collection[int] = (),  # the positions of the stages that recompute their activations
    workloads: Mapping[int, Workload] | None = None,  # by position
    report: Callable[[str, Row], None] = lambda stage, row: None,
) -> TrainedFold:
    """Each stage keeps its weights in its folder. The first starts from the encoder of `saved`, if that is given."""
    keep_freed_memory()
    modules: list[Any] = []
    history, used = {}, {}
    for position, (stage, folder) in enumerate(zip(stages, folders, strict=True)):
        seed_torch(seed, 0, position)
        previous = modules[-1] if modules else None
        if isinstance(stage, Training):
            module = stage.build(source.task if source and stage.pretraining else task, previous)
            if saved and position == 0:
                inherit(module, saved, task)
            data = stage.datamodule(split, seed, source[1:] if source else None)
            settings = settings.model_copy(update={"recompute": position in recomputed})
            inputs = stage, module, data, folder, settings, device, report, (workloads or {}).get(position)
            try:
                history[stage.name], used[stage.name] = fit_stage(*inputs)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise OutOfMemory(stage) from error
                raise
            modules.append(module)
        else:
            split.guard(split.train, split.validation)
            order_seed = seed if stage.shuffles_trials else None
            named = {
                "train": split.train,
                "validation": split.validation,
                "test": split.test,
                "reference": split.reference,
            }
            sides = {name: _in_streams(side, order_seed) for name, side in named.items() if side is not None}
            transform = stage.build(task, previous).to(device).eval()
            transform.fit(sides["train"].without_labels())
            scale = (
                partial(scaled_by_reference, reference=split.reference) if stage.adapts and split.reference else None
            )
            done: dict[str, Any] = {name: (scale or transformed)(side, transform) for name, side in sides.items()}
            split = replace(split, **done)
            modules.append(transform)
        task = task_after(modules[-1], task)
    return TrainedFold(Network(modules).to(device), history, used, split)


def _in_streams(windows: Windows, seed: int | None) -> Windows:
    """Recording by recording, with its trials as numbered or, given a seed, in an order of its own."""
    trials = windows.store.trials
    rank = trials["number"].to_numpy() if seed is None else np.random.default_rng(seed).permutation(len(trials))
    return windows[np.lexsort((windows.start, rank[windows.trial], windows.code("session")))]


def save_inspection(path: Path, model: Model, inputs: Split, *, embed: bool) -> None:
    """What a report draws from without the data. Unless `embed`, only test windows are explained."""
    rng = np.random.default_rng(0)
    network, classes, parts = model.network, model.card.classes, []
    for side in WINDOWS_PER_SIDE if embed else ["test"]:
        windows = getattr(inputs, side).labelled()
        sample = windows[np.sort(rng.permutation(len(windows))[: WINDOWS_PER_SIDE[side]])]
        if len(sample):
            table = sample.table().assign(side=side, label=np.array(classes)[sample.label])
            text = {name: table[name].to_numpy(str) for name in ("side", "label", "subject", "session", "stimulus")}
            embedding = (
                {"embedding": network.embeddings(sample), **model.card.method.inspect(network, sample)} if embed else {}
            )
            parts.append(text | {"trial": table["trial"].to_numpy()} | embedding | network.explanations(sample))
    if parts:
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        with atomically(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
