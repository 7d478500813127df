"""What the linear models and `auto` choose by themselves, and from which windows."""

import lightning
import numpy as np
import pytest
import torch
from scipy.stats import binom
from torch.utils.data import DataLoader

import emo_ssl
from emo_ssl.data.loader import WindowDataset
from emo_ssl.data.protocols import CrossSession, Loso, TrainAll, TrialSplit, Unseen, WithinSubject
from emo_ssl.errors import UserError
from emo_ssl.methods.batched import map_windows
from emo_ssl.runner.plan import Plan
from tests.designs import design
from tests.layouts import write_manifest, write_seed

QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


def linear_stage(*overrides):
    return emo_ssl.recipe("de_linear", "smoke", *overrides).method.stages()[-1]


@pytest.mark.parametrize("protocol", [Loso(), Unseen(), TrialSplit(), CrossSession(), WithinSubject(), TrainAll()])
def test_inner_folds_hold_out_what_the_protocol_does(protocol):
    split = protocol.splits(design(subjects=7, stimuli=15, sessions=2))[0]
    train = linear_stage().datamodule(split).split.train
    assert sorted(train.first_row) == sorted([*split.train.first_row, *split.validation.first_row])
    assert len(train.folds) > 1
    for fitted, tested in train.folds:
        for unit in split.held_out:
            assert not set(train.code(unit)[fitted]) & set(train.code(unit)[tested])


def test_validation_windows_are_not_fitted_if_they_are_the_test_set_or_the_penalty_is_given():
    for stage, protocol in [(linear_stage(), Loso(validate_on_test=True)), (linear_stage("method.c=1"), Loso())]:
        split = protocol.splits(design())[0]
        assert sorted(stage.datamodule(split).split.train.first_row) == sorted(split.train.first_row)


@pytest.mark.parametrize(
    ("overrides", "tunes_on"),
    [
        ("method=de_linear alignment=embedding", "inner_folds"),
        ("method=simclr method.training=probe", "inner_folds"),
        ("method=gscl method.training=random_probe", "inner_folds"),
        ("method=gscl method.training=probe", "validation"),
        ("method=simclr method.training=supervised_probe", "validation"),
        ("method=eegnet alignment=embedding", "validation"),
        ("method=eegnet alignment=embedding +method.c=2", None),
    ],
)
def test_an_encoder_that_saw_the_labels_is_judged_on_windows_that_it_did_not_see(experiment, overrides, tunes_on):
    composed = experiment(*overrides.split())
    stage, split = composed.method.stages_with(composed.alignment)[-1], Loso().splits(design())[0]
    assert stage.tunes_on == tunes_on and stage.arguments["c"] == composed.method.c
    if tunes_on == "validation":
        train = stage.datamodule(split).split.train
        ((fitted, tested),) = train.folds
        assert set(train.trial[fitted]) == set(split.train.trial)
        assert set(train.trial[tested]) == set(split.validation.trial)


def test_the_chosen_penalty_is_recorded_and_giving_it_makes_the_same_model(run):
    def weight(folder):
        return emo_ssl.Model.load(folder).network.classifier.linear.weight

    results, chosen = run("method=de_linear", "protocol=train_all")
    (fold,), (cached,) = results["folds"], run("method=de_linear", "protocol=train_all")[0]["folds"]
    assert fold == cached and 0.4 < fold["validation_accuracy"] <= 1
    c = fold["chosen"]["method.c"]
    results, given = run("method=de_linear", "protocol=train_all", f"method.c={c}")
    assert "chosen" not in results["folds"][0] and torch.equal(weight(given), weight(chosen))
    assert weight(run("method=de_linear", "protocol=train_all", f"method.c={c / 10}")[1]).norm() < weight(given).norm()


@pytest.mark.slow
@pytest.mark.parametrize("alignment", ["none", "embedding"])
def test_a_test_subjects_labels_change_nothing_that_auto_picks(run, tmp_path, alignment):
    def outcome(flipped):
        folder = tmp_path / f"flipped{flipped}"
        table = write_manifest(
            folder, 5, trials=6, label=lambda subject, trial: "ab"[(trial + (subject == flipped)) % 2]
        )
        settings = [
            "data=manifest",
            f"data.root={table}",
            f"cache_dir={folder / 'cache'}",
            "protocol=loso",
            "folds=[0]",
        ]
        results, output = run("method=auto", f"alignment={alignment}", *settings)
        fold = results["folds"][0]
        return fold["chosen"], fold["validation_accuracy"], emo_ssl.Model.load(output).checksum

    assert outcome(flipped=None) == outcome(flipped=1) != outcome(flipped=2)


