"""Preparing DEAP and FACED, and drawing batches, beside TorchEEG at its best settings."""

import itertools
import os
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp

import numpy as np

from benchmarks import torcheeg_jobs as torcheeg
from benchmarks.processes import command, scratch, watched
from benchmarks.table import Row, duration, speedup
from benchmarks.timing import medians, timed
from benchmarks.torcheeg_jobs import SUBJECTS, best_storage, named
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.loader import EpochSampler, Loader
from emo_ssl.data.samplers import Shuffled
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.deap import DEAP
from tests.layouts import write_deap, write_faced

TORCHEEG_SUBJECTS = 4  # of FACED; its time is scaled from these
BATCH = 128

_BUILD_FACED = """
import sys
from pathlib import Path

from emo_ssl.data.building import open_store
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.faced import FACED

open_store(FACED(root=sys.argv[1]), Preprocessing(), Path(sys.argv[2]))
"""


def signals():
    best = best_storage("signals")
    with _deap(SUBJECTS) as root:
        theirs = partial(torcheeg.prepare, "signals", root, **best)
        ours, theirs = medians(timed(partial(_prepare, root, "signals")), theirs, rounds=3)
    yield speedup("Prepare DEAP's signals, per subject", ours / SUBJECTS, named(best), theirs / SUBJECTS)


def entropy():
    with _deap(SUBJECTS) as root:
        best, ours = best_storage("equal_de"), timed(partial(_prepare, root, "de"))
        _require_equal_features(root, best)
        with_ours, with_theirs = medians(
            ours, partial(torcheeg.prepare, "equal_de", root, **best), rounds=3, warm_ups=0
        )
        baseline = f"{named(best)} with SciPy's filters"
        yield speedup("The same with equal DE features", with_ours / SUBJECTS, baseline, with_theirs / SUBJECTS)

        # Its own transform takes most of a minute, so it runs once, between ours.
        best = best_storage("own_de")
        before, theirs, after = ours(), torcheeg.prepare("own_de", root, **best), ours()
    work = "The same against TorchEEG's own DE, which is not equal"
    yield speedup(work, median([before, after]) / SUBJECTS, named(best), theirs / SUBJECTS)


def batches():
    # One subject's epoch is 19 steps, too few to make up for starting it.
    with _deap(4) as root:
        windows = _prepare(root, "signals").windows
        loader = Loader(windows, EpochSampler(windows, Shuffled(batch_size=BATCH), seed=0))
        numbers = itertools.count()

        def epoch():
            loader.sampler.set_epoch(next(numbers))
            for _ in loader:
                pass

        caches = {mode: torcheeg.new_cache(root) for mode in torcheeg.IO_MODES}

        def their_epoch(io_mode, loader_workers):
            stored = "pickle" if io_mode == "memory" else io_mode
            data = {"kind": "signals", "root": root, "io_path": caches[stored], "io_mode": stored}
            reading = {"batch_size": BATCH, "loader_workers": loader_workers, "in_memory": io_mode == "memory"}
            return torcheeg.seconds("epoch", **data, **reading)

        modes = (*torcheeg.IO_MODES, "memory")
        best = torcheeg.fastest(their_epoch, rounds=2, io_mode=modes, loader_workers=torcheeg.LOADER_WORKERS)
        # Twenty of our epochs last about as long as one of theirs, so both are timed on cores that are awake.
        ours, theirs = medians(timed(epoch, calls=20), partial(their_epoch, **best), rounds=5)
    ours_rate, their_rate = (f"{len(windows) / seconds:,.0f} windows/s" for seconds in (ours, theirs))
    yield Row(f"Shuffled batches of {BATCH}", ours_rate, f"{named(best)}, {their_rate}", f"{theirs / ours:.1f}x")


def faced(subjects=123):
    with scratch() as folder:
        few = write_faced(folder / "few", range(TORCHEEG_SUBJECTS), seconds=30)
        root, cache = write_faced(folder / "all", range(subjects), seconds=30), folder / "cache"
        os.sync()  # or both would wait for these files to reach the disk
        best = best_storage("faced")
        before = torcheeg.prepare("faced", few, **best)
        ours = watched([sys.executable, "-c", _BUILD_FACED, root, cache])  # a process, for its peak memory
        theirs = (before + torcheeg.prepare("faced", few, **best)) / 2 * subjects / TORCHEEG_SUBJECTS
        same_store = "method=gscl", "preprocessing.band=null", "preprocessing.normalize=none", f"cache_dir={cache}"
        summary = command("prepare", "data=faced", f"data.root={root}", *same_store)
    baseline = f"{named(best)}, {duration(theirs)} (from {TORCHEEG_SUBJECTS} subjects)"
    yield Row(f"Prepare {subjects} subjects of FACED, signals", str(ours), baseline, f"{theirs / ours.seconds:.1f}x")
    yield Row("`prepare`'s checks and figure on that store", str(summary))


@contextmanager
def _deap(subjects):
    with scratch() as folder:
        root = write_deap(folder / "deap", subjects, seconds=60)
        os.sync()  # or the first to write would wait for these files to reach the disk
        yield root


def _prepare(root, features):
    """Into an empty cache."""
    reader = DEAP(root=root)
    return Dataset.of(reader, open_store(reader, Preprocessing(features=features), Path(mkdtemp(dir=root.parent))))


def _require_equal_features(root, storage):
    """Within 0.01 nats, but for a trial's first and last windows, where the two ways to filter pad differently."""
    out = root.parent / "theirs.npy"
    torcheeg.seconds("first_windows", out=out, kind="equal_de", root=root, io_path=torcheeg.new_cache(root), **storage)
    theirs = np.load(out)  # (windows, electrodes, bands)
    ours = _prepare(root, "de").windows.store.rows.reshape(-1, *theirs.shape[:0:-1])[: len(theirs)].swapaxes(1, 2)
    np.testing.assert_allclose(ours[1:-1], theirs[1:-1], atol=0.01)
