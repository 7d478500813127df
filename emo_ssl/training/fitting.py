"""Training one stage with Lightning, unless the cache already holds it."""

import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from lightning import Callback, Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from safetensors import safe_open

from emo_ssl.console import say
from emo_ssl.data.loader import Loader, TrainingLoader
from emo_ssl.errors import UserError
from emo_ssl.inference.network import serialize
from emo_ssl.methods.modules import StageModule
from emo_ssl.storage import atomically, exclusively
from emo_ssl.training.callbacks import Epochs, Row, SeedEachEpoch

WEIGHTS, CHECKPOINT = "weights.safetensors", "checkpoint.ckpt"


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
    displays: Sequence[Callback] = (),
) -> list[Row]:
    """Leave `module` with the stage's final weights, and return one row per epoch, each also reported."""
    with exclusively(folder / "lock", f"running the same {name} stage"):
        if is_finished(folder):
            say(f"  {name}: already trained")
            return _restore(module, folder, report)
        epochs = Epochs(name, module.fitting, folder / CHECKPOINT, report)
        if module.fitting.epochs:
            _train(module, loaders, epochs, device, precision, displays)
        else:
            module.calibrate(loaders[0].windows)
        if epochs.best_weights:
            module.load_state_dict(epochs.best_weights)
        with atomically(folder / WEIGHTS) as draft:
            draft.write_bytes(serialize(module, {"history": json.dumps(epochs.history)}))
        epochs.checkpoint.unlink(missing_ok=True)
        return epochs.history


def _restore(module: StageModule, folder: Path, report: Callable[[Row], None]) -> list[Row]:
    with safe_open(folder / WEIGHTS, "pt") as saved:
        module.load_state_dict({name: saved.get_tensor(name) for name in saved.keys()})  # noqa: SIM118
        history = json.loads(saved.metadata()["history"])
    for row in history:
        report(row)
    return history


def _train(
    module: StageModule,
    loaders: tuple[TrainingLoader, Loader | None],
    epochs: Epochs,
    device: torch.device,
    precision: str,
    displays: Sequence[Callback],
) -> None:
    with _quiet_lightning():
        trainer = Trainer(
            accelerator=device.type,
            devices=1,
            precision="bf16-mixed" if precision == "bf16" else "32-true",
            max_epochs=module.fitting.epochs,
            callbacks=[SeedEachEpoch(loaders[0].seed), epochs, *displays],
            plugins=[LightningEnvironment()],  # under Slurm too, a run is one process that resumes by itself
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            limit_val_batches=None if loaders[1] else 0,
        )
        resume_from = epochs.checkpoint if epochs.checkpoint.exists() else None
        try:
            trainer.fit(module.train(), *loaders, ckpt_path=resume_from, weights_only=True)
        except SystemExit as stop:  # Lightning's answer to Ctrl-C and SIGTERM, the latter with status 0
            raise KeyboardInterrupt from stop
        except torch.OutOfMemoryError as error:
            raise UserError(
                f"Stage {epochs.stage} ran out of GPU memory. Lower its batch size (--help lists the method's "
                "settings), or use precision=bf16 or budget=quick."
            ) from error


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
