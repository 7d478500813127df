"""What makes a stage repeatable: seeded epochs, a history, the best epoch and checkpoints; and its progress."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers.logger import DummyLogger

from emo_ssl.console import Advance, duration, on_advance, progress, say
from emo_ssl.errors import UserError
from emo_ssl.methods.base import Fitting
from emo_ssl.methods.modules import StageModule
from emo_ssl.storage import atomically

Row = dict[str, float]
CHECKPOINT_TIME_SHARE = 0.05
CHECKPOINT_EVERY_S = 3.0  # at most


class Diverged(UserError):
    """A loss is no longer finite."""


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


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    """SIGTERM ends a run the way Ctrl-C does, unless the process has a use for it, as a Slurm job has."""
    is_free = _on_main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with ExitStack() as undo:
        if is_free:
            undo.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield


class KeepSigterm(Callback):
    """Undoes Lightning's handler, which would end a preempted job before submitit can requeue it."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if _on_main_thread() and self.handler is not None:
            signal.signal(signal.SIGTERM, self.handler)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class Position(NamedTuple):
    step: int
    n_steps: int
    steps_per_epoch: int


Tell = Callable[[Position | Row], None]


class ShareMeans(Callback):
    """Gives the other callbacks an epoch's means. self.log took a tenth of the CPU time in a profile of mlp."""

    def on_validation_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._share(trainer, module.take_means("val"))

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        self._share(trainer, module.take_means("train"))

    def _share(self, trainer: Trainer, means: Row) -> None:
        trainer.callback_metrics.update({name: torch.tensor(mean, dtype=torch.float64) for name, mean in means.items()})


class LatestValues(DummyLogger):
    """The Trainer's logger. What a module or callback logs, such as a learning rate, joins the epoch's row."""

    def __init__(self) -> None:
        super().__init__()
        self.values: Row = {}

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.values |= metrics


class Epochs(Checkpoint):
    """Closes each epoch: records it, checks the loss, keeps the best weights, and stops or checkpoints.

    Lightning's EarlyStopping and ModelCheckpoint watch one number from the first epoch on. Here the loss breaks ties in
    accuracy, and the warm-up does not compete. Two ModelCheckpoints, for the best and the last epoch, also added 6 % to
    the CPU time of mlp at budget=quick, and a timed one saves within an epoch, from where resuming is not exact.
    """

    def __init__(self, stage: str, fitting: Fitting, checkpoint: Path, tell: Tell) -> None:
        self.stage, self.fitting, self.checkpoint, self.tell = stage, fitting, checkpoint, tell
        self.logger = LatestValues()
        self.history: list[Row] = []
        self.best_weights: dict[str, torch.Tensor] | None = None
        self._next_checkpoint = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.best_weights = state["history"], state["best_weights"]
        for row in self.history:
            self.tell(row)

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.logger.values = {}
        self._tell_position(trainer, 0)

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, _: Any, __: Any, batch_idx: int) -> None:
        self._tell_position(trainer, batch_idx + 1)

    def _tell_position(self, trainer: Trainer, done: int) -> None:
        per_epoch = int(trainer.num_training_batches)
        self.tell(Position(trainer.current_epoch * per_epoch + done, (trainer.max_epochs or 0) * per_epoch, per_epoch))

    def on_train_epoch_end(self, trainer: Trainer, module: StageModule) -> None:  # type: ignore[override]
        logged = {name: float(value) for name, value in (self.logger.values | trainer.callback_metrics).items()}
        row = logged | module.diagnostics() | {"epoch": trainer.current_epoch}
        self._require_finite(row)
        self.history.append(row)
        self.tell(row)
        # Few validation labels could favour a barely trained epoch by luck, so those of the warm-up do not compete.
        warmed_up = self.history[max(0, self.fitting.warmup_steps - 1) // int(trainer.num_training_batches) :]
        if warmed_up and "val_loss" in row:
            epochs_since_best = row["epoch"] - max(warmed_up, key=self._score)["epoch"]
            if epochs_since_best == 0:
                self.best_weights = {name: value.to("cpu", copy=True) for name, value in module.state_dict().items()}
            trainer.should_stop |= epochs_since_best >= (self.fitting.patience or math.inf)
        if not trainer.should_stop and row["epoch"] + 1 != trainer.max_epochs:
            self._save_if_due(trainer)

    def _score(self, row: Row) -> tuple[float, float]:
        first = {"accuracy": row.get("val_accuracy", 0), "loss": 0, "epoch": row["epoch"]}[self.fitting.monitor]
        return (first, -row["val_loss"])

    def _require_finite(self, row: Row) -> None:
        if broken := [f"{name} is {value}" for name, value in row.items() if not math.isfinite(value)]:
            raise Diverged(
                f"Stage {self.stage} diverged in epoch {row['epoch'] + 1}: {', '.join(broken[:3])}. "
                f"Lower its learning rate (now {self.fitting.lr:g}), or look for extreme amplitudes with "
                "python -m emo_ssl.prepare. If you set precision=bf16, leave that out."
            )

    def _save_if_due(self, trainer: Trainer) -> None:
        """After the first epoch, and after each later one unless it would save little work for what it costs."""
        started = time.monotonic()
        if trainer.strategy.broadcast(started >= self._next_checkpoint):  # all ranks take part, and the first writes
            with atomically(self.checkpoint) if trainer.is_global_zero else nullcontext(self.checkpoint) as draft:
                trainer.save_checkpoint(draft, weights_only=False)
            self._next_checkpoint = started + max(
                CHECKPOINT_EVERY_S, (time.monotonic() - started) / CHECKPOINT_TIME_SHARE
            )


class StageProgress:
    """No Lightning callback, because the training that it follows may run in other processes."""

    def __init__(self, stage: str) -> None:
        self.stage, self.label, self.bar, self.scores = stage, f"  {stage}", ExitStack(), ""
        self.step: int | None = None

    def reach(self, position: Position) -> None:
        step = position.step
        if self.step is None:
            self.step, self.started = step, time.monotonic()
            if step:
                say(f"{self.label}: continuing after epoch {step // position.steps_per_epoch}")
                self.skip(step / position.n_steps)
            self.advance = self.bar.enter_context(progress(self.label, position.n_steps, step))
        self.advance(step - self.step, detail=self.scores)
        on_advance.get()(Advance(self.stage, (step - self.step) / position.n_steps, self.scores))
        self.step = step

    def skip(self, share: float) -> None:
        on_advance.get()(Advance(self.stage, share, skipped=True))

    def end_epoch(self, row: Row) -> None:
        shown = {"train_loss": "loss {:.3f}", "val_accuracy": "validation {:.1%}"}
        self.scores = ", ".join(form.format(row[name]) for name, form in shown.items() if name in row)
        self.epoch = row["epoch"] + 1

    def close(self, *, finished: bool) -> None:
        self.bar.close()
        if finished:
            say(f"{self.label}: {duration(time.monotonic() - self.started)}; epoch {self.epoch}: {self.scores}")
