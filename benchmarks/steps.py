"""DTW, and one training step of each method at its published size, beside the plain versions of tests/plain."""

import torch

from benchmarks.table import speedup
from benchmarks.timing import medians, timed
from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp import caps
from emo_ssl.nn.dtw import clip_distances
from emo_ssl.nn.regions import six_regions
from emo_ssl.recipes import recipe
from emo_ssl.training.precision import faster_precision, has_fast_bf16
from tests.plain import bsp_net as plain_bsp_net
from tests.plain import gscl as plain_gscl
from tests.plain import hyperbolic as plain_hyperbolic
from tests.plain.region_transformer import PlainRegionTransformer

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
ON_GPU = DEVICE.type == "cuda"
BSP_NET_CPU_BATCH = 8  # the published 128 would take a minute a step


def dtw():
    for dataset, shape in (("DEAP", (8, 4, 32, 128)), ("SEED", (16, 4, 62, 200))):
        x = torch.randn(shape, device=DEVICE)
        ours, theirs = medians(
            timed(lambda x=x: clip_distances(x), calls=3), timed(lambda x=x: plain_gscl.clip_distances(x)), rounds=7
        )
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
    plain = plain_bsp_net.Pretraining(ours)
    work = f"BSP-Net pretraining step, {size} x 32 x 256"
    yield _compared(work, ours, batch, plain.module, lambda: plain.batch_loss(x), rounds=9 if ON_GPU else 3)


def _first_stage(method, task):
    return recipe(method).method.stages()[0].build(task).to(DEVICE)


def _batch(x, n_classes):
    return Batch(x, torch.randint(n_classes, x.shape[:-2], device=DEVICE))


def _compared(work, ours, batch, plain, plain_loss, *, rounds):
    """Our defaults against plain float32, and both sides in each precision that the hardware has."""
    default, fitting = faster_precision(ours, batch, DEVICE), ours.fitting
    precisions = ["float32", "bf16"] if has_fast_bf16(DEVICE) else ["float32"]
    our_optimizer = ours.configure_optimizers()
    if isinstance(our_optimizer, tuple):  # with a schedule
        (our_optimizer,), _ = our_optimizer
    plain_optimizer = type(our_optimizer)(plain.parameters(), fitting.lr, weight_decay=fitting.weight_decay, fused=True)
    sides = {"ours": (lambda: ours.losses(batch)["loss"], our_optimizer), "plain": (plain_loss, plain_optimizer)}
    steps = {(side, precision): _step(*sides[side], precision) for precision in precisions for side in sides}

    calls = 10 if ON_GPU else 1  # a GPU overlaps one step with the launch of the next
    measures = [timed(step, calls) for step in steps.values()]
    seconds = dict(zip(steps, medians(*measures, rounds=rounds, warm_ups=2), strict=True))
    row = speedup(
        work + ", on the GPU" * ON_GPU, seconds["ours", default], "plain float32", seconds["plain", "float32"]
    )
    equal = ", ".join(f"both in {each} {seconds['plain', each] / seconds['ours', each]:.1f}x" for each in precisions)
    return row._replace(result=f"{row.result} with ours in {default}; {equal}")


def _step(loss, optimizer, precision):
    def step():
        optimizer.zero_grad()
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=precision == "bf16"):
            value = loss()
        value.backward()
        optimizer.step()

    return step
