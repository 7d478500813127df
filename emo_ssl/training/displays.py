"""What the terminal shows while a stage trains."""

import time
from contextlib import ExitStack
from typing import Any

from lightning import Callback, LightningModule, Trainer

from emo_ssl.console import console, duration, progress, say
from emo_ssl.data.loader import Batch

LOG_LINE_EVERY_S = 60  # where output goes to a file, and no bar can be drawn


def _scores(trainer: Trainer) -> str:
    shown = {"train_loss": "loss {:.3f}", "val_accuracy": "validation {:.1%}"}
    metrics = trainer.callback_metrics
    return ", ".join(form.format(float(metrics[name])) for name, form in shown.items() if name in metrics)


class StageProgress(Callback):
    def __init__(self, stage: str) -> None:
        self.stage, self.bar = stage, ExitStack()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.total = int((trainer.max_epochs or 0) * trainer.num_training_batches)
        self.first_step, self.started = trainer.global_step, time.monotonic()
        self.last_line = self.started
        if self.first_step:
            say(f"  {self.stage}: continuing after epoch {self.first_step // trainer.num_training_batches}")
        self.advance = self.bar.enter_context(progress(f"  {self.stage}", self.total, self.first_step))

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.advance()
        now, step = time.monotonic(), trainer.global_step
        if not console.is_terminal and now - self.last_line > LOG_LINE_EVERY_S:
            left = (now - self.started) / (step - self.first_step) * (self.total - step)
            say(f"  {self.stage}: {step / self.total:.0%}, {duration(left)} left")
            self.last_line = now

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.scores = _scores(trainer)
        self.advance(0, detail=self.scores)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()
        say(
            f"  {self.stage}: {duration(time.monotonic() - self.started)}; epoch {trainer.current_epoch}: {self.scores}"
        )

    def on_exception(self, *_: Any, **__: Any) -> None:
        self.bar.close()


class CpuForecast(Callback):
    """Says once, a few steps in, how long the whole run will take at this pace."""

    def __init__(self, windows_to_train_on: int) -> None:
        self.windows_to_train_on = windows_to_train_on
        self.started: float | None = None
        self.seen, self.told = 0, False

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Batch, batch_idx: int
    ) -> None:
        if self.started is None:  # the first step also pays for warming up
            self.started = time.monotonic()
            return
        self.seen += batch.label.numel()
        elapsed = time.monotonic() - self.started
        if elapsed > 2 and not self.told:
            self.told = True
            total = duration(elapsed / self.seen * self.windows_to_train_on)
            say(
                f"On this CPU, budget=paper will take about {total}, less if it stops early. "
                "budget=quick takes minutes. Ctrl-C is safe: the same command continues.",
                style="yellow",
            )
