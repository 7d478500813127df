"""The checks. Each returns what it measured, or raises."""

import os
import platform
import sys
from contextlib import ExitStack, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from shutil import rmtree
from unittest.mock import Mock, patch
from uuid import uuid4

import numpy as np
import pandas as pd
import torch
from torch._dynamo.utils import counters

import emo_ssl
from benchmarks import steps
from benchmarks.gpu_check.agreement import DrawnOnCpu, error, require, require_same_step, take_step
from benchmarks.gpu_check.command import Unavailable
from emo_ssl import predict as command
from emo_ssl.data.loader import drop_resident_data
from emo_ssl.errors import UserError
from emo_ssl.evaluation.results import HISTORY
from emo_ssl.inference.cuda import ask_driver, has_usable_cuda
from emo_ssl.methods.base import Training
from emo_ssl.methods.fitting import Fitting
from emo_ssl.methods.modules import StageModule
from emo_ssl.nn.tf32 import tf32
from emo_ssl.runner.config_tree import CONFIG_DIR
from emo_ssl.runner.devices import release_gpu_memory
from emo_ssl.runner.forecast import forecast, resized, stand_in_loader, stand_ins, untrained
from emo_ssl.runner.memory import HEADROOM, gibibytes, require_memory
from emo_ssl.runner.plan import Plan
from emo_ssl.storage import read_json
from emo_ssl.training import callbacks, compiling
from emo_ssl.training.precision import has_fast_bf16

CPU = torch.device("cpu")
PAPERS = ["gscl", "bsp_net", "hyperbolic", "region_transformer"]
OTHERS = sorted({path.stem for path in (CONFIG_DIR / "method").glob("*.yaml")} - {*PAPERS, "sgmc_seed"})
BENCHMARKS = ["dtw", "region", "hyperbolic", "gscl", "bsp_net"]
ON_SEED = {"gscl_seed", "hyperbolic", "clisa", "region_transformer", "dgcnn", "dann"}  # the others on DEAP's shape
NEED_BRAINDECODE = {"conformer", "tsception"}
SHAPES = {"deap": ["data.cap=deap", "data.sfreq=128"], "seed": ["data.cap=seed", "data.sfreq=200"]}
# Six people train, which fills GSCL's batch of 2,048 windows and the hyperbolic pipeline's of 28 clips.
PAPER_SIZE = ["budget=paper", "data.n_subjects=9", "data.n_stimuli=34", "data.seconds=10"]
SMOKE_SIZE = ["budget=smoke", "data.n_subjects=9", "data.n_stimuli=6", "data.seconds=4"]
SMALL_BATCHES = ["method.pretrain.batch_size=8", "method.finetune.batch_size=8"]
COMPARED_WINDOWS = 8  # along a batch's longest axis, where the CPU must take the same step
PROBABILITY_TOLERANCE = 1e-3
UNFORECAST_BYTES = 2**30  # DTW's tables, the libraries' workspaces and prediction


