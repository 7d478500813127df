from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp.caps import DREAMER
from emo_ssl.runner.config import compose_experiment
from tests.plain import bsp_net as plain


@pytest.fixture(scope="module")
def build():
    stage = compose_experiment("method=simclr", "data=synthetic", "budget=smoke").method.pretraining()

    def build_for(cap):
        torch.manual_seed(0)
        return stage.build(Task(cap, 128, (len(cap), 64), ()))

    return build_for


def test_only_the_objective_differs_from_bsp_net():
    simclr, bsp_net = (compose_experiment(f"method={name}", "data=synthetic") for name in ("simclr", "bsp_net"))
    assert simclr.method.name() == "simclr"
    assert simclr.preprocessing == bsp_net.preprocessing
    ours, theirs = simclr.method.finetuning(), bsp_net.method.finetuning()
    assert replace(ours, settings=ours.settings.model_copy(update={"head": "capsules"})) == theirs
    assert dict(simclr.method.pretrain).items() <= dict(bsp_net.method.pretrain).items()


def test_the_loss_is_nt_xent_between_a_windows_two_views(build):
    module, x = build(DREAMER).eval(), torch.randn(5, 14, 64)
    with torch.random.fork_rng():
        views = module.augment(x).x[:, :, module.encoder.backbone.regions.order]
    embedded = []
    for view in views:
        regions = plain.encode(module.encoder, view).split(module.encoder.backbone.regions.sizes, dim=2)
        embedded.append(module.projector(torch.cat([region.mean(dim=(2, 3)) for region in regions], dim=1)))
    assert_close(module.losses(Batch(x, torch.zeros(5)))["loss"], plain.nt_xent(*embedded, temperature=0.1))


@pytest.mark.parametrize(("cap", "size", "bf16"), [(DREAMER, 4, True), (DREAMER, 1, False), (("Cz",), 4, False)])
def test_flat_electrodes_one_window_and_bf16_give_no_nan(build, cap, size, bf16):
    module, x = build(cap), torch.randn(size, len(cap), 64)
    x[0, :4] = 0
    with torch.autocast("cpu", enabled=bf16):
        loss = module.losses(Batch(x, torch.zeros(size)))["loss"]
    loss.backward()
    assert loss.isfinite() and all(parameter.grad.isfinite().all() for parameter in module.parameters())
