"""The one terminal that messages and progress bars share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing import parent_process
from pathlib import Path
from threading import RLock

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.segment import Segments

# No markup: paths and class names are the user's text.
console = Console(markup=False, highlight=False, emoji=False)

_is_silenced = ContextVar("is_silenced", default=False)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TimeRemainingColumn(),
    TextColumn("left  {task.fields[detail]}", markup=False),
    console=console,
    transient=True,
    refresh_per_second=2,
    speed_estimate_period=24 * 3600,  # a step of the outer bar is a whole fold
)
_WARNINGS = ("yellow", "red", "bold red")
_logs: list[tuple[Console, set[str]]] = []  # the open log, if any, and the warnings that were already shown
_mne_log_level = RLock()  # MNE has one for the whole process, and trials are prepared in threads


def say(message: str, style: str | None = None, *, always: bool = False) -> None:
    """While messages go to a log, the terminal gets only those marked `always`, and each warning once."""
    if _is_silenced.get():
        return
    for log, warned in _logs:
        log.print(message, soft_wrap=True)
        if not always and (style not in _WARNINGS or message in warned):
            return
        warned.add(message)
    console.print(message, style=style, soft_wrap=True)


@contextmanager
def silenced() -> Iterator[None]:
    """No messages within the block. Progress bars still show."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


def show(table: RenderableType) -> None:
    """At its full width, where rich would cut its cells short."""
    target = _logs[0][0] if _logs else console
    width = target.measure(table, options=target.options.update_width(10_000)).maximum
    target.print(Segments(target.render(table, target.options.update_width(width))), crop=False)


@contextmanager
def logged_to(path: Path) -> Iterator[None]:
    """Append the block's messages to this file instead of printing them. Progress bars still show."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        _logs.append((Console(file=file, markup=False, highlight=False, emoji=False), set()))
        try:
            yield
        finally:
            _logs.pop()


@contextmanager
def mne_silenced() -> Iterator[None]:
    import mne

    with _mne_log_level, mne.use_log_level("error"):
        yield


def draws_bars() -> bool:
    """Not into a file, and not from workers, whose bars would overwrite one another."""
    return console.is_terminal and parent_process() is None


@contextmanager
def progress(description: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """A bar with the time left; bars nest. Call the result to advance it, optionally with `detail=`."""
    if not draws_bars():
        yield lambda *_, **__: None
        return
    task = _bars.add_task(description, total=total, completed=done, detail="")
    _bars.start()
    try:
        yield lambda steps=1, **fields: _bars.update(task, advance=steps, **fields)
    finally:
        _bars.remove_task(task)
        if not _bars.tasks:
            _bars.stop()


def duration(seconds: float) -> str:
    """Seconds in the largest unit that gives at least 2."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
