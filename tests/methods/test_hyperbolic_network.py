import math

import numpy as np
import pytest
import torch

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.data.windows import UNLABELLED
from emo_ssl.dsp.caps import SEED
from emo_ssl.errors import UserError
from emo_ssl.methods.hyperbolic.modules import choose_geometry
from emo_ssl.methods.hyperbolic.settings import FilterSettings
from emo_ssl.nn import fast
from emo_ssl.nn.filter_bank import FilterBank, stratified_norm
from emo_ssl.nn.losses import InfoNCE
from emo_ssl.runner.config import compose_experiment
from tests.plain import hyperbolic as plain

GEOMETRIES = ["poincare", "cosine", "free_radius"]
MPED = Task(SEED, 200, (62, 200), tuple("abcdefghi"))
SMALL = Task(SEED[:5], 128, (5, 128), tuple("abc"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def published():
    return compose_experiment("method=hyperbolic", "data=synthetic").method


@pytest.fixture
def small(published):
    """Build a narrow pretraining module for windows of 5 x 192."""

    def build(**settings):
        pretrain = published.pretrain.model_copy(update={"window_s": 1.5, "head_width": 8} | settings)
        narrow = FilterSettings(spatial=4, temporal=3, length_s=0.3)
        return published.model_copy(update={"pretrain": pretrain, "filters": narrow}).pretraining().build(SMALL)

    return build


def pair_batch(clips=4):
    return Batch(20 * torch.randn(2, clips, 5, 192) + 5, torch.randint(3, (2, clips)))


def geometry_of(published, name, **settings):
    return choose_geometry(published.pretrain.model_copy(update={"geometry": name} | settings))


def n_parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_sizes_are_the_papers(published):
    module, x = published.pretraining().build(MPED), torch.randn(2, 2, 62, 1000)
    bank = module.encoder.backbone
    assert bank.pooled(x[0], module.cnn.pool).shape == (2, 16, 16, 33)
    assert module.cnn(x).shape == (2, 2, 1792)
    assert module.encoder(x[0, ..., :200]).shape == (2, 256)
    assert [n_parameters(layer) for layer in (bank.spatial, bank.temporal, module.cnn.projector[0])] == [1008, 976, 544]
    assert n_parameters(module) == pytest.approx(0.46e6, rel=0.15)
    classifier = published.stages()[-1].build(Task(SEED, 200, (256,), MPED.classes))
    assert n_parameters(classifier) == pytest.approx(10e3, rel=0.15)


@pytest.mark.parametrize(
    ("taps", "pool", "samples"), [(60, 30, 1000), (38, 19, 128), (75, 38, 500), (4, 9, 44), (1, 1, 7)]
)
def test_banded_filters_equal_a_convolution(taps, pool, samples, monkeypatch):
    monkeypatch.setattr(fast, "CPU_CHUNK_VALUES", 9 * samples)  # several chunks, the last one short
    bank = FilterBank(5, SMALL.sfreq, spatial=4, temporal=3, length_s=taps / SMALL.sfreq)
    x = torch.randn(2, 5, samples)
    sources = torch.nn.functional.pad(bank.spatial(x.mT).mT, ((taps - 1) // 2, taps // 2))
    filtered = torch.conv2d(sources[:, None], bank.temporal.weight[:, None], bank.temporal.bias)
    expected = torch.nn.AvgPool2d((1, pool))(torch.nn.functional.elu(filtered))
    torch.testing.assert_close(bank.pooled(x, pool), expected)


def test_stratified_norm_treats_each_subject_apart():
    x = torch.randn(2, 4, 3, 5, 20) * torch.rand(2, 1, 3, 5, 1) + 9 * torch.randn(2, 1, 3, 5, 1)
    expected = plain.stratified_norm(x.flatten(0, 1).double()).float()
    torch.testing.assert_close(stratified_norm(x).flatten(0, 1), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("curvature", [0.01, 0.1, 1.0])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_distances_equal_geoopts(published, name, curvature):
    features = torch.randn(12, 40) * torch.linspace(0.1, 4, 12)[:, None]  # the last few are clipped
    expected = plain.distances(features.double(), name, curvature).float()
    torch.testing.assert_close(
        geometry_of(published, name, curvature=curvature)(features), expected, atol=1e-4, rtol=1e-4
    )


def test_info_nce_is_the_papers_sum(published):
    features = torch.randn(1, 6, 16) + torch.randn(2, 6, 16)
    distance, terms, hits = plain.distances(features.flatten(0, 1).double()).tolist(), [], []
    for i, row in enumerate(distance):
        others, partner = row[:i] + row[i + 1 :], row[(i + 6) % 12]
        terms.append(-math.log(math.exp(-partner / 0.07) / sum(math.exp(-other / 0.07) for other in others)))
        hits.append(partner == min(others))
    loss, accuracy = InfoNCE(geometry_of(published, "poincare"), 0.07)(features)
    assert (loss.item(), accuracy.item()) == pytest.approx((np.mean(terms), np.mean(hits)), rel=1e-4)


@pytest.mark.parametrize("n_unlabelled", [0, 3, 4])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_loss_and_gradients_equal_the_plain_networks(small, name, n_unlabelled):
    module, batch = small(geometry=name), pair_batch()
    batch.label[:, :n_unlabelled] = UNLABELLED
    reference = plain.Pretraining(5, 192, 3, spatial=4, temporal=3, taps=38, pool=19, head_width=8).copy_weights(module)
    loss, expected = module.losses(batch)["loss"], reference.loss(batch.x, batch.label, name)
    torch.testing.assert_close(loss, expected, atol=1e-4, rtol=1e-4)
    gradients = torch.autograd.grad(loss, list(module.parameters()))
    references = torch.autograd.grad(expected, list(reference.parameters()), materialize_grads=True)
    for ours, theirs in zip(gradients, references, strict=True):
        torch.testing.assert_close(ours.flatten(), theirs.flatten(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_equal_zero_and_huge_features_have_finite_gradients(published, name, dtype):
    features = (torch.randn(4, 16) * torch.tensor([0, 1e-20, 1, 1e6])[:, None]).repeat(2, 1, 1)
    features = features.to(dtype).requires_grad_()
    with torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        loss, _ = InfoNCE(geometry_of(published, name, curvature=9, max_norm=50), 0.07)(features)
    loss.backward()
    assert loss.isfinite() and features.grad.isfinite().all()


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize(("flat", "clips"), [(np.s_[:, :, 0], 4), (np.s_[0], 4), (np.s_[:], 4), (np.s_[:0], 1)])
def test_flat_signals_and_a_batch_of_one_give_no_nan(published, small, flat, clips, bf16):
    pretraining, batch = small(), pair_batch(clips)
    batch.x[flat] = 7
    classifier = published.finetuning().build(SMALL, pretraining)
    for module, its_batch in ((pretraining, batch), (classifier, Batch(batch.x[0], batch.label[0]))):
        with torch.autocast("cpu", enabled=bf16):
            loss = module.losses(its_batch)["loss"]
        gradients = torch.autograd.grad(loss, list(module.parameters()))
        assert loss.isfinite() and all(gradient.square().isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("name", GEOMETRIES)
def test_a_step_never_reads_a_value_on_the_host(small, name):
    """Tensors on the meta device have no values, so that anything which would wait for a GPU raises."""
    module, batch = small(geometry=name).to("meta"), pair_batch()
    features = module.cnn(batch.x.to("meta"))
    module.contrast.geometry(features.flatten(0, 1)).sum().backward()


def test_a_step_compiles_as_one_graph(small):
    module, batch = small(), pair_batch()
    compiled = torch.compile(module.losses, backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(batch), module.losses(batch))


def test_learned_entropy_is_the_entropy_of_the_filtered_signals(small):
    encoder = small().encoder
    x = torch.randn(6, 5, 128) * torch.arange(1, 6)[:, None] + 500 * torch.randn(6, 5, 1)
    encoder.standardize.fit(x.split(4))
    signals = x.double().numpy()
    scale = np.sqrt(signals.var(axis=2).mean(axis=0))
    weights = [
        layer.weight.detach().squeeze().numpy() for layer in (encoder.backbone.spatial, encoder.backbone.temporal)
    ]
    expected = [plain.learned_entropy(window, scale, *weights) for window in signals]
    np.testing.assert_allclose(encoder(x).detach(), expected, atol=1e-4)


def test_windows_too_short_for_the_kernels_are_refused(small):
    with pytest.raises(UserError, match=r"method\.pretrain\.window_s"):
        small(window_s=0.8)
    with pytest.raises(UserError, match=r"preprocessing\.window_s"):
        small().encoder(torch.randn(1, 5, 38))
