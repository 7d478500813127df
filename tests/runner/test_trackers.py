import json

import numpy as np
import pandas as pd
import pytest
import wandb
from sklearn.metrics import accuracy_score

from emo_ssl.runner.trackers import log_summary
from emo_ssl.storage import write_json
from tests.wandb_files import read_offline_runs
from tests.wandb_server import stand_in


@pytest.fixture(autouse=True)
def _offline(tmp_path):
    with stand_in(tmp_path / "wandb_home") as server:
        yield
        assert not server.announced and not server.unknown


def test_each_fold_and_seed_is_one_offline_run(run):
    settings = ["experiment=gscl_deap_published", "logger=wandb", "seeds=[0,1]"]
    results, folder = run(*settings)
    run(*settings, f"output_dir={folder}")  # a repeated command adds no run

    logged = [each for each in read_offline_runs(folder) if each.job_type == "fold"]
    assert sorted((each.config["seed"], each.config["fold"]) for each in logged) == [(0, 0), (1, 0)]
    for each in logged:
        assert (each.group, each.exit_code) == ("gscl_deap_published", 0)
        assert {"leaky", "synthetic", "reduced budget", "whole trial"} <= set(each.tags)
        assert "(leaky, " in each.config["experiment"]
        assert each.config["settings"]["method"] == results["config"]["method"]
        assert folder.parent.name in json.dumps(results["config"]) and folder.parent.name not in json.dumps(each.config)
        history = json.loads((folder / f"models/seed{each.config['seed']}_fold0/history.json").read_text())
        assert each.curve("pretrain/train_loss") == [row["train_loss"] for row in history["pretrain"]]
        assert len(each.curve("pretrain/shuffle1_priority3")) == len(each.curve("classify/val_accuracy")) == 2
        scores = results["metrics"]["window"]["per_seed"][str(each.config["seed"])]
        assert each.curve("test/accuracy") == [pytest.approx(scores["accuracy"])]
        (matrix,) = each.tables("test/confusion")
        assert sum(count for label, predicted, count in matrix if label == predicted) == pytest.approx(
            scores["accuracy"] * results["metrics"]["window"]["n"]
        )


@pytest.mark.filterwarnings("ignore:Pydantic V1 style")
def test_one_summary_run_holds_the_results_and_fills_the_dashboard(run, experiment):
    from emo_ssl.reporting.workspace import comparison_workspace

    settings = ["method=bsp_net", "logger=wandb", "folds=[0]"]
    results, folder = run(*settings)
    for _ in range(2):
        log_summary(experiment(*settings, f"output_dir={folder}"), results, folder)
    fold, summary = sorted(read_offline_runs(folder), key=lambda each: each.job_type)
    assert (summary.job_type, summary.exit_code, summary.tags) == ("summary", 0, fold.tags)
    assert summary.config["experiment"] == fold.config["experiment"] and summary.config["leaky"] is False

    table = pd.read_csv(folder / "predictions.csv", dtype={"subject": str})
    hits = table["label"] == table["predicted"]
    assert summary.curve("result/accuracy") == [pytest.approx(hits.mean())]
    (subjects,) = summary.tables("tables/subjects")
    assert {row[0]: row[1] for row in subjects} == pytest.approx(hits.groupby(table["subject"]).mean().to_dict())
    assert len(list(summary.folder.glob("files/media/images/figures/*.png"))) == 4

    panels = [panel for section in comparison_workspace("lab", "eeg").sections for panel in section.panels]
    fields = [
        getattr(panel, name, []) for panel in panels for name in ("x", "y", "metrics", "media_keys", "table_name")
    ]
    shown = {key for field in fields for key in ([field] if isinstance(field, str) else field)}
    assert len(shown) == 21 and shown <= summary.keys


def test_the_summary_averages_the_curves_of_more_folds_than_wandb_would(run, experiment):
    settings = ["method=mlp", "folds=[0,1,2]"]
    results, folder = run(*settings)
    for history in folder.glob("models/*/history.json"):
        history.unlink()
    losses = np.random.default_rng(0).random((160, 5))  # (folds, epochs)
    for fold, curve in enumerate(losses):
        epochs = [{"epoch": epoch, "train_loss": loss} for epoch, loss in enumerate(curve[: 3 if fold == 130 else 5])]
        write_json(folder / f"models/seed0_fold{fold}/history.json", {"classify": epochs})
    log_summary(experiment(*settings, "logger=wandb", f"output_dir={folder}"), results, folder)

    (summary,) = read_offline_runs(folder)
    assert summary.curve("mean_classify/epoch") == [0, 1, 2]  # until the first one stopped
    assert summary.curve("mean_classify/train_loss") == pytest.approx(losses.mean(0)[:3])
    folds = pd.read_csv(folder / "predictions.csv").groupby("fold")
    accuracies = [accuracy_score(fold["label"], fold["predicted"]) for _, fold in folds]
    assert summary.curve("result/worst_fold") == [pytest.approx(min(accuracies))]
    assert summary.curve("result/best_fold") == [pytest.approx(max(accuracies))]


def test_a_failing_summary_is_reported_and_logged_by_the_next_command(run, experiment, capsys):
    results, folder = run("method=de_linear", "folds=[0]")
    logged = experiment("method=de_linear", "folds=[0]", "logger=wandb", f"output_dir={folder}")
    log_summary(logged, results, folder / "elsewhere")
    assert "W&B failed" in capsys.readouterr().out
    log_summary(logged, results, folder)
    assert sorted(each.exit_code for each in read_offline_runs(folder)) == [0, 1]


@pytest.mark.parametrize("failing", [(wandb, "init"), (wandb.Run, "log")])
def test_a_wandb_failure_never_loses_the_run(run, monkeypatch, capsys, failing):
    def fail(*_, **__):
        raise wandb.Error("out of order")

    monkeypatch.setattr(*failing, fail)
    _, folder = run("method=de_linear", "logger=wandb", "folds=[0]")
    assert (folder / "results.json").exists()
    assert "W&B failed (out of order)" in capsys.readouterr().out


def test_the_csv_logger_holds_curves_and_scores(run):
    results, folder = run("method=mlp", "logger=csv", "folds=[0]")
    log = pd.read_csv(folder / "logs" / "seed0_fold0.csv").set_index(["stage", "metric"]).sort_index()["value"]
    assert len(log["classify", "train_loss"]) == 2
    assert log["test", "accuracy"].item() == pytest.approx(results["metrics"]["window"]["accuracy"])
