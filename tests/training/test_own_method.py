"""What the base class does for a method that only builds its two stages."""

import json

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from emo_ssl import Model, UserError, run_experiment
from emo_ssl.runner.plan import Plan
from emo_ssl.training.stage import LOOP_VERSION
from tests.own_method import OwnMethod

# By LOOP_VERSION: each stage's epochs and last training loss, and the spread of one class's probability.
PINNED = {1: {"finetune": [3, 0.08333, 5, 0.80137, 0.22159], "probe": [3, 0.08333, 1, 1.02574, 0.15584]}}


@pytest.fixture
def own(experiment):
    return lambda *overrides, **settings: experiment("folds=[0]", *overrides).model_copy(
        update={"method": OwnMethod(**settings)}
    )


def frozen(settings):
    return settings.model_copy(update={"lr": 1e-12})


def test_fine_tuning_starts_from_the_pretrained_encoder(own):
    experiment = own(finetune=frozen(OwnMethod().finetune))
    run_experiment(experiment)
    (pretrained,) = map(load_file, experiment.cache_dir.glob("stages/pretrain-*/weights.safetensors"))
    tuned = Model.load(experiment.output_folder).network.classifier.encoder[1].weight
    torch.testing.assert_close(tuned.detach(), pretrained["encoder.1.weight"])


def test_its_first_stage_is_pretraining_without_being_declared_so(own):
    plans = [
        Plan(own(*overrides)) for overrides in (["data.target=valence"], ["data.target=arousal", "label_fraction=0.1"])
    ]
    assert [stage.name for stage in plans[0].stages] == ["pretrain", "classify"]
    assert len({plan.keys(plan.folds[0])[0] for plan in plans}) == 1


def test_an_encoder_that_cannot_be_handed_over_is_refused_before_training(own):
    with pytest.raises(UserError, match="encoder of Emotions has other layers than that of Amplitudes"):
        Plan(own(widths=(6, 7)))


def test_its_saved_encoder_can_be_fine_tuned(own):
    first = own("protocol=train_all")
    run_experiment(first)
    second = own("data.seed=1", f"encoder={first.output_folder}", finetune=frozen(OwnMethod().finetune))
    run_experiment(second)
    weights = (Model.load(each.output_folder).network.classifier.encoder[1].weight for each in (first, second))
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize("training", ["finetune", "probe"])
def test_the_shared_loop_gives_the_results_pinned_to_its_version(own, training):
    """If this fails after a change to the loop, cached weights are stale: raise LOOP_VERSION, and pin new values."""
    as_recorded = "preprocessing.band=null", "preprocessing.reference=recorded", "preprocessing.bad_data=keep"
    experiment = own("label_fraction=0.5", *as_recorded, training=training, c=1)
    run_experiment(experiment)
    history = json.loads((experiment.output_folder / "models/seed0_fold0/history.json").read_text())
    results = [value for rows in history.values() for value in (len(rows), rows[-1]["train_loss"])]
    results.append(pd.read_csv(experiment.output_folder / "predictions.csv")["p_emotion1"].std())
    assert results == pytest.approx(PINNED[LOOP_VERSION][training], rel=2e-3)
