"""Preparing DEAP and FACED, and drawing batches, beside TorchEEG."""

import itertools
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

from benchmarks.processes import ROOT, command, scratch, watched
from benchmarks.table import Row, duration, speedup
from benchmarks.timing import CLOCK, medians, timed
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.loader import EpochSampler, Loader
from emo_ssl.data.samplers import Shuffled
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.deap import DEAP
from tests.layouts import write_deap, write_faced

TORCHEEG_PYTHON = ROOT / "benchmarks/.venv/bin/python"
TORCHEEG = "TorchEEG 1.1.3"
TORCHEEG_SUBJECTS = 4  # of FACED; its time is scaled from these

_BUILD_FACED = """
import sys
from pathlib import Path

from emo_ssl.data.building import open_store
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.faced import FACED

open_store(FACED(root=sys.argv[1]), Preprocessing(), Path(sys.argv[2]))
"""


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


def faced(subjects=123):
    with scratch() as folder:
        few = write_faced(folder / "few", range(TORCHEEG_SUBJECTS), seconds=30)
        root, cache = write_faced(folder / "all", range(subjects), seconds=30), folder / "cache"
        os.sync()  # or both would wait for these files to reach the disk
        with _torcheeg(few, folder) as torcheeg:
            before = torcheeg("faced")
            ours = watched([sys.executable, "-c", _BUILD_FACED, root, cache])  # a process, for its peak memory
            theirs = (before + torcheeg("faced")) / 2 * subjects / TORCHEEG_SUBJECTS
        same_store = "method=gscl", "preprocessing.band=null", "preprocessing.normalize=none", f"cache_dir={cache}"
        summary = command("prepare", "data=faced", f"data.root={root}", *same_store)
    baseline = f"{TORCHEEG}, {duration(theirs)} (from {TORCHEEG_SUBJECTS} subjects)"
    yield Row(f"Prepare {subjects} subjects of FACED, signals", str(ours), baseline, f"{theirs / ours.seconds:.1f}x")
    yield Row("`prepare`'s checks and figure on that store", str(summary))


@contextmanager
def _subjects(count):
    """Our way to prepare so many of DEAP's into an empty cache, and TorchEEG's."""
    with scratch() as folder:
        reader = DEAP(root=write_deap(folder / "deap", subjects=count, seconds=60))

        def prepare(features):
            return Dataset.of(reader, open_store(reader, Preprocessing(features=features), Path(mkdtemp(dir=folder))))

        with _torcheeg(reader.root, folder) as torcheeg:
            yield prepare, torcheeg


@contextmanager
def _torcheeg(root, cache):
    """A function that returns the seconds of a TorchEEG job."""
    if not TORCHEEG_PYTHON.exists():
        raise SystemExit("TorchEEG is not installed. Run these rows through make bench.")
    line = [TORCHEEG_PYTHON, "-m", "benchmarks.torcheeg_side", CLOCK.__name__, root, cache]
    with subprocess.Popen(line, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def torcheeg(job):
            print(job, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        yield torcheeg