class Rig:
    """The device under test, and runs on synthetic EEG."""

    def __init__(self, on_cpu, folder):
        if not on_cpu and not has_usable_cuda(required=True):
            raise UserError("torch finds no NVIDIA GPU here. To try the checks on the CPU: make gpu-check CHECKS=--cpu")
        self.on_cpu, self.folder, self.device = on_cpu, folder, CPU if on_cpu else torch.device("cuda")

    def describe(self):
        versions = [f"emo_ssl {emo_ssl.__version__}", f"Python {platform.python_version()}"]
        versions.append(f"torch {torch.__version__}")
        for name in ("triton", "lightning"):
            with suppress(metadata.PackageNotFoundError):
                versions.append(f"{name} {metadata.version(name)}")
        software = f"{', '.join(versions)}; {platform.platform()}."
        if self.on_cpu:
            return f"No GPU was tested: this is the CPU, at smoke size.\n{software}"
        card, (free, total) = torch.cuda.get_device_properties(0), torch.cuda.mem_get_info()
        return (
            f"{card.name}, compute capability {card.major}.{card.minor}, {gibibytes(free)} of {gibibytes(total)} free. "
            f"Driver {ask_driver('driver_version') or 'unknown'}, CUDA {torch.version.cuda}, "
            f"cuDNN {torch.backends.cudnn.version()}.\n{software}"
        )

    def experiment(self, method, *overrides, epochs=2, n_steps=3):
        """With the published networks and batches, but few steps. Nothing that it trains is in the cache."""
        shape = SHAPES["seed" if method in ON_SEED else "deap"]
        common = [f"method={method}", "data=synthetic", *(SMOKE_SIZE if self.on_cpu else [*PAPER_SIZE, *shape])]
        common += ["protocol=subject_kfold", "folds=[0]", "preprocessing.ica=false", "logger=none", "launcher=serial"]
        common += [f"accelerator={self.device.type}", f"cache_dir={self.folder / 'cache'}"]
        experiment = emo_ssl.compose_experiment(*common, f"output_dir={self.folder / uuid4().hex}", *overrides)
        shorter = {"epochs": epochs, "min_steps": n_steps, "max_steps": n_steps, "patience": None}
        groups = [group for group, settings in experiment.method if isinstance(settings, Fitting)]
        rmtree(experiment.cache_dir / "stages", ignore_errors=True)
        return experiment.changed({f"method.{group}.{key}": shorter[key] for group in groups for key in shorter})

    def compiler(self):
        """On a CPU the step is only traced, since generating code would take minutes."""
        real = torch.compile

        def traced(function, fullgraph, **_):
            return real(function, fullgraph=fullgraph, backend="eager")

        return patch.object(torch, "compile", traced) if self.on_cpu else ExitStack()


def run(experiment):
    """What each stage of the first fold used, and all folds' training losses, epoch by epoch."""
    results = emo_ssl.run_experiment(experiment)
    require(results["device"] == experiment.accelerator, f"it ran on {results['device']}")
    histories = map(read_json, sorted(experiment.output_folder.glob(f"models/*/{HISTORY}")))
    losses = [row["train_loss"] for history in histories for rows in history.values() for row in rows]
    return results["folds"][0]["training"], losses


@patch("emo_ssl.training.precision.FEWEST_STEPS", 0)  # so that it takes the precision of a full run
def whole_run(method, rig):
    """Under default settings. The saved model must then predict on the CPU what it predicts on the card."""
    if method in NEED_BRAINDECODE and not find_spec("braindecode"):
        raise Unavailable("it needs the extra 'braindecode'")
    experiment = rig.experiment(method)
    plan = Plan(experiment)
    drop_resident_data()
    try:
        stages = [each.forecast for each in require_memory(plan, plan.folds[:1], rig.device).stages]
    except UserError as refusal:
        raise Unavailable(f"refused before training. {refusal}") from refusal
    expected = replace(forecast(plan, rig.device), stages=stages).peak_bytes
    if not rig.on_cpu:
        torch.cuda.reset_peak_memory_stats()
    used, _ = run(experiment)
    parts = [f"{each.stage.name}, {each.n_windows} windows, {_in_words(used[each.stage.name])}" for each in stages]
    if not rig.on_cpu:
        parts.append(within_forecast(torch.cuda.max_memory_allocated(), expected))
    test = plan.folds[0].split.test
    some = test[np.unique(test.trial, return_index=True)[1][:COMPARED_WINDOWS]]
    networks = [emo_ssl.Model.load(experiment.output_folder, place).network for place in (rig.device.type, "cpu")]
    parts.append(_same_probabilities(*(network.probabilities(network.inputs(some)) for network in networks)))
    return "; ".join(parts)


def within_forecast(peak, expected):
    words = f"peak {gibibytes(peak)}, forecast {gibibytes(expected)}"
    require(peak <= HEADROOM * expected + UNFORECAST_BYTES, f"the forecast is too low: {words}")
    return words


def _in_words(used):
    return " ".join([used["precision"], *(name for name, value in used.items() if value is True)])


def _same_probabilities(on_card, on_cpu):
    difference = np.abs(on_card - on_cpu).max()
    words = f"predictions differ from the CPU's by {difference:.0e}"
    require(difference <= PROBABILITY_TOLERANCE, words)
    return words


