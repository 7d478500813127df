"""Lightning's Trainer, set up for one stage: quiet, repeatable and resumable."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch._dynamo.exc import TorchDynamoException

from emo_ssl.data.feeds import Feed
from emo_ssl.data.loader import Loader, TrainingLoader
from emo_ssl.errors import UserError
from emo_ssl.methods.modules import StageModule
from emo_ssl.training.callbacks import Epochs, Position, Row, SeedEachEpoch, TellPosition
from emo_ssl.training.sigterm import KeepSigterm

Tell = Callable[[Position | Row], None]


@dataclass(frozen=True)
class Fit:
    """All that it takes to train one stage, here or, once pickled, in each of several ranks."""

    name: str
    module: StageModule
    train: TrainingLoader
    validation: Loader | None
    checkpoint: Path
    device: torch.device
    precision: str
    n_ranks: int
    compile: bool
    data_on_device: bool

    def run(self, tell: Tell, rank: int = 0) -> list[Row]:
        """Leave the module on the CPU with its final weights, and return one row per epoch."""
        module, on_cuda = self.module, self.device.type == "cuda"
        device = torch.device("cuda", rank) if on_cuda else self.device
        # A CPU and Apple's GPU share the host's memory, where the data already are.
        feed = Feed(device, resident=on_cuda and self.data_on_device, derive=module.host_work())
        train = self.train.shard(rank, self.n_ranks).through(feed)
        validation = self.validation.through(feed) if self.validation else None
        epochs = Epochs(self.name, module.fitting, self.checkpoint, tell)
        resume_from = self.checkpoint if self.checkpoint.exists() else None
        with _quiet_lightning(), self._compiling():
            trainer = self._trainer(epochs, tell)
            try:
                trainer.fit(module.train(), train, validation, ckpt_path=resume_from, weights_only=True)
            except SystemExit as stop:  # Lightning's answer to Ctrl-C
                raise stop.__context__ or stop from None
        module.zero_grad()
        if epochs.best_weights:
            module.load_state_dict(epochs.best_weights)
        return epochs.history

    def _trainer(self, epochs: Epochs, tell: Tell) -> Trainer:
        trainer = Trainer(
            accelerator=self.device.type,
            devices=self.n_ranks,
            # A method's settings may leave some of its layers out of the loss.
            strategy=DDPStrategy(find_unused_parameters=True) if self.n_ranks > 1 else "auto",
            use_distributed_sampler=False,
            precision="bf16-mixed" if self.precision == "bf16" else "32-true",
            max_epochs=self.module.fitting.epochs_to_train(validates=bool(self.validation)),
            callbacks=[SeedEachEpoch(self.train.seed), KeepSigterm(), epochs, TellPosition(tell)],
            plugins=[LightningEnvironment()],  # under Slurm too, a run is one task that resumes by itself
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
            limit_val_batches=None if self.validation else 0,
        )
        # Before every step, Lightning's ranks would wait for their GPUs to agree that no SIGTERM came.
        trainer.fit_loop.epoch_loop._broadcast_sigterm_tensor = lambda: None  # type: ignore[method-assign]
        return trainer

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        if not self.compile or self.module.fitting.epochs == 1:  # a single epoch would not repay the wait
            yield
            return
        self.module.compile_training(cuda_graphs=self.device.type == "cuda" and self.n_ranks == 1)
        try:
            yield
        except TorchDynamoException as error:
            cause = str(error).strip().splitlines()[0]
            raise UserError(f"torch.compile failed in stage {self.name} ({cause}). Set compile=false.") from error
        finally:
            self.module.compiled_losses = None
            torch.compiler.reset()  # or later folds would hit the limit on recompiling, and run uncompiled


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
