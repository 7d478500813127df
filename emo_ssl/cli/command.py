"""What all commands share: their arguments, and errors of a few lines with no traceback."""

import gc
import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from emo_ssl.errors import UserError


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def model_parser(command: str, description: str) -> ArgumentParser:
    """With the arguments of every command that applies a saved model to new EEG."""
    parser = ArgumentParser(prog=f"python -m emo_ssl.{command}", description=description)
    parser.add_argument("model", type=user_path, help="a model's folder, or a run's output_dir that holds just one")
    parser.add_argument("--accelerator", choices=["auto", "cpu", "cuda", "mps"], default="auto")
    eeg = parser.add_argument_group("what the EEG does not say itself")
    eeg.add_argument("--montage", help="one of MNE's built-in montages, or a file of positions")
    eeg.add_argument("--channels", type=_names, metavar="Fp1,Fp2,...", help="the EEG channels' sites, in order")
    eeg.add_argument("--unit", help="V, mV, uV or nV, where none or a wrong one is stated")
    eeg.add_argument("--sfreq", type=float, help="Hz, where none or a wrong one is stated")
    eeg.add_argument("--baseline", type=user_path, nargs="+", help="resting recordings, for a model trained with one")
    return parser


def add_recordings(parser: ArgumentParser) -> None:
    parser.add_argument("recordings", type=user_path, nargs="+", help="one person's files, or a manifest")
    parser.add_argument("--annotations", action="store_true", help="take each annotated stretch as a trial")
    parser.add_argument("--markers", type=user_path, help="a table of the markers at which trials begin")


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """Those of the two functions above, as a model's keywords."""
    names = ("montage", "channels", "unit", "sfreq", "baseline", "annotations", "markers")
    return {name: value for name, value in vars(arguments).items() if name in names}


def _names(text: str) -> list[str]:
    """With or without the brackets of data.channels."""
    return [name.strip() for name in text.strip("[] ").split(",")]


@contextmanager
def importing() -> Iterator[None]:
    """Around a command's imports. The garbage collector would spend a second on searching torch's objects."""
    is_first = "torch" not in sys.modules  # else this is a longer-lived program, whose garbage must not be frozen
    if is_first:
        share_busy_cores()
    gc.disable()
    try:
        yield
    finally:
        if is_first:
            gc.freeze()
        gc.enable()


def share_busy_cores() -> None:
    """OpenMP's threads spin while they wait, which is up to a quarter faster on idle cores and far slower on busy ones.

    It reads this choice once, as torch loads. No result depends on it.
    """
    if "OMP_WAIT_POLICY" in os.environ:
        return
    import psutil

    from emo_ssl.processes import threads_asked

    threads = threads_asked(psutil.cpu_count(logical=False) or 1)
    if threads > 1 and sum(1 - busy / 100 for busy in psutil.cpu_percent(0.05, percpu=True)) < threads - 0.5:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


@contextmanager
def short_errors() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot spell must not end the run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}. Check the path, its permissions and the disk's free space.")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "DefaultCPUAllocator" not in str(error):  # torch's MemoryError
            raise
        sys.exit("Error: This needs more memory than is free. Lower the sizes that you set, or use a larger machine.")
    except KeyboardInterrupt:
        print("Stopped. The same command continues from here.", file=sys.stderr)
        sys.exit(130)
