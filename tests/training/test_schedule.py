"""How long a stage trains, at which learning rates, and which weights it keeps."""

import math

import pytest
import torch
from safetensors.torch import load_file

from emo_ssl.data.datamodules import SplitDataModule
from emo_ssl.data.samplers import Shuffled
from emo_ssl.data.split import Split
from emo_ssl.methods.base import Fitting, Supervised, Training
from emo_ssl.methods.linear import LinearClassifier
from emo_ssl.methods.modules import StageModule
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.plan import Plan
from emo_ssl.training.settings import TrainerSettings
from emo_ssl.training.stage import WEIGHTS, fit_stage
from tests.catalogue import METHODS


class Slope(StageModule):
    """Under a constant gradient each of Adam's steps is as long as its learning rate. Validation never improves."""

    def __init__(self, task, settings):
        super().__init__(task, None, settings)
        self.distance, self.visited = torch.nn.Parameter(torch.zeros((), dtype=torch.float64)), [0.0]

    def losses(self, batch):
        return {"loss": -self.distance if self.training else torch.ones(())}

    def on_train_batch_end(self, *_):
        self.visited.append(self.distance.item())


@pytest.fixture
def train(experiment, tmp_path):
    """Fit a Slope on two batches per pass; returns each step's learning rate."""
    dataset = Plan(experiment("method=mlp")).data.dataset
    windows = dataset.windows[:4]

    def fit(settings, validation):
        module = Slope(dataset.task, settings)
        stage = Training(module=Slope, settings=settings, sampler=Shuffled(batch_size=2))
        data = SplitDataModule(
            Split(windows, windows[: validation or 0], windows[:0], ()),
            stage.sampler,
            step_limits=(settings.min_steps, None),
        )
        fit_stage(stage, module, data, tmp_path / "stage", TrainerSettings(), torch.device("cpu"), lambda *_: None)
        return torch.tensor(module.visited, dtype=torch.float64).diff().tolist()

    return fit


@pytest.mark.parametrize(
    ("epochs", "monitor", "validation", "trained"),
    [(9, "loss", None, 8), (9, "epoch", 2, 8), (9, "loss", 2, 9), (8, "loss", None, 8)],
)
def test_only_validation_may_keep_weights_from_just_after_a_restart(train, epochs, monitor, validation, trained):
    rates = train(Fitting(epochs=epochs, monitor=monitor, lr=1, lr_decay="cosine_restarts", lr_period=4), validation)
    assert rates[::2] == pytest.approx([(1 + math.cos(math.pi * (epoch % 4) / 4)) / 2 for epoch in range(trained)])


def test_a_stage_shorter_than_its_cycle_trains_every_epoch(train):
    assert len(train(Fitting(epochs=3, lr_decay="cosine_restarts", lr_period=4), None)) == 3 * 2


def test_warm_up_scales_the_schedule_step_by_step(train):
    rates = train(Fitting(epochs=3, lr=1, lr_decay="cosine", warmup_steps=4), None)
    assert rates == pytest.approx([1 / 4, 2 / 4, 0.75 * 3 / 4, 0.75, 0.25, 0.25])


@pytest.mark.parametrize(("warmup_steps", "kept", "n_steps"), [(0, 2, 8), (9, 10, 16), (10, 10, 16), (99, 40, 40)])
def test_validation_and_patience_count_from_the_end_of_warm_up(train, tmp_path, warmup_steps, kept, n_steps):
    rates = train(Fitting(epochs=20, patience=3, warmup_steps=warmup_steps), 2)
    assert len(rates) == n_steps
    assert load_file(tmp_path / "stage" / WEIGHTS)["distance"].item() == pytest.approx(sum(rates[:kept]))


def test_a_new_classifier_with_few_labels_is_not_stopped_after_a_handful_of_steps(train):
    assert len(train(Supervised(epochs=50, patience=10, batch_size=2), 2)) >= 200


@pytest.mark.parametrize(("budget", "least"), [("paper", 200), ("quick", 100)])
@pytest.mark.parametrize("method", METHODS)
def test_every_classifier_gets_enough_steps_from_one_batch_of_labels(method, budget, least):
    stage = compose_experiment(f"method={method}", "data=synthetic", f"budget={budget}").method.stages()[-1]
    assert isinstance(stage, Training)
    settings = stage.settings
    stops_early = settings.patience and settings.monitor != "epoch"
    fewest_steps = (settings.patience if stops_early else settings.epochs) * (settings.min_steps or 1)
    assert fewest_steps >= least or issubclass(stage.module, LinearClassifier)  # which is solved, not trained
