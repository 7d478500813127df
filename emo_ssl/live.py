"""Score EEG as it is recorded: python -m emo_ssl.live MODEL --stream NAME, or --replay FILE"""

from __future__ import annotations

import gc
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from emo_ssl.cli.command import importing, model_parser, reading_options, short_errors, user_path
from emo_ssl.console import console, say
from emo_ssl.errors import UserError
from emo_ssl.names import listing

if TYPE_CHECKING:
    from emo_ssl.inference.stream import Update


def parse_arguments() -> Namespace:
    parser = model_parser("live", "Class probabilities from EEG as it is recorded. Ctrl-C ends it.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--stream", metavar="NAME", help="the Lab Streaming Layer (LSL) stream of the EEG")
    source.add_argument("--replay", type=user_path, metavar="FILE", help="a recording, in place of a headset")
    parser.add_argument("--speed", type=float, default=1, help="of a replay; 0 is as fast as it can be scored")
    parser.add_argument("--calibrate", type=float, default=0, metavar="SECONDS", help="on so many good seconds first")
    parser.add_argument("--updates", type=float, default=4, metavar="N", help="each second; by default 4")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after so much of the stream")
    parser.add_argument("--out", type=user_path, help="the .csv to write; by default live_DATE_TIME.csv")
    outlet = parser.add_mutually_exclusive_group()
    outlet.add_argument("--publish", metavar="NAME", help="the LSL stream to send; with --stream, emo_ssl-NAME")
    outlet.add_argument("--no-publish", action="store_true", help="send nothing to the network")
    return parser.parse_args()


def check_arguments(arguments: Namespace) -> None:
    arguments.out = out = arguments.out or Path(time.strftime("live_%Y-%m-%d_%H-%M-%S.csv"))
    if out.suffix.lower() != ".csv":
        raise UserError(f"--out {out} must end in .csv.")
    if out.exists():  # a live session cannot be repeated, so not even this command's own table is replaced
        raise UserError(f"{out} exists already. Move it, or choose another name with --out.")
    if not 0 <= arguments.speed <= 1000 or not arguments.seconds > 0:
        raise UserError("--speed must be from 0 to 1000, and --seconds more than 0.")
    if arguments.stream and not arguments.no_publish:
        arguments.publish = arguments.publish or f"emo_ssl-{arguments.stream}"
        if arguments.publish == arguments.stream:
            raise UserError("--publish must differ from --stream, or the two streams could not be told apart.")


def live(arguments: Namespace) -> None:
    with importing():
        from emo_ssl.inference.model import Model
        from emo_ssl.inference.sources import listen, publisher, replay
        from emo_ssl.inference.stream import require_streamable

    model = Model.load(arguments.model, arguments.accelerator)
    require_streamable(model, arguments.updates, arguments.calibrate)  # before the search for the stream
    options = reading_options(arguments) | {"updates_per_s": arguments.updates, "calibrate_s": arguments.calibrate}
    if arguments.replay:
        updates = replay(model, arguments.replay, arguments.speed, **options)
    else:
        updates = listen(model, arguments.stream, **options)
    classes, outcomes = model.card.classes, Counter[str]()
    publish = publisher(arguments.publish, classes) if arguments.publish else lambda update: None
    outlet = f" and the LSL stream {arguments.publish}" if arguments.publish else ""
    say(f"Writing {arguments.out}{outlet}. Ctrl-C ends it.")
    gc.freeze()  # or a collection, which walks all of torch's objects, would hold up an update now and then
    with _table(arguments.out, classes) as write, _display(classes) as show, suppress(KeyboardInterrupt):
        for update in updates:
            for tell in (publish, write, show):
                tell(update)
            outcomes[update.predicted or "no prediction"] += 1
            outcomes["skipped to keep up"] += update.skipped
            if update.time_s >= arguments.seconds:
                break
    say(f"Updates: {listing(f'{name} {n:,}' for name, n in outcomes.items() if n) or 'none'}. Table: {arguments.out}")


@contextmanager
def _table(path: Path, classes: Sequence[str]) -> Iterator[Callable[[Update], object]]:
    """Each row reaches the file in one piece, so the table is whole however the command ends."""
    from emo_ssl.storage import csv_row

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb", buffering=0) as file:
        headings = (
            "time_s",
            "stamp",
            "predicted",
            *(f"p_{name}" for name in classes),
            "problem",
            "electrodes",
            "skipped",
        )
        file.write(csv_row(headings))

        def write(update: Update) -> None:
            chances = (round(update.probabilities[name], 6) if update.probabilities else None for name in classes)
            cells = update.time_s, round(update.stamp, 6), update.predicted, *chances, update.problem
            file.write(csv_row([*cells, _faults(update), update.skipped]))

        yield write


@contextmanager
def _display(classes: Sequence[str]) -> Iterator[Callable[[Update], None]]:
    """Bars in a terminal. Into a file, a line for each second, and for each change in the signal's quality."""
    shown = None

    def line(update: Update) -> None:
        nonlocal shown
        if shown != (shown := (int(update.time_s), _quality(update))):
            chances = "".join(f"{name} {p:.2f}  " for name, p in update.probabilities.items())
            say(f"{update.time_s:8.2f} s  {chances}{_quality(update)}")

    if not console.is_terminal:
        yield line
        return
    with Live(console=console, auto_refresh=False) as screen:
        yield lambda update: screen.update(_bars(update, classes), refresh=True)


def _bars(update: Update, classes: Sequence[str]) -> Group:
    bars = Table.grid(padding=(0, 2))
    for name in classes:
        p = update.probabilities.get(name)
        title = Text(name, "bold" if name == update.predicted else "")
        bars.add_row(
            title, ProgressBar(1, p or 0, width=40, finished_style="bar.complete"), "" if p is None else f"{p:.0%}"
        )
    colour = "red" if update.problem else "yellow" if update.electrodes or update.skipped else "green"
    return Group(bars, Text(f"{update.time_s:.1f} s  {_quality(update)}", colour))


def _quality(update: Update) -> str:
    behind = f"behind: skipped {update.skipped}" * bool(update.skipped)
    return "; ".join(filter(None, [update.problem, _faults(update), behind])) or "good signal"


def _faults(update: Update) -> str:
    return ", ".join(f"{name} ({fault})" for name, fault in update.electrodes.items())


if __name__ == "__main__":
    with short_errors():
        parsed = parse_arguments()
        check_arguments(parsed)
        live(parsed)
