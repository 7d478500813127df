"""The real W&B client against a stand-in server: online mode, outages and wandb sync."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
import wandb

from emo_ssl.runner import trackers
from emo_ssl.runner.trackers import this_command
from tests.commands import python
from tests.wandb_server import KEY, stand_in

MANUAL = Path(__file__).parents[2] / "docs" / "wandb.md"
OFFLINE = ("method=mlp", "logger=wandb", "folds=[0,1]", "output_dir=runs/mlp")
ONLINE = (*OFFLINE, "wandb.mode=online")
FOLDER = Path("runs/mlp")


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with stand_in(tmp_path / "home") as server:
        next_command()
        yield server


def next_command():
    wandb.teardown()
    this_command.cache_clear()


def command(*arguments, folder="."):
    done = python("-m", *arguments, cwd=folder)
    assert done.returncode == 0 and "ERROR" not in done.stderr, done.stderr
    return done.stdout


def sync(server, folder="."):
    """The manual's commands, with their patterns expanded as a shell would."""
    server.fault = None
    patterns = re.findall(r"^wandb sync (\S+)", MANUAL.read_text(encoding="utf-8"), re.MULTILINE)
    paths = [path.relative_to(folder) for pattern in patterns for path in Path(folder).glob(pattern)]
    assert paths
    command("wandb", "sync", *paths, folder=folder)


def assert_whole(server, *folders):
    """The server holds each fold and summary of these experiments once, as the folders have them, and no other run."""
    expected = 0
    for folder in folders:
        results = json.loads((folder / "results.json").read_bytes())
        own = [run for run in server.runs.values() if run.config["settings"]["method"] == results["config"]["method"]]
        assert {(run.project, run.exit_code) for run in own} == {("emo_ssl", 0)}
        (summary,) = [run for run in own if run.job_type == "summary"]
        scores = results["metrics"]["window"]
        assert summary.curve("result/accuracy") == [pytest.approx(scores["accuracy"])]
        assert [row[0] for row in summary.table("tables/subjects")] == list(scores["per_subject"])
        assert len(summary.table("tables/scores")) == len(summary.table("tables/seeds")) == 1
        assert summary.file("figures/confusion").startswith(b"\x89PNG")
        windows = 0
        for record in results["folds"]:
            (fold,) = [run for run in own if run.config.get("fold") == record["fold"]]
            history = json.loads((folder / f"models/seed0_fold{record['fold']}/history.json").read_bytes())
            assert fold.curve("classify/train_loss") == [row["train_loss"] for row in history["classify"]]
            windows += sum(count for *_, count in fold.table("test/confusion_table"))
        assert windows == scores["n"]
        expected += len(results["folds"]) + 1
    assert len(server.runs) == expected and not server.unknown


def test_online_runs_arrive_whole_and_once(run, server, capsys):
    run(*ONLINE)
    for repeated in (ONLINE, OFFLINE):
        next_command()
        run(*repeated)
    assert_whole(server, FOLDER)
    assert not list(FOLDER.glob("wandb/offline-run-*")) and "W&B" not in capsys.readouterr().out


@pytest.mark.slow
def test_a_folder_copied_elsewhere_syncs_whole(run, server, tmp_path):
    run(*OFFLINE, "seeds=[1]")  # moves to previous/, and is not uploaded
    run(*OFFLINE)
    wandb.teardown()
    assert not server.announced
    shutil.copytree("runs", "laptop/runs", symlinks=True)
    for left_behind in ("runs", "home"):
        (tmp_path / left_behind).rename(f"unreachable_{left_behind}")
    sync(server, "laptop")
    assert_whole(server, "laptop" / FOLDER)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [503, "hang", "drop", 401])
