"""SGMC and CLISA are settings of their descendants, and must come out as their own papers' objectives."""

import pytest
import torch
from torch.nn import functional as F

from emo_ssl.data.task import Task
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.config_tree import BUDGETS
from emo_ssl.settings import leaves

GSCL_ADDS = {"pretrain.shuffle_segments", "pretrain.alpha"}


@pytest.mark.parametrize("budget", BUDGETS)
@pytest.mark.parametrize(
    ("parent", "child", "additions"),
    [
        ("sgmc", "gscl", GSCL_ADDS),
        ("sgmc_seed", "gscl_seed", GSCL_ADDS),
        ("clisa", "hyperbolic", {"pretrain.geometry", "pretrain.label_weight"}),
    ],
)
def test_a_parent_has_its_own_name_and_lacks_only_the_additions(parent, child, additions, budget):
    experiments = [compose_experiment(f"method={name}", f"budget={budget}") for name in (parent, child)]
    first, second = (dict(leaves(each.config())) for each in experiments)
    assert {key.removeprefix("method.") for key in first if first[key] != second[key]} == {"_target_", *additions}
    assert experiments[0].method.name() == parent.removesuffix("_seed")


@pytest.mark.parametrize(("method", "temperature"), [("sgmc", 0.1), ("clisa", 0.07)])
def test_the_loss_is_plain_nt_xent_without_labels(method, temperature):
    stage = compose_experiment(f"method={method}", "budget=smoke").method.stages()[0]
    module = stage.build(Task(("F3", "F4", "O1", "O2"), 128, (4, 128), ("a", "b")))
    views = torch.randn(2, 5, 8, generator=torch.Generator().manual_seed(0))
    unit = F.normalize(views.flatten(0, 1), dim=1)
    expected = F.cross_entropy((unit @ unit.T / temperature).fill_diagonal_(-torch.inf), torch.arange(10).roll(5))
    loss, _ = module.contrast(views.transpose(0, 1), None) if method == "sgmc" else module.contrast(views)
    torch.testing.assert_close(loss, expected)
    assert stage.labels == "none"
