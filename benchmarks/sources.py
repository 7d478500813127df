"""Pretraining's batches from several sources, beside those from one."""

import itertools
import sys

from benchmarks.processes import scratch, watched
from benchmarks.table import Row, gigabytes
from benchmarks.timing import medians, timed
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.loader import EpochSampler, Loader
from emo_ssl.data.samplers import Shuffled
from emo_ssl.data.sources import open_together, pooled
from emo_ssl.dsp.caps import DEAP
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.synthetic import Synthetic

CAPS = ("deap", "10-20", "dreamer")
_ONE_EPOCH = """
import sys
from pathlib import Path

from benchmarks.sources import loader_of

for _ in loader_of(["deap"] * int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])):
    pass
"""


def loader_of(caps, n_subjects, cache):
    """Shuffled batches on DEAP's cap, from a source with each of these caps. Together they have so many subjects."""
    readers = {
        str(seed): Synthetic(n_subjects=n_subjects // len(caps), n_stimuli=10, seconds=60, cap=cap, seed=seed)
        for seed, cap in enumerate(caps)
    }
    stores = open_together(readers, Preprocessing(), cache)
    windows = pooled(
        {name: Dataset.of(readers[name], store.as_cap(DEAP)) for name, store in stores.items()}, 0.5
    ).windows
    return Loader(windows, EpochSampler(windows, Shuffled(batch_size=128), seed=0))


def batches():
    def epochs(loader):
        numbers = itertools.count()

        def epoch():
            loader.sampler.set_epoch(next(numbers))
            for _ in loader:
                pass

        seconds = timed(epoch, calls=5)
        return lambda: sum(map(len, loader.steps)) / seconds()

    with scratch() as cache:
        one, *threes = medians(
            *(epochs(loader_of(caps, 9, cache)) for caps in (CAPS[:1], CAPS[:1] * 3, CAPS)), rounds=7
        )
    for work, rate in zip(("one cap", "32, 19 and 14 electrodes"), threes, strict=True):
        ours, baseline = f"{rate:,.0f} windows/s", f"one source, {one:,.0f} windows/s"
        yield Row(f"Batches from three sources with {work}", ours, baseline, f"{100 * rate / one:.0f} %")


def memory(n_subjects=12):
    with scratch() as cache:
        peaks = []
        for count in (1, n_subjects):
            loader_of(["deap"] * count, n_subjects, cache)  # so that preparing does not count
            peaks.append(watched([sys.executable, "-c", _ONE_EPOCH, count, n_subjects, cache]).peak_bytes)
    one, many = peaks
    work = f"Peak memory for an epoch of {n_subjects} subjects, each a source"
    yield Row(work, gigabytes(many), f"as one source, {gigabytes(one)}", f"{100 * many / one:.0f} %")