def test_features_that_would_fill_the_memory_are_refused_before_training(experiment, monkeypatch):
    def keys(alignment):
        plan = Plan(experiment("method=auto", "protocol=loso", f"alignment={alignment}"))
        return plan.keys(plan.folds[0])

    assert keys("embedding")
    monkeypatch.setattr("emo_ssl.runner.plan.MOST_FEATURE_GB", 1e-5)
    with pytest.raises(UserError, match=r"GB of memory.*stride_s.*alignment=zscore"):
        keys("embedding")
    assert keys("zscore")


def test_auto_stays_at_chance_on_noise_and_knows_it(run):
    noise = ["data=noise", "data.n_subjects=6", "data.n_stimuli=24", "data.seconds=6", "data.cap=[F3,F4,P3,P4]"]
    results, folder = run("method=auto", *noise, "protocol=subject_kfold", "protocol.n_folds=3")
    n_trials = results["metrics"]["trial"]["n"]
    low, high = np.array(binom.interval(0.99, n_trials, 0.5)) / n_trials
    assert low <= results["metrics"]["window"]["accuracy"] <= high
    assert np.genfromtxt(folder / "predictions.csv", delimiter=",", skip_header=1)[:, -2:].max(axis=1).mean() < 0.62


@pytest.mark.parametrize("method", ["riemann", "spectrum_linear", "auto"])
def test_they_learn_synthetic_classes(run, method):
    results, _ = run(f"method={method}", "protocol=subject_kfold", "data.class_effect=2", "folds=[0]")
    assert results["metrics"]["window"]["accuracy"] > 0.6


@pytest.mark.parametrize(
    "overrides",
    [
        "protocol=loso data.n_subjects=3 data.n_stimuli=3",
        "protocol=within_subject data.n_subjects=1 alignment=euclidean",
        "protocol=train_all data.n_subjects=1 data.n_stimuli=3 alignment=zscore",  # nothing can be held out
        "protocol=window_split label_fraction=0.01",
    ],
)
def test_auto_takes_tiny_data(run, overrides):
    _, folder = run("method=auto", "data.seconds=2", "folds=[0]", *overrides.split())
    model = emo_ssl.Model.load(folder)
    signal = 10 * np.random.default_rng(0).normal(size=(3, len(model.card.electrodes), 512))
    assert np.isfinite(model(signal, electrodes=model.card.electrodes, sfreq=128).probabilities).all()


def test_auto_takes_ready_made_de(run, tmp_path):
    root = write_seed(tmp_path / "data", 3, 4, sessions=1, features=True)
    results, _ = run("method=auto", "data=seed", f"data.root={root}", "data.features=de_LDS", "folds=[0]")
    assert "DE" in results["folds"][0]["chosen"]["best features"]


def test_auto_refuses_a_penalty(experiment):
    with pytest.raises(UserError, match="auto chooses a penalty for each"):
        experiment("method=auto", "+method.c=1")


@pytest.fixture
def data(tmp_path):
    preprocessing = emo_ssl.recipe("de_linear").preprocessing
    return emo_ssl.SyntheticDataModule(n_subjects=8, seconds=8, preprocessing=preprocessing, cache_dir=tmp_path)


def test_a_plain_trainer_solves_it_from_any_loader(data):
    models = [linear_stage("method.c=0.1").build(data.task) for _ in range(2)]
    for model, source in zip(models, [data, DataLoader(WindowDataset(data.split.train), 50)], strict=True):
        lightning.Trainer(max_epochs=2, accelerator="cpu", **QUIET).fit(model, source)
    assert models[0].linear.weight.any()
    torch.testing.assert_close(models[0].linear.weight, models[1].linear.weight, atol=1e-4, rtol=0)


def test_thinning_too_many_windows_keeps_the_penalty_per_window(data, monkeypatch):
    train = data.split.train[:100]
    whole, thinned = (linear_stage("method.c=0.01").build(data.task) for _ in range(2))
    whole.calibrate(repeated := train[np.arange(300) // 3])
    monkeypatch.setattr("emo_ssl.methods.linear.MOST_VALUES", 100 * whole.linear.in_features)
    monkeypatch.setattr("emo_ssl.methods.linear.map_windows", counted(sizes := []))
    thinned.calibrate(repeated)
    assert sizes == [100]
    torch.testing.assert_close(whole.linear.weight, thinned.linear.weight, atol=1e-4, rtol=0)


def counted(sizes):
    return lambda function, windows, module: sizes.append(len(windows)) or map_windows(function, windows, module)