def same_step(method, rig):
    """Each stage's first step, at the published width: the card against the CPU, and bf16 against float32."""
    plan, parts = Plan(rig.experiment(method)), []
    for stage, module, _ in untrained(plan):
        if not isinstance(stage, Training):
            continue
        train, _ = plan.loaders(stage, plan.folds[0].split, 0)
        module.calibrate(stand_ins(train.windows, module.task))

        def step(device, precision="float32", module=module, train=train):
            (batch,) = stand_in_loader(train, module, device).batches([resized(train, COMPARED_WINDOWS)])
            copy = deepcopy(module).to(device).train()
            with tf32(enabled=False), DrawnOnCpu():
                return take_step(copy, batch, precision)

        expected = step(CPU)
        parts.append(require_same_step(stage.name, step(rig.device), expected, "float32"))
        if rig.on_cpu or has_fast_bf16(rig.device):
            parts.append(require_same_step("in bf16", step(rig.device, "bf16"), expected, "bf16"))
    return "; ".join(parts)


def learning(rig, method, *overrides):
    """A run that is long enough for the loss to fall, so that weights which are not updated would show."""
    return rig.experiment(method, "precision=float32", *overrides, epochs=4, n_steps=5 if rig.on_cpu else 25)


def _same_losses(losses, expected, tolerance):
    words = f"the loss falls from {losses[0]:.3g} to {losses[3]:.3g}"
    require(len(losses) == len(expected), f"it has {len(losses)} epochs, not {len(expected)}")
    require(losses[3] < losses[0], f"it does not learn: {words}")
    words += f", and differs by {error(losses, expected):.0e}"
    require(error(losses, expected) <= tolerance, f"{words}; allowed is {tolerance:g}")
    return words


def bf16(rig):
    if not (rig.on_cpu or has_fast_bf16(rig.device)):
        raise Unavailable("this card has no bf16")
    _, expected = run(learning(rig, "region_transformer"))
    used, losses = run(learning(rig, "region_transformer", "precision=bf16"))
    require(used["classify"]["precision"] == "bf16" and losses != expected, "bf16 was not used")
    return f"{_same_losses(losses, expected, 0.1)} from float32's"


def recompute(rig):
    _, expected = run(rig.experiment("bsp_net", "precision=float32", "recompute=false", *SMALL_BATCHES))
    used, losses = run(rig.experiment("bsp_net", "precision=float32", "recompute=true", *SMALL_BATCHES))
    require(all(stage["recomputed"] for stage in used.values()), "activations were not recomputed")
    words = f"the losses differ by {error(losses, expected):.0e} from those with kept activations"
    require(error(losses, expected) <= 0.05, words)
    return words


def resume(rig):
    _, expected = run(learning(rig, "dgcnn"))
    experiment, begun = learning(rig, "dgcnn"), []

    def begin(module):
        begun.append(module.current_epoch)
        if begun == [0, 1, 2]:
            raise KeyboardInterrupt

    with (
        patch.object(StageModule, "on_train_epoch_start", begin),
        patch.multiple(callbacks, CHECKPOINT_EVERY_S=0, CHECKPOINT_TIME_SHARE=float("inf")),
    ):
        with suppress(KeyboardInterrupt):
            run(experiment)
        _, losses = run(experiment)
    require(begun == [0, 1, 2, 2, 3], f"interrupted in epoch 2, it began the epochs {begun}")
    return f"{_same_losses(losses, expected, 0.01)} from an uninterrupted run's"


def predict(rig):
    """The command, on a recording."""
    import mne

    run(experiment := rig.experiment("eegnet"))
    model, recording, table = emo_ssl.Model.load(experiment.output_folder, "cpu"), "new_raw.fif", "new.csv"
    electrodes = list(model.card.electrodes)
    volts = 2e-5 * np.random.default_rng(0).standard_normal((len(electrodes), 20 * 256))
    mne.io.RawArray(volts, mne.create_info(electrodes, 256, "eeg")).save(experiment.output_folder / recording)
    recording, table = experiment.output_folder / recording, experiment.output_folder / table
    arguments = [experiment.output_folder, recording, "--out", table, "--accelerator", rig.device.type]
    with patch.object(sys, "argv", ["predict", *map(str, arguments)]):
        command.predict(command.parse_arguments())
    return _same_probabilities(_probabilities(pd.read_csv(table)), _probabilities(model(recording).windows))


