import os
import signal

import pytest

from emo_ssl.runner.plan import Plan
from emo_ssl.training.callbacks import Epochs
from tests.commands import python
from tests.platforms import needs_posix

SETTINGS = ["method=gscl", "folds=[0]", "method.pretrain.epochs=4", "method.finetune.epochs=5"]

# Runs the real command, and kills it in the middle of writing fine-tuning's second checkpoint.
KILLED_RUN = """
import os, runpy, signal
from lightning import Trainer

save = Trainer.save_checkpoint

def save_or_die(trainer, path, **options):
    if "classify" in str(path) and trainer.current_epoch > 0:
        path.write_bytes(b"half a checkpoint")
        os.kill(os.getpid(), signal.SIGKILL)
    save(trainer, path, **options)

Trainer.save_checkpoint = save_or_die
import emo_ssl.training.callbacks
emo_ssl.training.callbacks.CHECKPOINT_TIME_SHARE = 1
emo_ssl.training.callbacks.CHECKPOINT_EVERY_S = 0
runpy.run_module("emo_ssl.run", run_name="__main__")
"""


def outputs(folder):
    return [(folder / name).read_bytes() for name in ("predictions.csv", "models/seed0_fold0/history.json")]


@pytest.mark.slow
@needs_posix
def test_a_killed_command_continues_to_the_same_predictions(run, tmp_path, capsys):
    data = ["data=synthetic", "data.n_subjects=8", "data.seconds=2", "budget=smoke", "accelerator=cpu", "logger=none"]
    places = [f"cache_dir={tmp_path / 'killed'}", f"output_dir={tmp_path / 'out'}"]
    killed = python("-c", KILLED_RUN, *SETTINGS, *data, *places)
    assert killed.returncode == -signal.SIGKILL
    _, resumed = run(*SETTINGS, *data, *places)
    said = capsys.readouterr().out
    assert "pretrain: already trained" in said and "classify: continuing after epoch 1" in said
    assert outputs(resumed) == outputs(run(*SETTINGS, *data)[1])


@pytest.mark.parametrize("stage", ["pretrain", "classify"])
def test_a_stage_continues_with_its_optimiser_and_schedule(run, tmp_path, monkeypatch, capsys, stage):
    settings = [*SETTINGS, "+method.pretrain.lr_decay=cosine", "method.finetune.lr_decay=cosine"]
    _, uninterrupted = run(*settings, f"cache_dir={tmp_path / 'other'}")

    def interrupt(self, trainer, *_):
        if self.stage == stage and trainer.current_epoch == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Epochs, "on_train_batch_end", interrupt)
        run(*settings)
    assert outputs(run(*settings)[1]) == outputs(uninterrupted)
    assert f"{stage}: continuing after" in capsys.readouterr().out


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@needs_posix
def test_a_signal_interrupts_the_run_and_leaves_the_handlers_as_they_were(run, monkeypatch, stop):
    before = signal.getsignal(stop)
    if before == signal.SIG_IGN:
        pytest.skip("this process was started with the signal ignored")
    monkeypatch.setattr(Epochs, "on_train_batch_end", lambda *_: os.kill(os.getpid(), stop))
    with pytest.raises(KeyboardInterrupt):
        run(*SETTINGS)
    assert signal.getsignal(stop) == before


@pytest.mark.parametrize(
    ("change", "stages_kept"),
    [
        ("logger=csv", 2),
        ("data.target=valence", 1),
        ("label_fraction=0.5", 1),
        ("control=shuffled_labels", 1),
        ("method.finetune.dropout=0.1", 1),
        ("method.pretrain.alpha=0.1", 0),
        ("method.width=5", 0),
        ("seeds=[1]", 0),
        ("protocol.seed=1", 0),
        ("precision=bf16", 0),
        ("preprocessing.band=[5,45]", 0),
        ("preprocessing.window_s=2", 0),
        ("data.seed=1", 0),
    ],
)
def test_a_change_retrains_exactly_the_stages_that_it_reaches(experiment, change, stages_kept):
    plans = Plan(experiment("method=gscl")), Plan(experiment("method=gscl", change))
    before, after = (plan.keys(plan.folds[0]) for plan in plans)
    assert [old == new for old, new in zip(before, after, strict=True)] == [stages_kept > 0, stages_kept > 1]
