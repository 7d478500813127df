"""Training one stage, unless the cache already holds it."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import torch
from safetensors import safe_open
from xxhash import xxh3_64_hexdigest

from emo_ssl.console import say
from emo_ssl.data.loader import Loader, TrainingLoader
from emo_ssl.inference.network import serialize
from emo_ssl.methods.modules import StageModule
from emo_ssl.storage import exclusively, write_file
from emo_ssl.training.callbacks import Position, Row
from emo_ssl.training.ddp import run_in_ranks
from emo_ssl.training.displays import StageProgress
from emo_ssl.training.trainer import Fit, Tell

WEIGHTS, CHECKSUM, CHECKPOINT = "weights.safetensors", "weights.xxh3", "checkpoint.ckpt"


def is_finished(folder: Path) -> bool:
    return (folder / WEIGHTS).exists()


def fit_stage(
    name: str,
    module: StageModule,
    loaders: tuple[TrainingLoader, Loader | None],
    folder: Path,
    *,
    device: torch.device,
    precision: str,
    report: Callable[[Row], None],
    n_ranks: int = 1,
    compile: bool = False,
    data_on_device: bool = True,
) -> list[Row]:
    """Leave `module` with the stage's final weights, and return one row per epoch, each also reported."""
    with exclusively(folder / "lock", f"running the same {name} stage"):
        _discard_damaged(name, folder)
        if is_finished(folder):
            say(f"  {name}: already trained")
            history = _restore(module, folder)
            for row in history:
                report(row)
            return history
        if not module.fitting.epochs:
            module.calibrate(loaders[0].windows)
            _save(module, [], folder)
            return []

        fit = Fit(name, module, *loaders, folder / CHECKPOINT, device, precision, n_ranks, compile, data_on_device)
        display = StageProgress(name)
        tell = partial(_pass_on, report, display)
        try:
            if n_ranks == 1:
                return _train(fit, tell)
            module.cpu()  # so that no rank unpickles it onto another's GPU
            run_in_ranks(partial(_train, fit), tell, n_ranks, device, scratch_dir=folder / "ranks")
            return _restore(module, folder)
        finally:
            display.close(finished=is_finished(folder))


def _train(fit: Fit, tell: Tell, rank: int = 0) -> list[Row]:
    history = fit.run(tell, rank)
    if rank == 0:
        _save(fit.module, history, fit.checkpoint.parent)
        fit.checkpoint.unlink(missing_ok=True)
    return history


def _pass_on(report: Callable[[Row], None], display: StageProgress, news: Position | Row) -> None:
    if isinstance(news, Position):
        display.reach(news)
    else:
        report(news)
        display.end_epoch(news)


def _save(module: StageModule, history: list[Row], folder: Path) -> None:
    content = serialize(module, {"history": json.dumps(history)})
    write_file(folder / CHECKSUM, xxh3_64_hexdigest(content).encode())  # first: the weights mark the stage as finished
    write_file(folder / WEIGHTS, content)


def _restore(module: StageModule, folder: Path) -> list[Row]:
    with safe_open(folder / WEIGHTS, "pt") as saved:
        module.load_state_dict({name: saved.get_tensor(name) for name in saved.keys()})  # noqa: SIM118
        return json.loads(saved.metadata()["history"])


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
