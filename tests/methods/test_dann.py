import math

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp.caps import DREAMER
from emo_ssl.inference.model import Model
from emo_ssl.methods.baselines.modules import DANNClassifier


@pytest.fixture
def ours(experiment):
    method = experiment("method=dann", "budget=paper", "method.network.dropout=0").method
    assert method.name() == "dann"
    torch.manual_seed(0)
    return method.stages()[0].build(Task(DREAMER, 128, (14, 4), ("a", "b", "c")))


@pytest.mark.parametrize("progress", [0, 0.1, 1])
def test_each_part_descends_its_own_objective(ours, progress):
    batch = Batch(torch.randn(6, 14, 4), torch.arange(6) % 3, target_x=torch.randn(6, 14, 4) + 1)
    ours.set_progress(progress)
    ours.losses(batch)["loss"].backward()

    class_loss = F.cross_entropy(ours(batch.x), batch.label)
    source, target = (ours.discriminator(ours.embed(x)).sigmoid() for x in (batch.x, batch.target_x))
    domain_loss = -((1 - source).log().mean() + target.log().mean()) / 2
    objectives = {
        ours.extractor: class_loss - math.tanh(5 * progress) * domain_loss,
        ours.predictor: class_loss,
        ours.discriminator: domain_loss,
    }
    for part, objective in objectives.items():
        parameters = list(part.parameters())
        expected = torch.autograd.grad(objective, parameters, retain_graph=True)
        assert_close([parameter.grad for parameter in parameters], list(expected), rtol=1e-4, atol=1e-7)


def test_one_flat_window_in_bf16_gives_no_nan(ours):
    flat = torch.full((1, 14, 4), -7.8)
    ours.standardize.fit([flat])
    ours.set_progress(0.5)
    with torch.autocast("cpu", torch.bfloat16):
        loss = ours.losses(Batch(flat, torch.tensor([0]), target_x=flat))["loss"]
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in ours.parameters())


def test_a_resumed_run_continues_the_schedule_bit_for_bit(run, monkeypatch, tmp_path):
    def weights(cache):
        results, folder = run("method=dann", "folds=[0]", "method.train.epochs=3", f"cache_dir={tmp_path / cache}")
        assert results["adaptation"] == "unlabelled"
        return Model.load(next((folder / "models").iterdir())).network.classifier.state_dict()

    whole = weights("whole")
    assert whole["reversal.factor"].item() == pytest.approx(math.tanh(5 * 5 / 6))  # the last of six steps

    epochs_seen = []

    def fail_once(module):
        epochs_seen.append(module.current_epoch)
        if epochs_seen == [0, 1]:
            raise InterruptedError

    monkeypatch.setattr(DANNClassifier, "on_train_epoch_start", fail_once)
    with pytest.raises(InterruptedError):
        weights("resumed")
    assert_close(weights("resumed"), whole, rtol=0, atol=0)
    assert epochs_seen == [0, 1, 1, 2]
