"""DTW, and one training step of each method at its published size, beside the plain versions of tests/plain."""

import torch

from benchmarks.table import Row, duration, speedup
from benchmarks.timing import count_operations, matrix_product, medians, timed
from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp import caps
from emo_ssl.nn.dtw import clip_distances
from emo_ssl.nn.regions import six_regions
from emo_ssl.recipes import recipe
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
    ours = _our_step("gscl", Task(caps.DEAP, 128, (32, 128), ()), x, _labels(x, 2))
    plain = plain_gscl.Pretraining().to(DEVICE)
    theirs = _step(lambda: plain(x), torch.optim.Adam(plain.parameters()))
    yield _compared("GSCL pretraining step, DEAP", ours, theirs, rounds=9)


def hyperbolic():
    x = torch.randn(2, 28, 62, 1000, device=DEVICE)
    label = _labels(x, 9)
    ours = _our_step("hyperbolic", Task(caps.SEED, 200, (62, 200), tuple("abcdefghi")), x, label)
    plain = plain_hyperbolic.pretraining_step(plain_hyperbolic.Pretraining().to(DEVICE))
    work = "Hyperbolic pretraining step, 56 x 62 x 1000"
    yield _compared(work, ours, lambda: plain(x, label), rounds=11)


def region():
    method = recipe("region_transformer").method
    x = torch.randn(method.train.batch_size, 62, 5, device=DEVICE)
    label = _labels(x, 3)
    ours = _our_step("region_transformer", Task(caps.SEED, 200, (62, 5), tuple("abc"), "de"), x, label)
    regions = list(six_regions(caps.SEED).values())
    plain = PlainRegionTransformer(regions, 5, 3, method.network, method.region_loss_weight).to(DEVICE)
    theirs = _step(lambda: plain.loss(x, label), torch.optim.AdamW(plain.parameters()))
    yield _compared("Region CNN-Transformer step, SEED", ours, theirs, rounds=41)


def bsp_net():
    method = recipe("bsp_net").method
    x = torch.randn(method.pretrain.batch_size if ON_GPU else BSP_NET_CPU_BATCH, 32, 256, device=DEVICE)
    task, work = Task(caps.DEAP, 128, (32, 256), ()), f"BSP-Net pretraining step, {len(x)} x 32 x 256"
    ours = _our_step("bsp_net", task, x, _labels(x, 2))
    plain = plain_bsp_net.Pretraining(method.pretraining().build(task).to(DEVICE))
    if ON_GPU:
        yield _compared(work, ours, lambda: plain.step(x), rounds=9)
        return
    operations = count_operations(ours)
    ours_s, plain_s, rate = medians(timed(ours), timed(lambda: plain.step(x)), matrix_product(), rounds=3)
    result = f"{operations / ours_s / rate:.0%} of the matrix-multiply rate; {plain_s / ours_s:.1f}x"
    yield Row(work, duration(ours_s), f"plain, {duration(plain_s)}", result)


def _labels(x, n_classes):
    return torch.randint(n_classes, x.shape[:-2], device=DEVICE)


def _our_step(method, task, x, label):
    """Of the method's first stage."""
    module = recipe(method).method.stages()[0].build(task).to(DEVICE)
    optimizer = module.configure_optimizers()
    if isinstance(optimizer, tuple):  # with a schedule
        (optimizer,), _ = optimizer
    return _step(lambda: module.losses(Batch(x, label))["loss"], optimizer)


def _step(loss, optimizer):
    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def _compared(work, ours, plain, *, rounds):
    calls = 10 if ON_GPU else 1  # a GPU overlaps one step with the launch of the next
    ours_s, plain_s = medians(timed(ours, calls), timed(plain, calls), rounds=rounds, warm_ups=2)
    return speedup(work + ", on the GPU" * ON_GPU, ours_s, "plain", plain_s)
