"""Any objective on any backbone."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from omegaconf import OmegaConf
from torch import nn

from emo_ssl import Model, UserError
from emo_ssl.data.task import Task
from emo_ssl.dsp.caps import DREAMER
from emo_ssl.methods.backbone import Backbone
from emo_ssl.methods.modules import Objective
from emo_ssl.runner.config_tree import compose_config
from emo_ssl.runner.plan import Plan

SHIPPED = {"resnet": "ResNet", "region_cnn": "RegionCNN", "eegnet": "EEGNetFeatures", "filter_bank": "FilterBank"}
OWN = {"gscl": "resnet", "bsp_net": "region_cnn", "simclr": "region_cnn", "hyperbolic": "filter_bank"}
PAIRS = [*product(("gscl", "simclr", "hyperbolic"), SHIPPED), ("bsp_net", "resnet")]
TASK = Task(DREAMER, 128, (14, 128), ("a", "b"))


class PerElectrode(nn.Module):
    def __init__(self, electrodes, planes=3):
        super().__init__()
        self.electrodes, self.filters = electrodes, nn.Conv2d(1, planes, (1, 16), (1, 16))

    def feature_map(self, x):
        return self.filters(x[:, None]).permute(0, 2, 3, 1)

    def forward(self, x):
        return self.feature_map(x).mean(dim=2)


class MixesElectrodes(PerElectrode):
    def feature_map(self, x):
        return super().feature_map(x).mean(dim=1, keepdim=True)


class Stacked(nn.Sequential):
    def __init__(self, widths, dilation=1, dropout=0.0):
        widths.insert(0, 14)
        super().__init__(nn.Conv1d(*widths, 3, dilation=dilation), nn.Dropout(dropout), nn.AdaptiveAvgPool1d(1))


class Projects(nn.Module):
    def __init__(self, saved):
        super().__init__()
        self.register_buffer("directions", torch.randn(3, 14), persistent=saved)

    def forward(self, x):
        return nn.functional.dropout(self.directions @ x).std(dim=-1)  # random in evaluation too


class Squeezes(nn.Module):
    def forward(self, x):
        return x.squeeze()


def own(name, **arguments):
    return [f"+backbone.{key}={value}" for key, value in {"_target_": name, **arguments}.items()]


@pytest.mark.slow
@pytest.mark.parametrize(("method", "backbone"), [pair for pair in PAIRS if pair not in OWN.items()])
def test_pretraining_moves_the_chosen_backbone_and_the_saved_model_predicts_as_the_run_did(
    run, experiment, method, backbone
):
    settings = f"method={method}", f"backbone={backbone}", "data.seconds=2", "folds=[0]"
    _, folder = run(*settings)
    model, plan = Model.load(folder), Plan(experiment(*settings))
    kinds = {type(part).__name__ for part in model.network.modules()}
    assert kinds & set(SHIPPED.values()) == {SHIPPED[backbone]}

    test = plan.folds[0].full_split.test
    ours, written = model.network.probabilities(model.network.inputs(test)), pd.read_csv(folder / "predictions.csv")
    np.testing.assert_allclose(np.sort(ours, axis=0), np.sort(written.filter(regex="^p_"), axis=0), atol=1e-4)

    stage = plan.stages[0]
    module = stage.build(plan.data.dataset.task)
    module.losses(next(iter(stage.loaders(plan.folds[0].split)[0])))["loss"].backward()
    assert all(
        weight.grad.any()
        for name, weight in module.encoder.named_parameters()
        if "bias" not in name and "attention" not in name
    )


@pytest.mark.parametrize(("method", "backbone"), OWN.items())
def test_naming_the_papers_backbone_changes_nothing(experiment, method, backbone):
    default, named = (experiment(f"method={method}", *choice).method for choice in ([], [f"backbone={backbone}"]))
    assert default.stages() == named.stages()


def test_a_backbones_settings_enter_the_key(experiment):
    plans = [Plan(experiment("backbone=eegnet", f"backbone.dropout={share}")) for share in (0.1, 0.2)]
    assert len({plan.keys(plan.folds[0])[0] for plan in plans}) == 2


def test_below_the_regions_a_backbone_is_told_its_rows_electrodes(experiment):
    method = experiment("method=bsp_net", *own(f"{__name__}.PerElectrode")).method
    network = method.pretraining().build(TASK).encoder.backbone
    assert " ".join(network.trunk.electrodes) == "AF3 F7 F3 FC5 FC6 F4 F8 AF4 T7 T8 P7 O1 O2 P8"
    assert network(torch.randn(2, 14, 128)).shape == (2, 5 * 3)


def test_building_an_encoder_leaves_no_trace_in_its_batch_norms():
    encoder = Backbone(network="torch.nn.BatchNorm1d", arguments={"num_features": 14}).build(TASK)
    assert encoder.n_features == 14 * 128
    assert encoder.backbone.training and encoder.backbone.num_batches_tracked == 0


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["method=bsp_net", "backbone=eegnet"], "masks and pools brain regions.*each electrode.*backbone=resnet"),
        (["method=bsp_net", "backbone=filter_bank"], "FilterBank has no `feature_map`"),
        (["method=bsp_net", *own(f"{__name__}.MixesElectrodes")], r"not \(electrodes, steps, planes\)"),
        (["method=simclr", "backbone=eegnet", "method.finetune.head=capsules"], "Capsules.*head=plain"),
        (["method=de_linear", "backbone=resnet"], "de_linear has no encoder to swap"),
        (["backbone=resnet", "+backbone.depth=3"], "unexpected keyword argument 'depth'"),
        (["+backbone.width=3"], "backbone needs _target_"),
        (
            ["method=shared/self_supervised", "+method._target_=emo_ssl.methods.base.SelfSupervised"],
            "names no objective",
        ),
        (own(f"{__name__}.Stacked"), "missing a required argument: 'widths'.*widths, dilation, dropout"),
        (own(f"{__name__}.Projects", saved=False), "same state_dict give different features"),
        (own(f"{__name__}.Squeezes"), r"returns \(14, 128\) for a batch of 1"),
        (["+method.method._target_=mine.Mine"], "must begin with the line `# @package _global_`"),  # as without it
        (own("nowhere.Net"), "Cannot import the backbone nowhere.Net"),
        (own("pathlib.Path"), "not a class that extends"),
        (own("torch.nn.Linear", in_features=3, out_features=2), "cannot take windows of 14 electrodes by 128 samples"),
        (own("torch.nn.GRU", input_size=128, hidden_size=2), "returns a tuple"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(experiment, overrides, cause):
    with pytest.raises(UserError, match=cause):
        Plan(experiment(*overrides))


def test_a_saved_encoder_names_the_backbone_that_it_needs(run, experiment):
    _, saved = run("backbone=eegnet", "protocol=train_all", "data.seconds=2")
    with pytest.raises(UserError, match=r"the backbone emo_ssl\.nn\.eegnet\.EEGNetFeatures"):
        Plan(experiment(f"encoder={saved}", "data.seed=1"))


def test_randomness_that_the_weights_restore_is_welcome():
    Backbone(network=f"{__name__}.Projects", arguments={"saved": True}).require_whole_state(TASK)


def test_a_saved_encoder_keeps_its_backbones_settings_and_asks_for_the_same(run, experiment):
    stacked = own(f"{__name__}.Stacked", widths="[4]")
    _, saved = run(*stacked, "protocol=train_all", "data.seconds=2")
    assert Model.load(saved).card.method.backbone.arguments == {"widths": [4]}
    again = *stacked, f"encoder={saved}", "data.seed=1", "data.seconds=2"
    Plan(experiment(*again, "+backbone.dropout=0.5"))
    for change, cause in {"dilation=2": "no backbone.dilation", "scaling=zscore": "backbone.scaling=centred"}.items():
        with pytest.raises(UserError, match=cause):
            Plan(experiment(*again, f"+backbone.{change}"))


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        (torch.ones(()), 'dictionary that holds "loss"'),
        ({"mse": torch.ones(())}, 'dictionary that holds "loss"'),
        ({"loss": torch.ones(8)}, r"'loss' has the shape \(8,\)"),
        ({"loss": torch.ones(()), "weight": 0.5}, "'weight' is not a tensor"),
    ],
)
def test_an_objective_is_told_what_its_losses_must_be(returned, cause):
    class Mine(Objective):
        def losses(self, batch):
            return returned

    with pytest.raises(UserError, match=f"Mine.losses .*{cause}"):
        Mine(TASK, None, None).training_step(None)


@pytest.mark.parametrize("budget", ["paper", "quick"])
def test_an_objective_of_ones_own_gets_gscls_fine_tuning_and_preprocessing(budget):
    gscl, shared = (compose_config(f"method={name}", f"budget={budget}") for name in ("gscl", "shared/self_supervised"))
    assert gscl.preprocessing == shared.preprocessing
    assert (gscl.method.width, gscl.method.stem_s) == (shared.method.width, shared.method.stem_s)
    assert OmegaConf.to_container(gscl.method.finetune) == OmegaConf.to_container(shared.method.finetune)
