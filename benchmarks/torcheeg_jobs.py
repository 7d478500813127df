"""Giving TorchEEG a job in its own environment, and finding its fastest settings by trying them."""

import atexit
import json
import subprocess
import time
from functools import cache
from itertools import product
from tempfile import TemporaryFile, mkdtemp

from joblib import cpu_count

from benchmarks.processes import ROOT, scratch, watched
from benchmarks.timing import CLOCK
from tests.layouts import write_deap, write_faced

TORCHEEG = "TorchEEG 1.1.3"
_PYTHON = ROOT / "benchmarks/.venv/bin/python"
CORES = 1 if CLOCK is time.process_time else min(4, cpu_count())  # CPU time would leave its workers out
SUBJECTS = max(2, CORES)  # it gives each worker whole files
WORKERS = (0, CORES) if CORES > 1 else (0,)
LOADER_WORKERS = tuple(range(CORES + 1)) if CORES > 1 else (0,)
IO_MODES = ("lmdb", "pickle")  # the third, memory, keeps no cache; `in_memory` gives its speed of reading
_TRIED_ON_S = {"signals": 20, "own_de": 2, "equal_de": 10, "faced": 15}  # of each trial


def seconds(job, **settings):
    """Of one of the functions in torcheeg_side.py, in a process that has started and has its workers ready."""
    process, messages = _server()
    print(_as_json(job, settings), file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        messages.seek(0)
        raise SystemExit(f"TorchEEG failed in {job}:\n{messages.read()[-2000:]}")
    return float(answer)


def whole_process(job, **settings):
    return watched([*_command(), _as_json(job, settings)])


def fastest(measure, rounds=1, **choices):
    """The combination of these choices for which `measure` returns least."""
    combinations = [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]
    return min(combinations, key=lambda settings: min(measure(**settings) for _ in range(rounds)))


def prepare(kind, root, **storage):
    return seconds("dataset", kind=kind, root=root, io_path=new_cache(root), **storage)


def new_cache(root):
    return f"{mkdtemp(dir=root.parent)}/cache"


@cache
def best_storage(kind):
    """The `io_mode` and `num_worker` that prepare short trials fastest."""
    with scratch() as folder:
        root = (write_faced if kind == "faced" else write_deap)(folder / "data", SUBJECTS, _TRIED_ON_S[kind])
        prepare(kind, root, io_mode="pickle", num_worker=WORKERS[-1])  # starts the workers
        return fastest(lambda **storage: prepare(kind, root, **storage), io_mode=IO_MODES, num_worker=WORKERS)


def named(settings):
    return f"{TORCHEEG} ({', '.join(f'{key}={value}' for key, value in settings.items())})"


def _as_json(job, settings):
    return json.dumps([job, settings], default=str)


def _command():
    if not _PYTHON.exists():
        raise SystemExit("TorchEEG is not installed. Run these rows through make bench.")
    return [_PYTHON, "-m", "benchmarks.torcheeg_side", CLOCK.__name__]


@cache
def _server():
    messages = TemporaryFile("w+")  # noqa: SIM115
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": messages}
    process = subprocess.Popen(_command(), cwd=ROOT, text=True, **pipes)
    atexit.register(process.communicate)
    return process, messages
