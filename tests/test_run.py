"""The command line, as users type it."""

import json
import subprocess
import sys

import pytest

from emo_ssl.errors import UserError
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.config_tree import BUDGETS
from emo_ssl.runner.experiment import Experiment
from emo_ssl.settings import plain
from tests.catalogue import choices
from tests.layouts import write_deap


def command(folder, *arguments, python_options=()):
    return subprocess.run(
        [sys.executable, *python_options, "-m", "emo_ssl.run", *arguments],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


@pytest.mark.slow
def test_a_sweep_over_deaps_targets_runs_quietly_and_pretrains_once(tmp_path):
    root = write_deap(tmp_path / "我的 data (1)", subjects=4, seconds=1)
    done = command(
        tmp_path, "-m", "experiment=gscl_deap", f"data.root={root}", "budget=smoke", "data.target=valence,quadrant"
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "Chance" in done.stdout and "Majority class" in done.stdout
    results = [json.loads(path.read_bytes()) for path in tmp_path.glob("runs/gscl_deap-*/results.json")]
    assert sorted(len(each["classes"]) for each in results) == [2, 4]
    assert len(list(tmp_path.glob("cache/stages/pretrain-*"))) == 1
    assert {path.name for path in tmp_path.iterdir()} == {root.name, "cache", "runs"}


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["experiment=gscl_deap"], "data=synthetic"),
        (["experiment=gscl_deap", "data.root=nowhere"], "data=synthetic"),
        (["experiment=gscl_daep"], "Did you mean 'gscl_deap'?"),
        (["data.rooot=x"], "Did you mean 'data.root'?"),
    ],
)
def test_errors_are_a_few_lines_with_a_remedy(tmp_path, arguments, remedy):
    done = command(tmp_path, *arguments)
    assert done.returncode == 1 and remedy in done.stderr
    assert len(done.stderr.splitlines()) <= 5 and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_sweep_names_every_run_that_fails(tmp_path):
    done = command(tmp_path, "-m", "precision=half,double")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Failed: precision=half: " in done.stderr and "Failed: precision=double: " in done.stderr


def test_help_imports_no_heavy_library(tmp_path):
    done = command(tmp_path, "--help", python_options=["-X", "importtime"])
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "gscl_deap" in done.stdout and "hydra" in imported
    assert not imported & {"torch", "lightning", "tslearn", "mne", "wandb", "pandas"}


@pytest.mark.parametrize(
    ("typed", "answer"),
    [
        ("budget=qick", "Did you mean 'quick'"),
        ("method=gcsl", "Did you mean 'gscl'"),
        ("metod=gscl", "Did you mean 'method'"),
        ("experimnt=gscl_deap", "Did you mean 'experiment'"),
        ("protocol=LOSO", "Did you mean 'loso'"),
        ("logger=wanb", "Did you mean 'wandb'"),
        ("data.target=valance", "Did you mean 'valence'"),
        ("protocol.nfolds=3", "Did you mean 'protocol.n_folds'"),
        ("method.pretrain.epoch=3", "Did you mean 'method.pretrain.epochs'"),
        ("+method.pretrain.patiense=3", "Did you mean 'patience'"),
        ("label_fraction=10", "label_fraction=10 is not valid"),
        ("method.pretrain.lr=fast", "method.pretrain.lr=fast is not valid"),
        ("gscl", "Write key=value"),
        ("compile=max-autotune", r"Valid: auto, false, true\.$"),
        ("recompute=ture", "Did you mean 'true'"),
        ("+trainer.deterministic=wran", "^trainer.deterministic=wran is not valid. Did you mean 'warn'"),
        ("preprocessing.reference=Cz", "Valid: average, recorded. So is a list."),
        ("accelerator=gpu", "cuda for NVIDIA"),
    ],
)
def test_a_typo_is_answered_with_the_nearest_valid_word(typed, answer):
    with pytest.raises(UserError, match=answer):
        compose_experiment(typed)


@pytest.mark.parametrize("group", ["experiment", "method", "data", "protocol"])
def test_every_config_is_valid_and_survives_json(group):
    for number, choice in enumerate(choices(group)):
        source = ["data@source=dreamer"] if choice == "cross_dataset" else []
        for budget in BUDGETS if group == "method" else [BUDGETS[number % 3]]:
            experiment = compose_experiment(f"{group}={choice}", f"budget={budget}", *source)
            assert Experiment.model_validate(json.loads(json.dumps(plain(experiment)))) == experiment
