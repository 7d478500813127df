"""DTW, and one training step of each method at its published size, beside the plain versions of tests/plain."""

from functools import partial

import torch

from benchmarks.table import speedup
from benchmarks.timing import medians, timed
from emo_ssl.data.loader import DERIVE_VALUES, Batch, Placement
from emo_ssl.data.prefetch import keep_freed_memory
from emo_ssl.data.task import Task
from emo_ssl.dsp import caps
from emo_ssl.nn.dtw import clip_distances
from emo_ssl.nn.regions import six_regions
from emo_ssl.nn.tf32 import tf32
from emo_ssl.recipes import recipe
from emo_ssl.training.compiling import Workload, choose_compilation, compiled
from emo_ssl.training.precision import choose_tf32, faster_precision, has_fast_bf16
from emo_ssl.training.settings import TrainerSettings
from emo_ssl.training.tracing import trace
from tests.plain import bsp_net as plain_bsp_net
from tests.plain import gscl as plain_gscl
from tests.plain import hyperbolic as plain_hyperbolic
from tests.plain.region_transformer import PlainRegionTransformer

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
GPU_ROUNDS = 7
GPU_CALLS = 10  # in a row, since a GPU overlaps a small step with the launch of the next
BSP_NET_CPU_BATCH = 8  # the published 128 would take a minute a step


def dtw():
    for dataset, shape in (("DEAP", (8, 4, 32, 128)), ("SEED", (16, 4, 62, 200))):
        x = torch.randn(shape, device=DEVICE)
        ours = partial(_derive_seconds, clip_distances, x) if ON_GPU else timed(partial(clip_distances, x), calls=3)
        ours, theirs = medians(ours, timed(partial(plain_gscl.clip_distances, x)), rounds=3 if ON_GPU else 7)
        yield speedup(f"DTW for a batch, {dataset}", ours, "tslearn", theirs)


def gscl():
    x = torch.randn(8, 4, 32, 128, device=DEVICE)
    ours, batch = _first_stage("gscl", Task(caps.DEAP, 128, (32, 128), ())), _batch(x, 2)
    plain = plain_gscl.Pretraining().to(DEVICE)
    yield _compared("GSCL pretraining step, DEAP", ours, batch, plain, lambda: plain(x), rounds=9)


def hyperbolic():
    x = torch.randn(2, 28, 62, 1000, device=DEVICE)
    ours, batch = _first_stage("hyperbolic", Task(caps.SEED, 200, (62, 200), tuple("abcdefghi"))), _batch(x, 9)
    plain = plain_hyperbolic.Pretraining().to(DEVICE)
    work = "Hyperbolic pretraining step, 56 x 62 x 1000"
    yield _compared(work, ours, batch, plain, lambda: plain.loss(x, batch.label), rounds=11)


def region():
    method = recipe("region_transformer").method
    x = torch.randn(method.train.batch_size, 62, 5, device=DEVICE)
    ours, batch = _first_stage("region_transformer", Task(caps.SEED, 200, (62, 5), tuple("abc"), "de")), _batch(x, 3)
    regions = list(six_regions(caps.SEED).values())
    plain = PlainRegionTransformer(regions, 5, 3, method.network, method.region_loss_weight).to(DEVICE)
    work = "Region CNN-Transformer step, SEED"
    yield _compared(work, ours, batch, plain, lambda: plain.loss(x, batch.label), rounds=41)


def bsp_net():
    size = recipe("bsp_net").method.pretrain.batch_size if ON_GPU else BSP_NET_CPU_BATCH
    x = torch.randn(size, 32, 256, device=DEVICE)
    ours, batch = _first_stage("bsp_net", Task(caps.DEAP, 128, (32, 256), ())), _batch(x, 2)
    plain = plain_bsp_net.Pretraining(ours[1])
    work = f"BSP-Net pretraining step, {size} x 32 x 256"
    yield _compared(work, ours, batch, plain.module, lambda: plain.batch_loss(x), rounds=3)


