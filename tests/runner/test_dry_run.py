"""--dry-run, and the forecast of time behind it."""

import re
import sys

import pytest

from emo_ssl import run as command
from emo_ssl.methods.baselines.modules import MLPClassifier
from emo_ssl.runner import driver, dry_run, free_memory, timing
from emo_ssl.runner.jobs import Run
from emo_ssl.runner.launchers.base import FOLD_S, Serial
from emo_ssl.runner.launchers.workers import Workers

SMALL = ["data=synthetic", "data.n_subjects=8", "data.n_stimuli=9", "data.seconds=6", "budget=smoke", "accelerator=cpu"]
MLP = ["method=mlp", "folds=[0]", "seeds=[0,1,2,3]", "method.train.max_steps=null"]


@pytest.fixture
def clock(monkeypatch):
    """It only runs while the MLP computes: for 0.05 s in a training step, and for 0.02 s with each window."""
    calls, forward = [], MLPClassifier.forward

    def counted(self, x):
        calls.append((self.training, len(x)))
        return forward(self, x)

    monkeypatch.setattr(MLPClassifier, "forward", counted)
    monkeypatch.setattr(timing, "perf_counter", lambda: sum(0.05 * trains + 0.02 * size for trains, size in calls))
    monkeypatch.setattr(timing, "_paces", {})
    return calls


def test_a_few_small_steps_forecast_the_whole_run_and_workers_share_it(experiment, clock, monkeypatch):
    monkeypatch.setattr("emo_ssl.runner.jobs.save_inspection", lambda *_, **__: None)
    composed = experiment(*MLP, "launcher=serial", "method.train.batch_size=64")
    jobs = Run(composed)().jobs
    clock.clear()
    alone = dry_run.seconds_left([(Serial(), jobs)])
    assert max(size for trains, size in clock if trains) <= 16
    two = Workers(gpus=(None, None), threads=1, forks=True)
    assert dry_run.seconds_left([(two, jobs)]) == pytest.approx(alone / 2, rel=0.02)

    clock.clear()
    jobs[0]()
    assert alone / 4 - FOLD_S == pytest.approx(timing.perf_counter(), rel=0.02)
    assert dry_run.seconds_left([(Serial(), jobs)]) == pytest.approx(alone * 3 / 4, rel=0.02)


def test_a_long_wait_on_a_cpu_is_announced_before_training(experiment, clock, monkeypatch, capsys):
    monkeypatch.setattr(driver._Launch, "_train_with", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        driver.run_experiment(experiment("method=mlp", "folds=[0]", "budget=paper", "method.train.epochs=20000"))
    assert re.search(r"On this CPU, budget=paper will take about \d+ (h|days)", capsys.readouterr().out)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "arguments", "free", "expected"),
    [
        ("config", ["method=gscl", "recompute=true"], 2**30, r"classify +1 to train +4 +float32 +\d+ MiB, recomputing"),
        ("config", ["method=gscl"], 1000, r"refused[\s\S]*Stage pretrain needs \d+ MiB"),
        ("config", ["-m", "method=gscl", "label_fraction=1,0.5"], 2**30, "pretrain: 1 to train.*pretrain: 1 shared"),
        ("config", ["method=mlp", "search=standard", "launcher=slurm"], 1, r"classify +4 to train"),
        ("pretrain", ["method=gscl"], 2**30, r"pretrain +1 to train[\s\S]*Time left"),
    ],
)
def test_a_dry_run_leaves_only_the_prepared_data(tmp_path, monkeypatch, capsys, config, arguments, free, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["run", *arguments, *SMALL, "folds=[0]", "--dry-run"])
    monkeypatch.setattr(free_memory, "free_bytes", lambda device: free)
    monkeypatch.setattr(timing, "SHORT_S", 0)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")  # which the command sets
    command.main(config)
    assert re.search(expected, capsys.readouterr().out)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"] and not (tmp_path / "cache" / "stages").exists()
