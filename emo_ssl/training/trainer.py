"""Lightning's Trainer, set up for one stage: quiet, repeatable and resumable."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from emo_ssl.data.datamodules import SplitDataModule
from emo_ssl.errors import UserError
from emo_ssl.methods.base import Training
from emo_ssl.methods.modules import StageModule
from emo_ssl.nn.tf32 import tf32
from emo_ssl.training.callbacks import Epochs, KeepSigterm, Row, SeedEachEpoch, ShareMeans, Tell
from emo_ssl.training.compiling import Compilation, compiled
from emo_ssl.training.precision import RecordPrecision
from emo_ssl.training.recomputing import recomputing
from emo_ssl.training.settings import TrainerSettings


class Fitted(NamedTuple):
    history: list[Row]  # one row per epoch
    used: dict[str, Any]  # what this machine made of settings such as `auto`; empty for a stage without epochs


def fit(
    stage: Training,
    module: StageModule,
    data: SplitDataModule,
    checkpoint: Path,
    settings: TrainerSettings,
    device: torch.device,
    tell: Tell,
    compilation: Compilation | None,
    *,
    in_tf32: bool,
) -> Fitted:
    """Train here, perhaps as one of several ranks. Leaves the module on the CPU with its final weights."""
    n_ranks, validates = settings.n_ranks(stage), len(data.split.validation) > 0
    used: dict[str, Any] = {"tf32": in_tf32, "compiled": compilation is not None}
    used["cuda_graphs"] = compilation is not None and compilation.cuda_graphs
    used |= {"threads": torch.get_num_threads()} if device.type == "cpu" else {}
    precision = RecordPrecision(settings.precision)
    epochs = Epochs(stage.name, module.fitting, checkpoint, tell)
    # A callback that watches validation has nothing to do in a stage without it.
    theirs = [each for each in settings.new_callbacks() if validates or not _monitored(each).startswith("val_")]
    arguments: dict[str, Any] = {"enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    arguments |= settings.trainer | ({} if validates else {"limit_val_batches": 0})
    if isinstance(arguments.get("limit_train_batches"), float) and len(data.train_dataloader()) == 1:
        del arguments["limit_train_batches"]  # L-BFGS has one batch, of which no share can be taken
    data.data_on_device = settings.data_on_device
    with _quiet_lightning(), ExitStack() as undo:
        used["recomputed"] = settings.recompute is True
        if used["recomputed"]:
            undo.enter_context(recomputing(module))
        if "deterministic" in arguments or "benchmark" in arguments:  # Lightning sets these for the whole process
            undo.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
            undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
        undo.enter_context(tf32(enabled=in_tf32))
        if compilation:
            undo.enter_context(compiled(module, compilation))
        try:
            Trainer(
                accelerator=device.type,
                devices=n_ranks,
                # A method's settings may leave some of its layers out of the loss.
                strategy=DDPStrategy(find_unused_parameters=True) if n_ranks > 1 else "auto",
                precision="bf16-mixed" if settings.precision == "bf16" else "32-true",
                max_epochs=module.fitting.epochs_to_train(validates=validates),
                callbacks=[SeedEachEpoch(data.seed), KeepSigterm(), ShareMeans(), precision, *theirs, epochs],
                plugins=[LightningEnvironment()],  # under Slurm too, a run is one task that resumes by itself
                logger=epochs.logger if theirs else False,
                default_root_dir=checkpoint.parent,
                **arguments,
            ).fit(module.train(), data, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True)
        except SystemExit as stop:  # Lightning's answer to Ctrl-C
            raise stop.__context__ or stop from None
        except (MisconfigurationException, RuntimeError) as error:
            is_refusal = isinstance(error, MisconfigurationException) or str(error).startswith("Early stopping")
            if is_refusal and (settings.trainer or theirs):
                raise UserError(f"Check trainer.* and callbacks. In stage {stage.name}: {error}") from error
            raise
    module.zero_grad()
    if epochs.best_weights:
        module.load_state_dict(epochs.best_weights)
    return Fitted(epochs.history, {"precision": precision.label} | used)


def _monitored(callback: object) -> str:
    return getattr(callback, "monitor", None) or ""


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        warnings.filterwarnings("ignore", "Grad strides do not match")  # DDP's, about axes of length 1
        try:
            for logger in loggers:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
