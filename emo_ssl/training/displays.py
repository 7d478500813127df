"""What the terminal shows while a stage trains."""

import time
from contextlib import ExitStack

from emo_ssl.console import draws_bars, duration, progress, say
from emo_ssl.training.callbacks import Position, Row

LOG_LINE_EVERY_S = 60  # where output goes to a file, and no bar can be drawn
FORECAST_AFTER_S = 2


class Display:
    """Shows nothing. No Lightning callback, because the training that it follows may run in other processes."""

    def reach(self, position: Position) -> None:
        """Called when training starts, and after every step."""

    def end_epoch(self, row: Row) -> None:
        pass

    def close(self, *, finished: bool) -> None:
        pass


class StageProgress(Display):
    def __init__(self, stage: str) -> None:
        self.label, self.bar, self.scores = f"  {stage}", ExitStack(), ""

    def reach(self, position: Position) -> None:
        now = time.monotonic()
        if not position.n_windows:
            self.first_step, self.started, self.last_line = position.step, now, now
            if position.step:
                say(f"{self.label}: continuing after epoch {position.step // position.steps_per_epoch}")
            self.advance = self.bar.enter_context(progress(self.label, position.n_steps, position.step))
            return
        self.advance(detail=self.scores)
        if now - self.last_line > LOG_LINE_EVERY_S and not draws_bars():
            left = (now - self.started) / (position.step - self.first_step) * (position.n_steps - position.step)
            parts = [f"{position.step / position.n_steps:.0%}", f"{duration(left)} left", self.scores]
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


class CpuForecast(Display):
    """Says once, as soon as the pace is known, how long the whole run will take."""

    def __init__(self, windows_to_train_on: int) -> None:
        self.windows_to_train_on, self.told = windows_to_train_on, False

    def reach(self, position: Position) -> None:
        now = time.monotonic()
        if not position.n_windows:
            self.started, self.seen, self.warm = now, 0, False
            return
        self.seen += position.n_windows
        elapsed = now - self.started
        # The first step also pays for warming up, so it counts only if a second would keep the user waiting.
        if not self.warm and elapsed < 2 * FORECAST_AFTER_S:
            self.started, self.seen, self.warm = now, 0, True
        elif elapsed > FORECAST_AFTER_S and not self.told:
            self.told = True
            total = duration(elapsed / self.seen * self.windows_to_train_on)
            say(
                f"On this CPU, budget=paper will take about {total}, less if it stops early. "
                "budget=quick takes minutes. Ctrl-C is safe: the same command continues.",
                style="yellow",
            )
