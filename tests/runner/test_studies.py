import json
from argparse import Namespace

import pytest

from emo_ssl import UserError, report
from emo_ssl.runner.studies import dry_run, load_study, shipped_studies
from emo_ssl.study import main

PLAIN = {"select": [], "dry_run": False, "metrics": []}
SMALL = ["data=synthetic", "data.n_subjects=4", "data.n_stimuli=4", "data.seconds=4", "budget=smoke", "logger=none"]


@pytest.mark.slow
@pytest.mark.parametrize("name", shipped_studies())
def test_every_cell_of_a_shipped_study_is_a_different_valid_experiment(name):
    cells = load_study(name).cells()
    assert len({cell.experiment.identity for cell in cells}) == len(cells) > 1
    assert cells[0].experiment.folds is None
    assert len(cells[0].experiment.seeds) == (5 if name.startswith("bsp_net") else 1)


@pytest.mark.slow
def test_targets_and_label_fractions_share_one_pretraining_per_fold(tmp_path, monkeypatch):
    monkeypatch.setattr("emo_ssl.runner.timing._timed", lambda *_: None)
    write_report = report.main  # one run's own figures stand for those of all eight
    monkeypatch.setattr(report, "main", lambda words, **options: write_report([*words, "--details", "1"], **options))
    overrides = [*SMALL, "folds=[0,1]", f"cache_dir={tmp_path}", f"output_dir={tmp_path / 'study'}"]
    only = ["training=Pretrained"]
    cells = load_study("bsp_net_labels").cells(overrides, only)
    assert len(cells) == 8 and dry_run(cells)["pretrain", "to train"] == 2
    assert not (tmp_path / "stages").exists()

    main(Namespace(study="bsp_net_labels", overrides=overrides, only=only, **PLAIN))
    assert len(list(tmp_path.glob("stages/pretrain-*"))) == 2
    assert not [state for _, state in dry_run(cells) if state == "to train"]
    for run in json.loads((tmp_path / "study" / "study.json").read_text())["runs"]:
        config = json.loads((tmp_path / "study" / run["folder"] / "results.json").read_text())["config"]
        assert config["label_fraction"] == float(run["point"]["label_fraction"])
        assert config["data"]["target"] == run["point"]["data.target"]


def test_a_run_that_is_refused_does_not_stop_the_others(tmp_path, capsys):
    (tmp_path / "own.yaml").write_text("title: Own\nbase: protocol=loso\naxes:\n  method: [gscl, de_linear]\n")
    overrides = [*SMALL, "data.n_subjects=3", f"cache_dir={tmp_path}", f"output_dir={tmp_path / 'study'}"]
    with pytest.raises(UserError, match=r"1 of 2 runs failed\.\nmethod: gscl: gscl cannot pretrain"):
        main(Namespace(study=str(tmp_path / "own.yaml"), overrides=overrides, only=[], **PLAIN))
    assert len(list(tmp_path.glob("study/*/results.json"))) == 1
    printed, log = capsys.readouterr().out, (tmp_path / "jobs/study_study.log").read_text("utf-8")
    assert "Seed 0, fold 0" in log and "Macro-F1" in log and "Seed 0" not in printed and "Macro-F1" not in printed
    assert "Failed: method: gscl" in printed and "DE + linear" in printed and printed.count("\n") < 25


@pytest.mark.parametrize(
    ("name", "overrides", "only", "protocol"),
    [
        ("gscl_comparison", ["experiment=gscl_deap_published"], ["data.target=valence"], "clip_split"),
        ("gscl_seed_comparison_published", [], [], "clip_split"),
        ("gscl_ablation", ["method.pretrain.alpha=0.3"], ["variant=Full", "label_fraction=1"], "trial_split"),
        ("bsp_net_transfer", ["data=synthetic", "source.root=DEAP"], ["training=From scratch"], "loso"),
    ],
)
def test_overrides_that_no_axis_undoes_are_taken(name, overrides, only, protocol):
    assert {cell.experiment.protocol.name() for cell in load_study(name).cells(overrides, only)} == {protocol}


def test_an_experiment_brings_in_only_the_groups_that_it_names(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\nlabel_fraction: 0.5\n")
    search = f"hydra.searchpath=[file://{tmp_path.as_posix()}]"
    assert load_study("noise").cells([search, "experiment=mine"])[0].experiment.label_fraction == 0.5
    with pytest.raises(UserError, match="method=gscl, from experiment=gscl_deap"):
        load_study("bsp_net_comparison").cells(["experiment=gscl_deap"])


@pytest.mark.parametrize(
    ("name", "overrides", "only", "answer"),
    [
        ("bsp_net_lables", [], [], "Did you mean 'bsp_net_labels'"),
        ("bsp_net_labels", [], ["data.target=valance"], "Did you mean 'data.target=valence'"),
        ("bsp_net_labels", ["data.target=valence"], [], "--only data.target=valence"),
        ("gscl_seed_comparison", ["experiment=gscl_seed_published"], [], "clip_split, from experiment=gscl_seed_pub"),
        ("gscl_ablation", ["method.pretrain.alpha=0.3"], [], "alpha=0.3 would be undone in 'variant: Hard loss'"),
        ("gscl_ablation", ["method.pretrain={alpha:0.3}"], [], "would be undone"),
        ("bsp_net_splits", ["protocol=subject_kfold"], [], "undone in 'split: Trials, within subject'"),
        (
            "eegmat",
            ["experiment=gscl_deap_published", "data=manifest", "method=gscl"],
            ["run=gscl"],
            "study sets protocol=subject_kfold",
        ),
    ],
)
def test_mistakes_get_a_remedy(name, overrides, only, answer):
    with pytest.raises(UserError, match=answer):
        load_study(name).cells(overrides, only)
