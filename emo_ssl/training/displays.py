"""What the terminal shows while a stage trains."""

import time
from contextlib import ExitStack

from emo_ssl.console import draws_bars, duration, progress, say
from emo_ssl.training.callbacks import Position, Row

LOG_LINE_EVERY_S = 60  # where output goes to a file, and no bar can be drawn


class StageProgress:
    """No Lightning callback, because the training that it follows may run in other processes."""

    def __init__(self, stage: str) -> None:
        self.label, self.bar, self.scores = f"  {stage}", ExitStack(), ""
        self.step: int | None = None

    def reach(self, position: Position) -> None:
        now, step = time.monotonic(), position.step
        if self.step is None:
            self.step, self.first_step, self.started, self.last_line = step, step, now, now
            if step:
                say(f"{self.label}: continuing after epoch {step // position.steps_per_epoch}")
            self.advance = self.bar.enter_context(progress(self.label, position.n_steps, step))
        self.advance(step - self.step, detail=self.scores)
        self.step = step
        if now - self.last_line > LOG_LINE_EVERY_S and step > self.first_step and not draws_bars():
            left = (now - self.started) / (step - self.first_step) * (position.n_steps - step)
            parts = [f"{step / position.n_steps:.0%}", f"{duration(left)} left", self.scores]
            say(f"{self.label}: {', '.join(filter(None, parts))}")
            self.last_line = now

    def end_epoch(self, row: Row) -> None:
        shown = {"train_loss": "loss {:.3f}", "val_accuracy": "validation {:.1%}"}
        self.scores = ", ".join(form.format(row[name]) for name, form in shown.items() if name in row)
        self.epoch = row["epoch"] + 1

    def close(self, *, finished: bool) -> None:
        self.bar.close()
        if finished:
            say(f"{self.label}: {duration(time.monotonic() - self.started)}; epoch {self.epoch}: {self.scores}")
