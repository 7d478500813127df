"""The pipeline as the driver runs it."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from emo_ssl.data import loader
from emo_ssl.data.loader import gather
from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.disclosure import disclose
from emo_ssl.runner.driver import run_experiment
from emo_ssl.runner.plan import Plan
from tests.plain import hyperbolic as plain

SMALL = ["method=hyperbolic", "protocol=subject_kfold", "folds=[0]"]
SMALL += ["data=synthetic", "data.n_subjects=6", "data.n_stimuli=9", "data.seconds=2"]


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    """Smoke experiments that share one cache, and so their data and equal stages."""
    cache = tmp_path_factory.mktemp("cache")

    def compose_it(*overrides):
        places = (f"cache_dir={cache}", f"output_dir={tmp_path_factory.mktemp('run')}")
        return compose_experiment(*SMALL, "budget=smoke", "logger=none", "accelerator=cpu", *places, *overrides)

    return compose_it


@pytest.fixture(scope="module", params=["each_last", "shuffled"])
def trained(compose, request):
    """A saved model, its split, and its predictions."""
    data = "data.seconds=6", "data.n_sessions=2", "data.extra_seconds=3", "data.missing=0.2"
    experiment = compose(*data, f"method.trial_order={request.param}")
    run_experiment(experiment)
    folder = experiment.output_folder
    split = Plan(experiment).folds[0].full_split
    return Model.load(folder / "models" / "seed0_fold0"), split, pd.read_csv(folder / "predictions.csv")


def in_order_of(predictions, windows):
    keys = ["subject", "session", "trial", "start_s"]
    table = windows.table()[keys].astype(float).reset_index()
    return windows[predictions[keys].astype(float).merge(table)["index"].to_numpy()]


def test_predictions_follow_from_the_plain_steps_in_the_recorded_order(trained):
    model, split, predictions = trained
    test, entropy = in_order_of(predictions, split.test), model.network.transforms[0]
    train_features, features = (entropy(side).double().numpy() for side in (split.train, test))
    raw, recording, each_last = features.copy(), test.code("session"), model.card.method.trial_order == "each_last"
    for trial in np.unique(test.trial):
        own = np.flatnonzero(test.trial == trial)
        before = np.flatnonzero((recording == recording[own[0]]) & (test.trial != trial))
        before = before if each_last else before[before < own[0]]
        features[own] = plain.running_norm(raw[[*before, *own]], train_features)[len(before) :]
        features[test.trial == trial] = plain.lds(features[test.trial == trial])

    np.testing.assert_allclose(model.network.inputs(test).features, features, atol=1e-4)
    probabilities = model.network.classifier.probabilities(torch.from_numpy(features).float()).detach()
    np.testing.assert_allclose(predictions.filter(regex="^p_"), probabilities, atol=1e-4)


def test_each_recording_has_its_own_trial_order(trained):
    orders = [list(trials.unique()) for _, trials in trained[2].groupby(["subject", "session"])["trial"]]
    assert len(orders) == 4 and all(order != sorted(order) for order in orders)


def test_features_depend_on_neither_the_batch_size_nor_other_recordings(trained, monkeypatch):
    model, split, _ = trained
    together = model.network.inputs(split.test).features
    last = split.test.code("session") == split.test.code("session")[-1]
    monkeypatch.setattr(loader, "EVALUATION_BATCH_VALUES", 1)
    np.testing.assert_allclose(model.network.inputs(split.test[last]).features, together[last], atol=1e-4)


def test_a_saved_model_places_windows_on_the_ball(trained):
    model, split, _ = trained
    windows = split.test[:7]  # few enough to be standardised as one batch
    points = model.card.method.inspect(model.network, windows)["poincare"]
    features = model.network.transforms[0].cnn(gather(windows, np.arange(7)[None]))[0]
    np.testing.assert_allclose(points, 0.1**0.5 * plain.points(features)[1].detach(), atol=1e-5)
    radii = np.linalg.norm(model.card.method.inspect(model.network, split.test)["poincare"], axis=1)
    np.testing.assert_allclose(radii, np.tanh(0.1**0.5), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "disclosed"),
    [
        ("", {"adaptation": "unlabelled", "prediction_uses": "trial", "pretraining_labels": "directly"}),
        ("method.pretrain.geometry=cosine label_fraction=0.01", {}),
        ("method.pretrain.geometry=free_radius precision=bf16", {}),
        ("method.pretrain.label_weight=0", {"pretraining_labels": "through_stimuli"}),
        ("method.pretrain.stratified_norms=[]", {}),
        ("method.pretrain.epochs=0", {}),
        ("method.lds.mode=causal", {"prediction_uses": "window"}),
        ("method.lds.mode=none method.running_decay=1", {"prediction_uses": "window", "adaptation": "none"}),
        ("method.training=finetune", {"prediction_uses": "window", "adaptation": "none"}),
        ("method.training=scratch", {"pretraining_labels": "none"}),
        ("method.training=probe", {}),
        ("method.training=supervised_probe", {}),
        ("method.training=random_probe", {}),
        ("protocol=trial_split", {}),
        ("protocol=unseen", {}),
        ("protocol=cross_session data.n_sessions=2", {}),
        ("protocol=cross_dataset data@source=synthetic source.seconds=2 source.n_classes=5 source.seed=1", {}),
        ("data.n_stimuli=2 data.n_classes=2 data.n_subjects=12", {}),
    ],
)
def test_every_variant_runs_and_says_what_it_used(compose, overrides, disclosed):
    experiment = compose(*overrides.split())
    results = run_experiment(experiment)
    assert not results["leaky"] and {key: results[key] for key in disclosed} == disclosed
    assert np.isfinite(pd.read_csv(experiment.output_folder / "predictions.csv").filter(regex="^p_")).all(axis=None)
    Model.load(experiment.output_folder / "models" / "seed0_fold0")


@pytest.mark.parametrize(("share", "validates"), [(0.15, False), (0.3, True)])
def test_pretraining_validates_only_with_a_pair_of_subjects(compose, share, validates):
    experiment = compose(f"protocol.validation_share={share}")
    run_experiment(experiment)
    history = json.loads((experiment.output_folder / "models" / "seed0_fold0" / "history.json").read_text())
    assert ["val_loss" in row for row in history["pretrain"]] == [validates] * 2


def test_within_subject_is_refused_with_the_reason(compose):
    with pytest.raises(UserError, match=r"hyperbolic cannot pretrain here: .* 2 subjects"):
        run_experiment(compose("protocol=within_subject"))


def test_the_published_setting_is_leaky_and_keeps_the_presented_order(compose):
    assert not disclose(Plan(compose("experiment=hyperbolic_mped")))["leaky"]
    experiment = compose("experiment=hyperbolic_mped_published", "protocol=loso")
    assert run_experiment(experiment)["leaky"]
    assert pd.read_csv(experiment.output_folder / "predictions.csv")["trial"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("name", "target", "rows"),
    [("hyperbolic_mped", "emotion", "skip_mastoids"), ("hyperbolic_mped_published", "code", "first_62")],
)
def test_experiments_choose_their_classes_and_let_the_data_be_swapped(name, target, rows):
    data = compose_experiment(f"experiment={name}").data
    assert (data.target, data.rows) == (target, rows)
    assert compose_experiment(f"experiment={name}", "data=seed").data.target == "emotion"


def test_settings_import_no_torch():
    code = "import sys, emo_ssl.methods.hyperbolic; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
