"""Preparing DEAP and drawing batches from it, beside TorchEEG."""

import itertools
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.processes import ROOT, scratch
from benchmarks.table import Row, speedup
from benchmarks.timing import CLOCK, medians, timed
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.loader import EpochSampler, Loader
from emo_ssl.data.samplers import Shuffled
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.deap import DEAP
from tests.layouts import write_deap

TORCHEEG_PYTHON = ROOT / "benchmarks/.venv/bin/python"
TORCHEEG = "TorchEEG 1.1.3"


def signals():
    with _subjects(1) as (prepare, torcheeg):
        ours, theirs = medians(timed(partial(prepare, "signals")), partial(torcheeg, "signals"), rounds=3)
    yield speedup("Prepare one DEAP subject, signals", ours, TORCHEEG, theirs)


def entropy():
    with _subjects(1) as (prepare, torcheeg):
        ours = timed(partial(prepare, "de"))
        ours()
        # TorchEEG takes most of a minute, so it runs once, between ours.
        before, theirs, after = [ours(), ours()], torcheeg("de"), [ours(), ours()]
    yield speedup("The same with DE features", median(before + after), TORCHEEG, theirs)


def batches():
    # One subject's epoch is 19 steps, too few to make up for starting it.
    with _subjects(4) as (prepare, torcheeg):
        windows = prepare("signals").windows
        torcheeg("signals")
        loader = Loader(windows, EpochSampler(windows, Shuffled(batch_size=128), seed=0))
        numbers = itertools.count()

        def epoch():
            loader.sampler.set_epoch(next(numbers))
            for _ in loader:
                pass

        # Twenty of our epochs last about as long as one of theirs, so both are timed on cores that are awake.
        ours, theirs = medians(timed(epoch, calls=20), partial(torcheeg, "epoch"), rounds=5)
    ours_rate, their_rate = (f"{len(windows) / seconds:,.0f} windows/s" for seconds in (ours, theirs))
    yield Row("Shuffled batches of 128", ours_rate, f"{TORCHEEG}, {their_rate}", f"{theirs / ours:.1f}x")


@contextmanager
def _subjects(count):
    """Our way to prepare them into an empty cache, and a function that returns the seconds of a TorchEEG job."""
    if not TORCHEEG_PYTHON.exists():
        raise SystemExit("TorchEEG is not installed. Run these rows through make bench.")
    with scratch() as folder:
        reader = DEAP(root=write_deap(folder / "deap", subjects=count, seconds=60))

        def prepare(features):
            return Dataset.of(reader, open_store(reader, Preprocessing(features=features), Path(mkdtemp(dir=folder))))

        command = [TORCHEEG_PYTHON, "-m", "benchmarks.torcheeg_side", CLOCK.__name__, reader.root, folder]
        with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

            def torcheeg(job):
                print(job, file=worker.stdin, flush=True)
                return float(worker.stdout.readline())

            yield prepare, torcheeg
