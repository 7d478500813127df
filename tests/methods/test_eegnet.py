import pytest
import torch

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.runner.config import compose_experiment


def build(n_electrodes, n_samples, n_classes, *overrides, sfreq=128):
    method = compose_experiment("method=eegnet", "data=synthetic", *overrides).method
    torch.manual_seed(0)
    return method.stages()[0].build(Task((), sfreq, (n_electrodes, n_samples), tuple("abcdefghi"[:n_classes])))


@pytest.mark.parametrize(
    ("shape", "overrides", "published"),
    [
        ((64, 128, 2), [], 2258),
        ((64, 192, 2), ["method.network.temporal_filters=4"], 1098),
        ((22, 256, 4), ["method.network.kernel_s=0.25"], 1716),
    ],
    ids=["P300, EEGNet-8,2", "MRCP, EEGNet-4,2", "SMR, EEGNet-8,2"],
)
def test_parameter_counts_match_the_papers_table(shape, overrides, published):
    assert sum(parameter.numel() for parameter in build(*shape, *overrides).parameters()) == published


@pytest.mark.parametrize("sfreq", [128, 256, 1000])
def test_a_second_becomes_four_steps_of_sixteen_planes_at_any_rate(sfreq):
    assert build(3, sfreq, 2, sfreq=sfreq).embed(torch.randn(2, 3, sfreq)).shape == (2, 16 * 4)


def test_training_keeps_the_weights_within_their_maximum_norms(run):
    _, folder = run("method=eegnet", "folds=[0]", "method.train.lr=0.5")
    model = Model.load(next((folder / "models").iterdir()))
    assert model.card.method.name() == "eegnet"
    ours = model.network.classifier
    assert ours.encoder.backbone.spatial.weight.flatten(1).norm(dim=1).max().item() == pytest.approx(1, abs=1e-5)
    assert ours.head.weight.norm(dim=1).max().item() == pytest.approx(0.25, abs=1e-5)


def test_one_flat_window_in_bf16_gives_no_nan():
    ours, batch = build(4, 32, 3), Batch(torch.zeros(1, 4, 32), torch.tensor([0]))
    ours.encoder.standardize.fit([batch.x])
    with torch.autocast("cpu", torch.bfloat16):
        loss = ours.losses(batch)["loss"]
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in ours.parameters())


def test_a_window_shorter_than_the_pooling_is_refused():
    with pytest.raises(UserError, match="window_s"):
        build(4, 31, 2)
