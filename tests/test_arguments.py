"""What users type: the emo-ssl command, text in any language, and slips."""

import json
import sys
import tomllib
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from emo_ssl import UserError, compose_experiment, study
from emo_ssl.cli.command import share_busy_cores
from emo_ssl.runner.config_tree import CONFIG_DIR
from emo_ssl.runner.overrides import quote_text
from emo_ssl.runner.studies import load_study
from tests.commands import python
from tests.layouts import write_manifest

ROOT = Path(__file__).parents[1]


def emo_ssl(folder, *arguments):
    """Through a script like the one that pip writes, which does not look for modules in the current folder."""
    entry = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]["emo-ssl"]
    script = folder / "bin" / "emo-ssl"
    script.parent.mkdir(exist_ok=True)
    script.write_text("from {0} import {1}\n{1}()".format(*entry.split(":")), "utf-8")
    return python(script, *arguments, cwd=folder)


def test_emo_ssl_offers_every_module_that_runs_as_a_command(tmp_path):
    modules = {path.stem for path in ROOT.glob("emo_ssl/[!_]*.py") if '"__main__"' in path.read_text("utf-8")}
    listed = {line.split()[0] for line in emo_ssl(tmp_path).stdout.splitlines() if line.startswith("  ")}
    assert listed == modules
    assert "--timeline" in emo_ssl(tmp_path, "predict", "--help").stdout
    slip = emo_ssl(tmp_path, "rnu")
    assert slip.returncode == 1 and "Did you mean 'run'?" in slip.stderr


def test_emo_ssl_finds_a_users_own_module_as_python_does(tmp_path):
    (tmp_path / "mine.py").write_text("from emo_ssl.readers.synthetic import Synthetic\nclass Mine(Synthetic): ...")
    small = ["data.n_subjects=2", "data.n_stimuli=3", "data.seconds=2"]
    done = emo_ssl(tmp_path, "prepare", "data=synthetic", "data._target_=mine.Mine", *small)
    assert done.returncode == 0 and "Preparing mine" in done.stdout, done.stderr


@pytest.mark.parametrize(
    "text",
    ["Étude", "情绪 识别", "l'été", "Pilot (2)", "Pilot, day 2", "Étude [2]", "R&D #1", "a=b", 'a 5" screen', "é\\"],
)
def test_text_needs_no_quotes_of_its_own(text):
    assert compose_experiment(f"name={text}").name == text


@given(st.text("aé情 '\"()[]{}\\:=&;#~!", max_size=8))
def test_any_text_without_a_comma_arrives_as_typed(middle):
    assert OverridesParser.create().parse_override(quote_text(f"name=É{middle}x")).value() == f"É{middle}x"


def test_hydras_own_grammar_still_holds():
    experiment = compose_experiment("launcher=slurm", "launcher.setup=[écho un, 'b,c', d]", "name=é_${budget}")
    assert (experiment.launcher.setup, experiment.name) == (("écho un", "b,c", "d"), "é_paper")
    assert compose_experiment("name='Étude,2'").name == "Étude,2"
    with pytest.raises(UserError, match="--multirun"):
        compose_experiment("data.target=valence,arousal")


@pytest.mark.slow
def test_a_sweep_over_accented_columns(tmp_path):
    table = write_manifest(tmp_path / "données", 3, 2, trials=4)
    header, *rows = table.read_text("utf-8").splitlines()
    rows = [f"{row},{number % 2},{number // 2 % 2}" for number, row in enumerate(rows)]
    table.write_text("\n".join([f"{header},Émotion,Éveil (0-1)", *rows]), "utf-8")
    settings = ["method=de_linear", "data=manifest", f"data.root={table}", "protocol=train_all", "logger=none"]
    done = emo_ssl(tmp_path, "run", "-m", *settings, "name=Étude 1", "data.target=Émotion, Éveil (0-1)")
    assert done.returncode == 0, done.stderr
    configs = [json.loads(path.read_bytes())["config"] for path in tmp_path.glob("runs/*/results.json")]
    found = {(config["name"], config["data"]["target"]) for config in configs}
    assert found == {("Étude 1", "Émotion"), ("Étude 1", "Éveil (0-1)")}


def test_a_study_takes_a_config_dir_and_any_text(tmp_path, monkeypatch):
    files = {
        "réglage (1)/method/mine.yaml": (CONFIG_DIR / "method/de_linear.yaml").read_text("utf-8"),
        "réglage (1)/experiment/mine.yaml": "# @package _global_\ndefaults: [override /method: mine]\nmethod: {c: 0.5}",
        "own.yaml": "title: Own\nbase: wandb.project=Été\naxes:\n  name: [Étude 1, Étude (2)]",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["study", "own.yaml", "--config-dir", "réglage (1)", "experiment=mine"])
    arguments = study.parse_arguments()
    runs = [cell.experiment for cell in load_study(arguments.study).cells(arguments.overrides)]
    assert [(run.method.c, run.wandb.project, run.name) for run in runs] == [
        (0.5, "Été", "Étude 1"),
        (0.5, "Été", "Étude (2)"),
    ]
    sys.argv[3] = "nowhere"
    with pytest.raises(UserError, match="nowhere is not a folder"):
        study.parse_arguments()


@pytest.mark.parametrize(
    "typed",
    ["protocol=few_shot", "protocol=random_split", "method=svm", "data.foo=1", "protocol.few_shot=5", "logger=mlflow"],
)
def test_a_word_that_is_near_nothing_gets_no_suggestion(typed):
    with pytest.raises(UserError, match=r"Valid: |--help lists") as caught:
        compose_experiment(typed)
    assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("protocol=lozo", "loso"), ("seed=1", "seeds"), ("sfreq=128", "preprocessing.sfreq"), ("data=DEEP", "deap")],
)
def test_a_slip_gets_the_word_that_was_meant(typed, meant):
    with pytest.raises(UserError, match=f"Did you mean '{meant}'"):
        compose_experiment(typed)


def test_a_plus_before_a_key_that_the_file_lists_sets_it():
    assert compose_experiment("method=gscl", "+method.pretrain.lr_decay=halve").method.pretrain.lr_decay == "halve"


@pytest.mark.parametrize(
    ("busy", "given", "policy"),
    [
        ([3, 10], {}, None),
        ([100, 10], {}, "PASSIVE"),
        ([100, 10, 0, 0], {}, None),  # two cores of two hardware threads each
        ([100, 100], {"OMP_NUM_THREADS": "1"}, None),
        ([100, 100], {"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE"),
    ],
)
def test_threads_sleep_where_other_work_has_their_cores(monkeypatch, busy, given, policy):
    monkeypatch.setattr("os.environ", environment := dict(given))
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 2)
    monkeypatch.setattr("psutil.cpu_percent", lambda *_, **__: busy)
    share_busy_cores()
    assert environment.get("OMP_WAIT_POLICY") == policy
