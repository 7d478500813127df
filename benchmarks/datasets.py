"""Every command, whole, on files with each dataset's layout and shapes, and on twice as many."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.processes import command, scratch
from benchmarks.table import Row, duration, gigabytes
from emo_ssl.dsp import caps
from tests import layouts

MEMORY_LIMIT = 2 * 10**9
RECORDING_S = 600


def _single_noise(slot):
    return layouts.noise(slot).astype(np.float32)  # halves the largest files


class Shape(NamedTuple):
    write: Callable  # of a folder and a number of subjects; returns data.root
    data: str
    method: str
    cap: tuple[str, ...]
    few_subjects: int
    all_subjects: int


SHAPES = {
    "deap": Shape(partial(layouts.write_deap, seconds=60), "deap", "gscl", caps.DEAP, 4, 32),
    "dreamer": Shape(partial(layouts.write_dreamer, seconds=207), "dreamer", "bsp_net", caps.DREAMER, 4, 23),
    "seed": Shape(
        partial(layouts.write_seed, seconds=226, signal=_single_noise), "seed", "region_transformer", caps.SEED, 1, 15
    ),
    "mped": Shape(
        partial(layouts.write_mped, seconds=120, signal=_single_noise), "mped", "hyperbolic", caps.SEED, 2, 23
    ),
}


def growth(name):
    shape = SHAPES[name]
    few, twice = (_commands(shape, n * shape.few_subjects) for n in (1, 2))
    for step, usage in twice.items():
        time, memory = (larger / smaller for larger, smaller in zip(usage, few[step], strict=True))
        work = f"`{step}`, {name}, {2 * shape.few_subjects} subjects"
        yield Row(work, str(usage), f"half of them, {few[step]}", f"{time:.1f}x time, {memory:.1f}x memory")


def full_size(name):
    shape = SHAPES[name]
    for step, usage in _commands(shape, shape.all_subjects).items():
        yield Row(f"`{step}`, {name}, {shape.all_subjects} subjects", str(usage))


def larger_than_memory():
    data = ("data=synthetic", "data.cap=seed", "data.sfreq=200", "data.n_subjects=15", "data.seconds=226")
    with scratch() as folder:
        settings = (*data, "method=gscl", "budget=smoke", "folds=0", "accelerator=cpu", "logger=none")
        places = f"cache_dir={folder / 'cache'}", f"output_dir={folder / 'run'}"
        usage = command("run", *settings, *places, memory_limit=MEMORY_LIMIT)
        store = sum(file.stat().st_size for file in folder.glob("cache/stores/*/*"))
    work = f"Prepare and train on a store of {gigabytes(store)}, with {gigabytes(MEMORY_LIMIT)} to allocate"
    yield Row(work, duration(usage.seconds), result="trains")


def _commands(shape, subjects):
    """Each command's usage. The study's first run is the one already trained, and its second fine-tunes anew."""
    with scratch() as folder:
        data = (f"data={shape.data}", f"data.root={shape.write(folder / 'data', subjects)}")
        settings = (*data, "protocol=trial_split", "budget=quick", f"cache_dir={folder / 'cache'}")
        method, study = f"method={shape.method}", folder / "study.yaml"
        study.write_text(f"title: Labels\nbase: {method}\naxes:\n  label_fraction: [1.0, 0.5]\n")
        signal = layouts.noise(layouts.Slot(0, 0, 0, len(shape.cap), 200 * RECORDING_S, 200))
        recording = layouts.write_edf(folder / "recording.edf", signal, shape.cap, 200)
        if shape.method == "hyperbolic":  # it adapts to a session, so it must be told the trials
            rows = [(recording, 1, f"film {start}", start, 40) for start in range(0, RECORDING_S, 40)]
            header = ("file", "subject", "stimulus", "start_s", "duration_s")
            recording = layouts.write_csv(folder / "session.csv", [header, *rows])
        return {
            "prepare": command("prepare", method, *settings),
            "run": command("run", method, *settings, f"output_dir={folder / 'run'}"),
            "study": command("study", study, *settings, f"output_dir={folder / 'study'}"),
            "report": command("report", folder / "run", "--out", folder / "report"),
            "predict": command("predict", folder / "run", recording, "--out", folder / "scores.csv"),
        }
