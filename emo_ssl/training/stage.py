"""Training one stage unless the cache already holds it, and the code that enters its key there."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import torch
from safetensors import safe_open
from xxhash import xxh3_64_hexdigest

from emo_ssl.console import say
from emo_ssl.data.datamodules import SplitDataModule
from emo_ssl.fingerprint import PACKAGE, code_digest, is_from_a_library
from emo_ssl.inference.network import serialize
from emo_ssl.methods.backbone import Backbone
from emo_ssl.methods.base import Stage, Training
from emo_ssl.methods.modules import StageModule
from emo_ssl.settings import Settings
from emo_ssl.storage import exclusively, write_file
from emo_ssl.training.callbacks import Position, Row, StageProgress, Tell
from emo_ssl.training.compiling import Compilation, Workload, choose_compilation, train_compiled
from emo_ssl.training.ddp import run_in_ranks
from emo_ssl.training.precision import choose_tf32, train_in_precision
from emo_ssl.training.settings import TrainerSettings
from emo_ssl.training.trainer import Fitted, fit

WEIGHTS, CHECKSUM, CHECKPOINT = "weights.safetensors", "weights.xxh3", "checkpoint.ckpt"
# The loop that all methods share is edited often, and seldom with any effect on weights. So a number stands for it.
# Raise it when a change does alter them; tests/training/test_own_method.py pins results to notice that.
LOOP_VERSION = 1
_LOOP = (
    *("cli", "inference", "readers", "recipes", "reporting", "runner", "settings", "training", "methods.checkpoints"),
    *(f"data.{name}" for name in ("datamodules", "loader", "prefetch", "protocols", "task", "windows")),
)


def stage_code(stage: Stage) -> str:
    """A digest of the stage's module, samplers and settings classes, and of all that they use outside the loop."""
    return f"{LOOP_VERSION}-{code_digest(*_classes_in(vars(stage)), skip=tuple(f'{PACKAGE}.{name}' for name in _LOOP))}"


def _classes_in(value: Any) -> Iterator[type]:
    match value:
        case type():
            yield value
        case Settings():
            yield type(value)
            if isinstance(value, Backbone) and not is_from_a_library(network := value.network_class()):
                yield network
            yield from _classes_in(dict(value))
        case Mapping():
            yield from _classes_in(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from _classes_in(item)


def is_finished(folder: Path) -> bool:
    return (folder / WEIGHTS).exists()


def fit_stage(
    stage: Training,
    module: StageModule,
    data: SplitDataModule,
    folder: Path,
    settings: TrainerSettings,
    device: torch.device,
    report: Callable[[str, Row], None],
    workload: Workload | None = None,
) -> Fitted:
    """Leave `module` with the stage's final weights. Each epoch's row is also reported."""
    display = StageProgress(stage.name)

    def tell(news: Position | Row) -> None:
        if isinstance(news, Position):
            display.reach(news)
        else:
            report(stage.name, news)
            display.end_epoch(news)

    def train(settings: TrainerSettings, compilation: Compilation | None, tell: Tell, rank: int = 0) -> Fitted:
        fitted = fit(stage, module, data, folder / CHECKPOINT, settings, device, tell, compilation, in_tf32=in_tf32)
        if rank == 0:
            _save(module, fitted, folder)
            (folder / CHECKPOINT).unlink(missing_ok=True)
        return fitted

    def train_in(precision: str) -> Fitted:
        chosen = settings.model_copy(update={"precision": precision})
        compilation = choose_compilation(stage, module, chosen, workload or Workload(), device)
        if (n_ranks := settings.n_ranks(stage)) == 1:
            return train_compiled(partial(train, chosen, tell=tell), compilation, stage.name, module, device)
        module.cpu()  # so that no rank unpickles it onto another's GPU
        run_in_ranks(partial(train, chosen, compilation), tell, n_ranks, device, scratch_dir=folder / "ranks")
        return _restore(module, folder)

    with exclusively(folder / "lock", f"running the same {stage.name} stage"):
        _discard_damaged(stage.name, folder)
        if is_finished(folder):
            say(f"  {stage.name}: already trained")
            display.skip(1)
            for row in (fitted := _restore(module, folder)).history:
                report(stage.name, row)
            return fitted
        if not module.fitting.epochs:
            module.calibrate(data.split.train)
            _save(module, fitted := Fitted([], {}), folder)
            return fitted
        try:
            in_tf32 = choose_tf32(settings.precision, module, loader := data.train_dataloader(), device)
            stage_inputs = stage.name, module, loader, folder / CHECKPOINT
            return train_in_precision(train_in, *stage_inputs, settings.precision, device)
        finally:
            display.close(finished=is_finished(folder))


def _save(module: StageModule, fitted: Fitted, folder: Path) -> None:
    content = serialize(module, {name: json.dumps(part) for name, part in fitted._asdict().items()})
    write_file(folder / CHECKSUM, xxh3_64_hexdigest(content).encode())  # first: the weights mark the stage as finished
    write_file(folder / WEIGHTS, content)


def _restore(module: StageModule, folder: Path) -> Fitted:
    with safe_open(folder / WEIGHTS, "pt") as saved:
        module.load_state_dict({name: saved.get_tensor(name) for name in saved.keys()})  # noqa: SIM118
        return Fitted(json.loads(saved.metadata()["history"]), json.loads(saved.metadata().get("used", "{}")))


def _discard_damaged(name: str, folder: Path) -> None:
    for path, is_intact in ((folder / WEIGHTS, _matches_checksum), (folder / CHECKPOINT, _is_whole_zip)):
        if path.exists() and not is_intact(path):
            say(f"  {name}: its cached {path.name} is damaged, so it is trained again", style="yellow")
            path.unlink()


def _matches_checksum(weights: Path) -> bool:
    checksum = weights.with_name(CHECKSUM)
    return checksum.exists() and checksum.read_bytes() == xxh3_64_hexdigest(weights.read_bytes()).encode()


def _is_whole_zip(checkpoint: Path) -> bool:
    """torch.save writes a checksum for each tensor, which torch.load does not check."""
    try:
        with ZipFile(checkpoint) as archive:
            return archive.testzip() is None
    except Exception:  # zipfile raises many types on arbitrary bytes
        return False
