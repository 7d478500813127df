import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.runner.plan import Plan

CLASSES = ["emotion1", "emotion2", "emotion3"]


def test_every_reported_number_follows_from_predictions_csv(run):
    data = "data.class_effect=0.3", "data.missing=0.2", "data.extra_seconds=4"
    _, folder = run("method=de_linear", "protocol=subject_kfold", *data, "seeds=[0,3]")
    results, table = json.loads((folder / "results.json").read_text()), pd.read_csv(folder / "predictions.csv")
    probabilities = [f"p_{name}" for name in CLASSES]
    identifiers = ["seed", "fold", "subject", "session", "trial", "stimulus", "start_s", "label", "predicted"]
    assert list(table) == identifiers + probabilities
    assert len(table) == 2 * results["data"]["windows"]
    np.testing.assert_allclose(table[probabilities].sum(axis=1), 1, atol=1e-5)

    trials = table.groupby(["seed", "subject", "trial", "label"])[probabilities].mean()
    trials = trials.idxmax(axis=1).str.removeprefix("p_").rename("predicted").reset_index()
    for level, rows in (("window", table), ("trial", trials)):
        reported, pair = results["metrics"][level], (rows["label"], rows["predicted"])
        assert 0.4 < reported["accuracy"] < 1
        assert reported["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
        assert reported["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*pair))
        assert reported["macro_f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
        assert reported["mean_iou"] == pytest.approx(metrics.jaccard_score(*pair, average="macro"))
        by_subject = (pair[0] == pair[1]).groupby(rows["subject"]).mean()
        assert reported["subject_sd"] == pytest.approx(by_subject.std(), abs=1e-6)
        assert reported["interval95"][0] < reported["accuracy"] < reported["interval95"][1]
    assert len(list(folder.glob("models/*/model.json"))) == 2 * 5


def test_a_saved_model_repeats_its_predictions(run, experiment):
    _, folder = run("method=gscl", "folds=[1]")
    network = Model.load(folder / "models" / "seed0_fold1").network
    test = Plan(experiment("method=gscl")).folds[1].full_split.test
    expected = pd.read_csv(folder / "predictions.csv").filter(like="p_")
    np.testing.assert_allclose(network.probabilities(network.inputs(test)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "marks"),
    [
        (
            "experiment=gscl_deap data.target=valence",
            {"leaky": False, "stimuli_shared": False, "pretraining_labels": "none"},
        ),
        ("experiment=gscl_deap_published", {"leaky": True, "stimuli_shared": True, "prediction_uses": "trial"}),
        ("method=gscl", {"adaptation": "none", "pretraining_labels": "through_stimuli", "partial": True}),
        ("method=gscl protocol.transductive=true data.target=valence", {"adaptation": "unlabelled", "leaky": False}),
        ("method=gscl protocol.transductive=true", {"leaky": True}),
        ("method=de_linear protocol.validate_on_test=true", {"leaky": True, "prediction_uses": "window"}),
    ],
)
def test_results_disclose_how_they_were_obtained(run, capsys, overrides, marks):
    results, _ = run(*overrides.split(), "folds=[0]")
    assert {key: results[key] for key in marks} == marks
    assert ("LEAKY" in capsys.readouterr().out) == results["leaky"] == bool(results["leaky_reasons"])


def test_another_runs_results_are_set_aside_not_overwritten(run):
    _, folder = run("method=de_linear", "folds=[0]")
    first = (folder / "predictions.csv").read_bytes()
    run("method=de_linear", "folds=[0]", f"output_dir={folder}")
    assert not (folder / "previous").exists()
    run("method=de_linear", "folds=[1]", f"output_dir={folder}")
    assert [path.read_bytes() for path in folder.glob("previous/*/predictions.csv")] == [first]
    assert [path.name for path in folder.glob("models/*")] == ["seed0_fold1"]


def test_a_diverging_loss_stops_the_run_with_its_cause(run):
    with pytest.raises(UserError, match=r"classify diverged in epoch 1: .*loss is nan.*learning rate"):
        run("method=mlp", "method.train.lr=1e30", "folds=[0]")


def test_an_impossible_pairing_is_refused_before_training(run, tmp_path):
    with pytest.raises(UserError, match="gscl cannot pretrain here: it compares 2 subjects"):
        run("method=gscl", "protocol=within_subject")
    assert not (tmp_path / "cache" / "stages").exists()


def test_cross_dataset_pretrains_on_the_source_through_the_tested_cap(experiment, run):
    overrides = (
        "method=gscl protocol=cross_dataset data@source=synthetic source.cap=deap source.seed=1 source.seconds=2"
    )
    plan = Plan(experiment(*overrides.split()))
    train, _ = plan.loaders(plan.stages[0], plan.folds[0].full_split, 0)
    assert train.windows.store is not plan.data.store and train.windows.shape == (14, 128)
    assert len({plan.keys(fold)[0] for fold in plan.folds}) == 1
    assert run(*overrides.split(), "folds=[0]")[0]["protocol"] == "cross_dataset"


@pytest.mark.parametrize("protocol", ["subject_kfold", "train_all"])
def test_a_repeated_run_predicts_nothing_again_but_repairs_a_damaged_model(run, monkeypatch, protocol):
    settings = ["method=de_linear", f"protocol={protocol}", "seeds=[0,1]", "folds=[0]"]
    first, folder = run(*settings)
    files = [folder / "predictions.csv", folder / "models" / "seed1_fold0" / "weights.safetensors"]
    contents = [path.read_bytes() for path in files]
    with monkeypatch.context() as patch:
        patch.delattr("emo_ssl.runner.plan.train_fold")
        again, _ = run(*settings, f"output_dir={folder}", "logger=csv")
    assert again["metrics"] == first["metrics"] and files[0].read_bytes() == contents[0]
    assert "train_loss" in (folder / "logs" / "seed1_fold0.csv").read_text()
    files[1].write_bytes(b"damaged")
    run(*settings, f"output_dir={folder}")
    assert [path.read_bytes() for path in files] == contents