def test_an_outage_from_the_start_is_waited_for_once(run, server, monkeypatch, capsys, fault):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    server.fault = fault
    run(*ONLINE)
    assert len(server.announced) == 1
    assert not any(b"viewer" in request for request in server.requests)  # asking who is logged in has its own wait
    assert capsys.readouterr().out.count("W&B") == 1
    sync(server)
    assert_whole(server, FOLDER)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "path"), [(503, ""), ("hang", ""), (403, "file_stream"), (503, "upload"), (403, "upload")]
)
def test_a_sync_completes_the_run_that_an_outage_cut_short(run, server, monkeypatch, capsys, fault, path):
    monkeypatch.setenv("WANDB_FINISH_TIMEOUT", "1")
    log_epoch = trackers.WandbTracker.log_epoch

    def log_then_fail(*arguments):
        log_epoch(*arguments)
        server.fault, server.faulty_path = fault, path

    monkeypatch.setattr(trackers.WandbTracker, "log_epoch", log_then_fail)
    run(*ONLINE)
    assert len(server.announced) == len(server.runs) == 1
    assert capsys.readouterr().out.count("W&B") == 1
    sync(server)
    assert_whole(server, FOLDER)


def test_the_waits_are_short_by_default(run, monkeypatch):
    started, init = [], wandb.init
    monkeypatch.setattr(wandb, "init", lambda **options: started.append(init(**options)) or started[-1])
    run(*ONLINE, "folds=[0]")
    assert {(each.settings.init_timeout, each.settings.finish_timeout) for each in started} == {(20, 20)}


@pytest.mark.slow
def test_a_study_and_its_workers_share_one_outage(server, monkeypatch):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "1")
    server.fault = 503
    Path("two.yaml").write_text("title: Two\naxes: {method: [mlp, de_linear]}")
    settings = "data=synthetic data.n_subjects=8 data.n_stimuli=9 data.seconds=6 budget=smoke folds=[0,1,2]"
    launch = "accelerator=cpu launcher=local launcher.workers=2 wandb.mode=online"
    printed = command("emo_ssl.study", "two.yaml", *settings.split(), *launch.split())
    assert 1 <= len(server.announced) <= 2  # both workers may have been waiting at the same time
    assert printed.count("W&B logs offline") == 1

    shutil.move("runs", "laptop/runs")
    sync(server, "laptop")
    folders = [path.parent for path in Path("laptop").glob("runs/two-*/*/results.json")]
    assert len(folders) == 2
    assert_whole(server, *folders)


def test_offline_runs_outlive_a_failed_login_and_are_uploaded_by_the_next(run, server, monkeypatch, capsys):
    run(*OFFLINE)
    wandb.teardown()
    finished = {path: path.read_bytes() for path in FOLDER.glob("wandb/offline-run-*/*.wandb")}
    assert len(finished) == 3

    monkeypatch.delenv("WANDB_API_KEY")
    run(*ONLINE)
    assert {path: path.read_bytes() for path in FOLDER.glob("wandb/*/*.wandb")} == finished
    assert capsys.readouterr().out.count("not logged in; run wandb login") == 1

    shutil.copytree("runs", "laptop/runs", symlinks=True)
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    next_command()
    run(*ONLINE)
    assert_whole(server, FOLDER)
    assert all(path.read_bytes() == content for path, content in finished.items())

    sync(server, "laptop")  # a copy that was made before the upload adds no run
    assert_whole(server, FOLDER)
    server.announced.clear()
    sync(server)
    assert not server.announced


def test_without_a_login_the_curves_are_kept_until_a_command_has_one(run, server, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    run(*ONLINE)
    assert not server.announced
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    sync(server)
    assert_whole(server, FOLDER)


def test_the_command_after_an_outage_uploads_what_was_kept(run, server, monkeypatch):
    server.fault = 401
    run(*ONLINE)
    assert len(list(FOLDER.glob("wandb/offline-run-*"))) == 3
    server.fault = None
    next_command()
    run(*ONLINE)
    assert_whole(server, FOLDER)


def test_an_unfinished_attempt_is_never_synced(run, server, monkeypatch):
    def sync_then_stop(*_):
        sync(server)  # as from a login node, while the job trains
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trackers.WandbTracker, "log_epoch", sync_then_stop)
        run(*OFFLINE)
    assert not server.announced
    run(*OFFLINE)
    sync(server)
    assert_whole(server, FOLDER)


def test_jobs_started_later_do_not_inherit_this_machines_socket(run):
    run(*OFFLINE, "folds=[0]")
    assert "WANDB_SERVICE" not in os.environ
