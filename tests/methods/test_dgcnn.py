import numpy as np
import pytest
import torch
from numpy.polynomial.chebyshev import Chebyshev
from torch.nn import functional as F
from torch.testing import assert_close

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp.caps import DREAMER
from emo_ssl.nn.graph import DynamicGraphConvolution


@pytest.fixture
def ours(experiment):
    method = experiment("method=dgcnn").method
    assert method.name() == "dgcnn"
    torch.manual_seed(0)
    return method.stages()[0].build(Task(DREAMER, 128, (14, 4), ("a", "b", "c")))


@pytest.mark.parametrize("polynomials", [2, 5])
def test_the_convolution_filters_the_laplacians_spectrum(polynomials):
    torch.manual_seed(0)
    layer = DynamicGraphConvolution(7, 3, 4, polynomials).double().requires_grad_(False)
    layer.adjacency.copy_(100 * (layer.adjacency + layer.adjacency.T))
    x = torch.randn(2, 7, 3, dtype=torch.float64)

    edges = layer.adjacency.numpy().clip(min=0)
    scale = np.diag(edges.sum(axis=1) ** -0.5)
    eigenvalues, basis = np.linalg.eigh(np.eye(7) - scale @ edges @ scale)
    expected = layer.mix.bias.numpy()
    for order, weight in enumerate(layer.mix.weight.split(3, dim=1)):
        response = basis @ np.diag(Chebyshev.basis(order)(eigenvalues - 1)) @ basis.T
        expected = expected + response @ x.numpy() @ weight.numpy().T
    np.testing.assert_allclose(layer(x), expected, atol=1e-5)


def test_a_directed_graph_amplifies_nothing():
    torch.manual_seed(0)
    layer = DynamicGraphConvolution(7, 3, 4, 2).requires_grad_(False)
    layer.adjacency[0], layer.adjacency[1:, 0] = -1, 1  # electrode 0 sends to all and hears none
    assert torch.linalg.matrix_norm(layer.scaled_laplacian(), ord=2) <= 1


def test_the_graph_learns_from_the_labels(ours):
    ours.losses(Batch(torch.randn(6, 14, 4), torch.arange(6) % 3))["class_loss"].backward()
    assert torch.equal(ours.graph.adjacency.grad != 0, ours.graph.adjacency > 0)


def test_the_penalty_enters_the_training_loss_only(ours):
    ours.dropout.p = 0
    batch = Batch(torch.randn(6, 14, 4), torch.arange(6) % 3)
    cross_entropy = F.cross_entropy(ours(batch.x), batch.label)
    norms = sum(parameter.square().sum().sqrt() for parameter in ours.parameters())
    assert_close(ours.train().losses(batch)["loss"], cross_entropy + 0.01 * norms)
    assert_close(ours.eval().losses(batch)["loss"], cross_entropy)


def test_one_flat_window_and_no_edges_in_bf16_give_no_nan(ours):
    batch = Batch(torch.full((1, 14, 4), -7.8), torch.tensor([0]))
    ours.standardize.fit([batch.x])
    torch.nn.init.zeros_(ours.graph.adjacency)
    with torch.autocast("cpu", torch.bfloat16):
        loss = ours.losses(batch)["loss"]
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in ours.parameters())
