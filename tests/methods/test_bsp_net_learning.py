"""The capsule head's start: it must learn at the paper's width, where a plain start stalls."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from emo_ssl.data.loader import Batch, Loader
from emo_ssl.data.task import Task
from emo_ssl.dsp.caps import DEAP
from emo_ssl.recipes import recipe
from emo_ssl.runner.plan import Plan
from emo_ssl.training.callbacks import Epochs


def started(budget, x):
    """A classifier as its first step finds it, if that step's batch is x."""
    torch.manual_seed(0)
    task = Task(DEAP[: x.shape[1]], 128, x.shape[1:], ("low", "high"))
    classifier = recipe("bsp_net", budget).method.finetuning().build(task)
    classifier.on_train_batch_start(Batch(x, torch.zeros(len(x), dtype=torch.long)), 0)
    return classifier


@torch.no_grad()
def test_the_papers_head_starts_standardised_and_near_the_length_that_a_guess_needs():
    x = torch.randn(4, 16, 64, generator=torch.Generator().manual_seed(0))
    classifier = started("paper", x)
    maps = classifier.feature_map(x).permute(0, 3, 1, 2)
    for convolution in classifier.head.convolutions[::2]:
        maps = F.conv2d(maps, convolution.weight, convolution.bias, stride=2, padding=1)
        assert_close(maps.mean(dim=(0, 2, 3)), torch.zeros(128), atol=1e-4, rtol=0)
        assert maps.square().mean().item() == pytest.approx(1, abs=1e-3)
        maps = maps.relu()
    # With two equally likely classes, (0.9 - l)² + 0.5 (l - 0.1)² is least at l = 0.63.
    assert classifier.lengths(x).mean().item() == pytest.approx(0.63, abs=0.2)


@pytest.mark.parametrize("x", [torch.zeros(4, 8, 64), torch.ones(1, 2, 8)], ids=["flat", "one point"])
def test_a_first_batch_without_variance_leaves_usable_weights(x):
    head = started("smoke", x).head
    assert all(parameter.abs().max() < 1e3 for parameter in head.parameters())


@pytest.mark.slow
def test_the_papers_recipe_learns_an_easy_task_at_once_and_keeps_its_feature_maps(experiment):
    tiny = ["data.cap=[F3,C3,C4,P4]", "preprocessing.window_s=0.25", "preprocessing.ica=false"]
    brief = ["method.finetune.batch_size=16", "method.finetune.epochs=1", "method.finetune.max_steps=60"]
    easy = ["data.target=valence", "data.class_effect=2", "data.stimulus_effect=0", "protocol=subject_kfold"]
    plan = Plan(experiment("method=bsp_net", "budget=paper", "method.training=scratch", *tiny, *brief, *easy))
    fold = plan.folds[0]
    trained = plan.train(fold, torch.device("cpu"), report=lambda *_: None)
    classifier, batch = trained.network.classifier.eval(), next(iter(Loader(trained.inputs.train)))
    with torch.no_grad():
        features = classifier.feature_map(batch.x)
        peaks = classifier.head.convolutions[0](features.permute(0, 3, 1, 2)).amax(dim=(0, 2, 3))
        accuracy = classifier.losses(batch)["accuracy"]
    assert (peaks <= 0).float().mean() < 0.1
    assert accuracy > 0.75


def test_a_run_that_is_interrupted_in_its_warm_up_does_not_start_the_head_again(run, tmp_path, monkeypatch, capsys):
    settings = ["method=bsp_net", "method.training=scratch", "folds=[0]", "method.finetune.warmup_steps=4"]
    _, uninterrupted = run(*settings, f"cache_dir={tmp_path / 'other'}")

    def interrupt(self, trainer, *_):
        if trainer.current_epoch == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Epochs, "on_train_batch_end", interrupt)
        run(*settings)
    _, resumed = run(*settings)
    assert "classify: continuing after" in capsys.readouterr().out
    assert (resumed / "predictions.csv").read_bytes() == (uninterrupted / "predictions.csv").read_bytes()