def _first_stage(method, task):
    stage = recipe(method).method.stages()[0]
    return stage, stage.build(task).to(DEVICE)


def _batch(x, n_classes):
    return Batch(x, torch.randint(n_classes, x.shape[:-2], device=DEVICE))


def _compared(work, ours, batch, plain, plain_loss, *, rounds):
    """Our defaults against plain float32, and both sides in each precision that the hardware has."""
    keep_freed_memory()  # as in a run; it serves both sides
    _, module = ours
    default, fitting = faster_precision(module, batch, DEVICE), module.fitting
    our_optimizer = module.configure_optimizers()
    if isinstance(our_optimizer, tuple):  # with a schedule
        (our_optimizer,), _ = our_optimizer
    plain_optimizer = type(our_optimizer)(plain.parameters(), fitting.lr, weight_decay=fitting.weight_decay, fused=True)
    if ON_GPU:
        return _compared_on_gpu(work, ours, batch, our_optimizer, (plain_loss, plain_optimizer), default)
    precisions = ["float32", "bf16"] if has_fast_bf16(DEVICE) else ["float32"]
    sides = {"ours": (lambda: module.losses(batch)["loss"], our_optimizer), "plain": (plain_loss, plain_optimizer)}
    steps = {(side, precision): _step(*sides[side], precision) for precision in precisions for side in sides}
    seconds = dict(zip(steps, medians(*map(timed, steps.values()), rounds=rounds, warm_ups=2), strict=True))
    row = speedup(work, seconds["ours", default], "plain float32", seconds["plain", "float32"])
    equal = ", ".join(f"both in {each} {seconds['plain', each] / seconds['ours', each]:.1f}x" for each in precisions)
    return row._replace(result=f"{row.result} with ours in {default}; {equal}")


def _compared_on_gpu(work, ours, batch, optimizer, plain, precision):
    """Ours as a long stage trains. The plain step is uncompiled, under torch's defaults and then in our precision."""
    (stage, module), derive_s = ours, 0
    if derive := module.derivation():
        batch, derive_s = batch._replace(derived=derive(batch.x)), _derive_seconds(derive, batch.x)
    in_tf32, settings = choose_tf32("auto", module, [batch], DEVICE), TrainerSettings(precision=precision, compile=True)
    workload = Workload(peak_bytes=trace(module, [batch, batch], precision).peak_bytes(batch.label.numel()))
    compilation = choose_compilation(stage, module, settings, workload, DEVICE)
    label = "tf32" if in_tf32 and precision == "float32" else precision
    calls = GPU_CALLS if compilation.cuda_graphs else 1
    with tf32(enabled=in_tf32), compiled(module, compilation):
        our_step = _step(lambda: module.compiled_losses(batch)["loss"], optimizer, precision)
        ours_s, equal_s = medians(timed(our_step, calls), timed(_step(*plain, precision), calls), rounds=GPU_ROUNDS)
    (plain_s,) = medians(timed(_step(*plain, "float32"), calls), rounds=GPU_ROUNDS)
    ours_s += derive_s
    row = speedup(f"{work}, on {DEVICE.type}", ours_s, "plain float32", plain_s)
    how = f"{label}, {'as a CUDA graph' if compilation.cuda_graphs else 'compiled'}"
    return row._replace(result=f"{row.result} with ours in {how}; both in {label} {equal_s / ours_s:.1f}x")


def _derive_seconds(derive, x):
    """For each batch, when a GPU takes as many at once as the loader gives it."""
    xs = [x] * max(1, DERIVE_VALUES // x.numel())
    (seconds,) = medians(timed(lambda: list(Placement(DEVICE, derive=derive).with_derived(iter(xs)))), rounds=3)
    return seconds / len(xs)


def _step(loss, optimizer, precision):
    def step():
        optimizer.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=precision == "bf16"):
            value = loss()
        value.backward()
        optimizer.step()

    return step
