"""The one terminal that messages and progress bars share."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from multiprocessing import parent_process
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple, TextIO

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.segment import Segments

LOG_LINE_EVERY_S = 60  # where output goes to a file, and no bar can be drawn
Relay = Callable[[str, str | None], None]  # takes a message and its style


class Advance(NamedTuple):
    """A piece of a stage's training, for whoever follows many folds."""

    stage: str
    share: float  # of the stage's steps
    detail: str = ""
    skipped: bool = False  # it was done before


on_advance: ContextVar[Callable[[Advance], None]] = ContextVar("on_advance", default=lambda _: None)

# No markup: paths and class names are the user's text.
console = Console(markup=False, highlight=False, emoji=False)

_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TextColumn("{task.fields[status]}", markup=False),
    console=console,
    transient=True,
    refresh_per_second=2,
)
_WARNINGS = ("yellow", "red", "bold red")
_is_silenced = ContextVar("is_silenced", default=False)
_warned: ContextVar[set[str] | None] = ContextVar("warned", default=None)
_logs: list[tuple[Console, Relay]] = []  # the last one is open
_mne_log_level = RLock()  # MNE has one for the whole process, and trials are prepared in threads


def say(message: str, style: str | None = None, *, always: bool = False) -> None:
    """While messages go to a log, the terminal gets only warnings and those marked `always`."""
    if _is_silenced.get():
        return
    log, relay = _logs[-1] if _logs else (None, _print)
    if log:
        log.print(message, soft_wrap=True)
    if style in _WARNINGS and (warned := _warned.get()) is not None:
        if message in warned:
            return
        warned.add(message)
    if always or style in _WARNINGS or not log:
        relay(message, style)


def _print(message: str, style: str | None) -> None:
    console.print(message, style=style, soft_wrap=True)


@contextmanager
def set_to(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def warning_once() -> AbstractContextManager[None]:
    """Within the block, the terminal gets no warning twice."""
    return set_to(_warned, set() if (warned := _warned.get()) is None else warned)


def silenced() -> AbstractContextManager[None]:
    """No messages within the block. Progress bars still show."""
    return set_to(_is_silenced, True)


def show(table: RenderableType) -> None:
    """At its full width, where rich would cut its cells short."""
    target = _logs[-1][0] if _logs else console
    width = target.measure(table, options=target.options.update_width(10_000)).maximum
    target.print(Segments(target.render(table, target.options.update_width(width))), crop=False)


@contextmanager
def logged_to(path: Path, relay: Relay = _print) -> Iterator[TextIO]:
    """Append the block's messages to this file. `relay` gets those for the terminal. Progress bars still show."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file, warning_once():
        _logs.append((Console(file=file, markup=False, highlight=False, emoji=False), relay))
        try:
            yield file
        finally:
            _logs.pop()


@contextmanager
def mne_silenced() -> Iterator[None]:
    import mne

    with _mne_log_level, mne.use_log_level("error"):
        yield


@contextmanager
def progress(description: str, total: float, done: float = 0, *, always: bool = False) -> Iterator[Callable[..., None]]:
    """A bar with the time left, or a line now and then where there is no terminal. Bars nest.

    Call the result to advance it. `always` is that of `say`.
    """
    draws = console.is_terminal and parent_process() is None  # workers' bars would overwrite one another
    started = last_line = time.monotonic()
    worked = 0.0

    def advance(amount: float = 1, *, detail: str = "", skipped: bool = False) -> None:
        """Work that was `skipped`, because it had been done before, says nothing about the pace."""
        nonlocal done, worked, last_line
        done, worked, now = done + amount, worked + amount * (not skipped), time.monotonic()
        left = f"{duration((now - started) * max(0, total - done) / worked)} left" if worked else ""
        status = ", ".join(filter(None, [left, detail]))
        if draws:
            _bars.update(task, completed=done, status=status)
        elif worked and now - last_line > LOG_LINE_EVERY_S:
            say(f"{description}: {done / total:.0%}, {status}", always=always)
            last_line = now

    if draws:
        task = _bars.add_task(description, total=total, completed=done, status="")  # type: ignore[arg-type]
        _bars.start()
    try:
        yield advance
    finally:
        if draws:
            _bars.remove_task(task)
            if not _bars.tasks:
                _bars.stop()


def duration(seconds: float) -> str:
    """Seconds in the largest unit that gives at least 2."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
