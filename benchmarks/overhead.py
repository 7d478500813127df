"""What a user waits for besides the model: start-up, and a run's own bookkeeping."""

import gc
from contextlib import ExitStack
from functools import partial, wraps
from importlib import import_module
from unittest.mock import patch

import torch

from benchmarks.processes import command, scratch
from benchmarks.table import Row, duration
from benchmarks.timing import medians, now, timed
from emo_ssl.data.building import open_store
from emo_ssl.methods import modules
from emo_ssl.methods.gscl import modules as gscl_pretraining
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.driver import run_experiment

COMMANDS = ("prepare", "run", "study", "report", "predict", "calibrate", "live")
SMALL_FOLDS = ("method=region_transformer", "data.n_subjects=2", "protocol=within_subject", "protocol.n_folds=3")
RUNS = {
    "one fold of GSCL": ("method=gscl", "folds=0"),
    "six small folds": SMALL_FOLDS,
    "six small folds, logger=none": (*SMALL_FOLDS, "logger=none"),
}
MODEL_METHODS = ("losses", "probabilities", "embed", "explain")


def start_up():
    def seconds(*arguments, **options):
        return lambda: command(*arguments, **options).seconds

    *helps, error = medians(
        *(seconds(name, "--help") for name in COMMANDS), seconds("run", "method.widht=8", fails=True), rounds=3
    )
    slowest, name = max(zip(helps, COMMANDS, strict=True))
    yield Row(f"`--help` of the slowest command ({name})", duration(slowest))
    yield Row("A config error", duration(error))


def whole_run():
    _run("method=gscl", "folds=0", "budget=smoke")  # imports, and other costs of the first use
    gc.freeze()  # as a command does after its imports
    for name, overrides in RUNS.items():
        total, in_model = _run(*overrides, "budget=quick")
        baseline, result = f"the model's compute, {duration(in_model)}", f"{1 - in_model / total:.0%} outside it"
        yield Row(f"Whole run at budget=quick, {name}", duration(total), baseline, result)


def _run(*overrides):
    """Its seconds from a prepared store, and those of them in the augmentations, losses, gradients and optimiser."""
    with scratch() as folder, ExitStack() as patches:
        places = f"cache_dir={folder / 'cache'}", f"output_dir={folder / 'run'}"
        experiment = compose_experiment("data=synthetic", "accelerator=cpu", "launcher=serial", *places, *overrides)
        open_store(experiment.data, experiment.preprocessing, experiment.cache_dir)
        computing = [(stage.module, name) for stage in experiment.method.stages() for name in MODEL_METHODS]
        computing += [(torch.autograd, "backward"), (import_module("torch.optim.adam"), "adam")]
        computing += [(gscl_pretraining, "clip_distances"), (modules, "blur_subjects")]  # both run before `losses`
        stopwatch = _Stopwatch()
        for owner, name in computing:
            if hasattr(owner, name):
                patches.enter_context(patch.object(owner, name, stopwatch.around(getattr(owner, name))))
        return timed(partial(run_experiment, experiment))(), stopwatch.seconds


class _Stopwatch:
    """Sums the time in the functions that it wraps, which may call each other."""

    def __init__(self):
        self.seconds = 0.0

    def around(self, function):
        @wraps(function)
        def wrapped(*arguments, **options):
            so_far, started = self.seconds, now()
            result = function(*arguments, **options)
            self.seconds = so_far + now() - started
            return result

        return wrapped