def _probabilities(table):
    return table.filter(regex="^p_").to_numpy()


def side_by_side(rig):
    """Two workers on the one card."""
    _, expected = run(learning(rig, "dgcnn", "folds=[0,1]"))
    experiment = learning(rig, "dgcnn", "folds=[0,1]", "launcher=local", "launcher.workers=2")
    with patch.object(StageModule, "on_train_start", _only_elsewhere(StageModule.on_train_start)):
        _, losses = run(experiment)
    return f"{_same_losses(losses, expected, 0.01)} from that of one fold after the other"


def _only_elsewhere(hook):
    here = os.getpid()

    def guarded(module):
        require(os.getpid() != here, "a fold did not go to a worker")
        hook(module)

    return guarded


def compile_once(rig):
    """Several folds through the driver, with CUDA graphs."""
    _, expected = run(learning(rig, "region_transformer", "folds=[0,1]", "compile=false"))
    counters.clear()
    with rig.compiler():
        run(learning(rig, "region_transformer", "compile=true"))
        for_one_fold = counters["stats"]["unique_graphs"]
        used, losses = run(learning(rig, "region_transformer", "folds=[0,1]", "compile=true"))
    require(used["classify"]["compiled"] and for_one_fold, "it was not compiled")
    require(counters["stats"]["unique_graphs"] == for_one_fold, "a later fold was compiled again")
    has_graphs = used["classify"]["cuda_graphs"] and not counters["inductor"]["cudagraph_skips"]
    require(rig.on_cpu or has_graphs, "it was compiled, but not run as a CUDA graph")
    return f"once for all folds; {_same_losses(losses, expected, 0.05)} from the uncompiled run's"


def fall_back(rig):
    """The worst way for compile=auto to fail: a capture breaks off in mid-training. The run must end as without it."""
    _, expected = run(learning(rig, "mlp", "compile=false"))
    broke = []

    def breaking(module, batch):
        if module.current_epoch < 2:
            return module.losses(batch)
        broke.append(True)
        if rig.on_cpu:
            raise RuntimeError("a capture that fails on purpose")
        with torch.cuda.graph(torch.cuda.CUDAGraph(), capture_error_mode="thread_local"):
            torch.rand(1, device=rig.device).item()  # no capture may wait for the card
        return module.losses(batch)

    compilation = compiling.Compilation(uuid4().hex, cuda_graphs=False, is_required=False)
    with (
        patch("emo_ssl.training.stage.choose_compilation", return_value=compilation),
        patch.object(compiling, "_compiled_losses", Mock(return_value=breaking)),
    ):
        used, losses = run(learning(rig, "mlp"))
    require(broke == [True] and not used["classify"]["compiled"], "it did not fall back")
    return f"after a failed capture {_same_losses(losses, expected, 0.01)} from the uncompiled run's"


def speed(benchmark, rig):
    """The benchmark's rows. As in training, a compiled step must first give the uncompiled one's gradient."""
    if rig.on_cpu and benchmark is not steps.region:
        raise Unavailable("it has no smoke size")
    drop_resident_data()
    release_gpu_memory()
    torch.manual_seed(0)
    try:
        with rig.compiler(), patch.multiple(steps, ON_GPU=True, GPU_ROUNDS=1 if rig.on_cpu else steps.GPU_ROUNDS):
            return "; ".join(f"{row.work}: {row.ours}; {row.baseline}; {row.result}" for row in benchmark())
    except torch.OutOfMemoryError as shortage:
        raise Unavailable("the card cannot hold our step beside the plain one") from shortage


# Compiling takes most of the time, so it comes last.
CHECKS = {
    **{method: partial(whole_run, method) for method in PAPERS},
    **{f"step:{method}": partial(same_step, method) for method in PAPERS},
    **{"bf16": bf16, "recompute": recompute, "resume": resume, "predict": predict, "side-by-side": side_by_side},
    **{method: partial(whole_run, method) for method in OTHERS},
    "fall-back": fall_back,
    "compile": compile_once,
    **{f"speed:{name}": partial(speed, getattr(steps, name)) for name in BENCHMARKS},
}
