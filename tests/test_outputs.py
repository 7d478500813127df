"""No command moves or replaces what it did not write."""

import json
import sys
from argparse import Namespace

import pytest

from emo_ssl import UserError, predict, study
from emo_ssl.dsp import caps
from emo_ssl.outputs import Outputs
from emo_ssl.prepare import prepare
from tests import layouts

QUICK = "method=de_linear", "folds=[0]", "data.seconds=2"


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text('{"precious": true}')


def precious(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and b"precious" in path.read_bytes())
    return sorted(path.relative_to(folder).as_posix() for path in files)


def test_only_a_commands_own_files_are_replaced_or_removed(tmp_path):
    outputs = Outputs(tmp_path, "report", "--out")
    outputs.write({"a": b"1", "old/b": b"1", "edited": b"1"})
    put(tmp_path, "mine", "edited")
    Outputs(tmp_path, "predict", "--out").write({"theirs": b"precious"})
    for name in ("mine", "edited", "theirs"):
        with pytest.raises(UserError, match=f"{name} was not written by this command, or has been edited"):
            outputs.write({"a": b"2", name: b"2"})
    assert (tmp_path / "a").read_text() == "1"
    outputs.write({"a": b"3"}, remove_others=True)
    assert (tmp_path / "a").read_text() == "3" and not (tmp_path / "old/b").exists()
    assert precious(tmp_path) == ["edited", "mine", "theirs"]


@pytest.mark.parametrize("name", ["results.json", "run.json", "predictions.csv", "models/seed0_fold0/model.json"])
def test_a_run_is_refused_a_folder_in_which_it_would_replace_a_file(run, tmp_path, name):
    put(tmp_path / "project", name)
    with pytest.raises(UserError, match=r"was not written by this command.*output_dir"):
        run(*QUICK, f"output_dir={tmp_path / 'project'}")
    assert precious(tmp_path / "project") == [name]


def test_a_run_keeps_a_table_that_was_edited(run):
    _, folder = run(*QUICK)
    run(*QUICK, f"output_dir={folder}")
    put(folder, "predictions.csv")
    with pytest.raises(UserError, match="has been edited since"):
        run(*QUICK, f"output_dir={folder}")
    assert precious(folder) == ["predictions.csv"]


def test_runs_leave_other_files_in_their_folder_where_they_are(run, tmp_path):
    folder, mine = tmp_path / "project", [".lock", "logs/slurm.out", "models/mine.pt", "wandb/run-1-abc/log"]
    put(folder, *mine)
    run(*QUICK, "logger=csv", f"output_dir={folder}")
    assert not (folder / "previous").exists()
    put(folder, note := "models/seed0_fold0/notes.txt")
    run(*QUICK, "folds=[1]", f"output_dir={folder}")
    assert precious(folder) == sorted([*mine, note])
    (aside,) = (folder / "previous").iterdir()
    assert {"results.json", "run.json", "seed0_fold0.csv", "model.json"} < {path.name for path in aside.rglob("*")}


def test_predict_replaces_its_own_table_and_no_other(run, tmp_path, monkeypatch):
    _, model = run(*QUICK)
    recording = layouts.write_edf(
        tmp_path / "new.edf", layouts.noise(layouts.Slot(1, 1, 1, 14, 512, 128)), caps.DREAMER, 128
    )

    def command(*options):
        monkeypatch.setattr(sys, "argv", ["predict", str(model), str(recording), *options])
        predict.check_outputs(arguments := predict.parse_arguments())
        predict.predict(arguments)

    monkeypatch.chdir(tmp_path)
    put(tmp_path, *(mine := ["trials.csv", "x.npy", "x.png"]))
    for options in ("trials.csv", "new.csv --timeline x.png", "new.csv --embeddings x.npy", "run0/predictions.csv"):
        with pytest.raises(UserError, match="was not written by this command"):
            command("--out", *options.split())
    assert precious(tmp_path) == mine and not (tmp_path / "new.csv").exists()
    command("--out", "new.csv")
    first = (tmp_path / "new.csv").read_bytes()
    layouts.write_edf(recording, layouts.noise(layouts.Slot(2, 1, 1, 14, 512, 128)), caps.DREAMER, 128)
    command("--out", "new.csv")
    assert (tmp_path / "new.csv").read_bytes() != first


def test_a_study_refuses_a_foreign_file_and_sets_another_studys_aside(tmp_path, monkeypatch):
    def command(title):
        (tmp_path / "own.yaml").write_text(f"title: {title}\naxes:\n  method: [de_linear]\n")
        overrides = ["data=synthetic", "data.seconds=2", "budget=smoke", "logger=none", "output_dir=out"]
        study.main(Namespace(study="own.yaml", overrides=overrides, only=[], dry_run=False, metrics=[], select=[]))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study.report, "main", lambda arguments, show_tables: None)
    put(tmp_path / "out", "study.json")
    with pytest.raises(UserError, match=r"study.json was not written by this command"):
        command("First")
    assert precious(tmp_path / "out") == ["study.json"]
    (tmp_path / "out/study.json").unlink()
    for title in ("First", "First", "Second"):
        command(title)
    assert [json.loads(path.read_text())["title"] for path in tmp_path.glob("out/previous/*/study.json")] == ["First"]


def test_prepare_keeps_a_figure_that_was_edited(experiment):
    prepare(composed := experiment(*QUICK))
    (figure,) = composed.output_folder.glob("*.png")
    put(figure.parent, figure.name)
    with pytest.raises(UserError, match="has been edited since"):
        prepare(composed)
    assert precious(figure.parent) == [figure.name]
