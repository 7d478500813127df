"""What makes a stage repeatable: seeded epochs, a history, the best epoch, and checkpoints."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from emo_ssl.errors import UserError
from emo_ssl.methods.base import Fitting
from emo_ssl.methods.modules import StageModule
from emo_ssl.storage import atomically

Row = dict[str, float]
CHECKPOINT_TIME_SHARE = 0.05


def seed_torch(*numbers: int) -> None:
    # torch.manual_seed takes a millisecond to queue its call for each kind of GPU that is absent.
    seeded = torch if torch.accelerator.is_available() else torch.default_generator
    seeded.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


class SeedEachEpoch(Callback):
    """An epoch's randomness then owes nothing to earlier epochs, so a checkpoint needs no generator state."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        seed_torch(self.seed, 1, trainer.current_epoch, trainer.global_rank)


class Position(NamedTuple):
    step: int
    n_steps: int
    steps_per_epoch: int


class TellPosition(Callback):
    def __init__(self, tell: Callable[[Position], None]) -> None:
        self.tell = tell

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._tell(trainer)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self._tell(trainer)

    def _tell(self, trainer: Trainer) -> None:
        per_epoch = int(trainer.num_training_batches)
        self.tell(Position(trainer.global_step, (trainer.max_epochs or 0) * per_epoch, per_epoch))


class Epochs(Callback):
    """Closes each epoch: records it, checks the loss, keeps the best weights, and stops or checkpoints."""

    def __init__(self, stage: str, fitting: Fitting, checkpoint: Path, report: Callable[[Row], None]) -> None:
        self.stage, self.fitting, self.checkpoint, self.report = stage, fitting, checkpoint, report
        self.history: list[Row] = []
        self.best_weights: dict[str, torch.Tensor] | None = None
        self._validation: Row = {}
        self._next_checkpoint = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.best_weights = state["history"], state["best_weights"]
        for row in self.history:
            self.report(row)

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, StageModule)
        self._validation = module.take_means("val")

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, StageModule)
        logged = {name: float(value) for name, value in trainer.callback_metrics.items()}  # by the module's self.log
        row = {"epoch": trainer.current_epoch} | self._validation | module.take_means("train") | logged
        row |= module.diagnostics()
        self._require_finite(row)
        self.history.append(row)
        self.report(row)
        # Few validation labels could favour a barely trained epoch by luck, so those of the warm-up do not compete.
        warmed_up = self.history[max(0, self.fitting.warmup_steps - 1) // int(trainer.num_training_batches) :]
        if warmed_up and "val_loss" in row:
            epochs_since_best = row["epoch"] - max(warmed_up, key=self._score)["epoch"]
            if epochs_since_best == 0:
                self.best_weights = {name: value.to("cpu", copy=True) for name, value in module.state_dict().items()}
            trainer.should_stop = epochs_since_best >= (self.fitting.patience or math.inf)
        if not trainer.should_stop and row["epoch"] + 1 != trainer.max_epochs:
            self._save_if_due(trainer)

    def _score(self, row: Row) -> tuple[float, float]:
        first = {"accuracy": row.get("val_accuracy", 0), "loss": 0, "epoch": row["epoch"]}[self.fitting.monitor]
        return (first, -row["val_loss"])

    def _require_finite(self, row: Row) -> None:
        if broken := [f"{name} is {value}" for name, value in row.items() if not math.isfinite(value)]:
            raise UserError(
                f"Stage {self.stage} diverged in epoch {row['epoch'] + 1}: {', '.join(broken[:3])}. "
                f"Lower its learning rate (now {self.fitting.lr:g}), use precision=float32, or look for extreme "
                "amplitudes with python -m emo_ssl.prepare."
            )

    def _save_if_due(self, trainer: Trainer) -> None:
        """After every epoch, unless epochs are so short that saving would take more than its share of the time."""
        started = time.monotonic()
        if trainer.strategy.broadcast(started >= self._next_checkpoint):  # all ranks take part, and the first writes
            with atomically(self.checkpoint) if trainer.is_global_zero else nullcontext(self.checkpoint) as draft:
                trainer.save_checkpoint(draft, weights_only=False)
            self._next_checkpoint = started + (time.monotonic() - started) / CHECKPOINT_TIME_SHARE
