import numpy as np
import pytest

from emo_ssl.dsp.entropy import lds_filter
from tests.plain import hyperbolic as plain


@pytest.fixture
def trial():
    return np.random.default_rng(0).normal(3, 1, (40, 5))


@pytest.mark.parametrize("noises", [(1e-4, 1.0, 0.01), (0.3, 2.0, 0.5)])
def test_follows_the_papers_equations(trial, noises):
    np.testing.assert_allclose(lds_filter(trial, *noises), plain.lds(trial, *noises))


def test_is_the_posterior_mean_of_a_random_walk(trial):
    process, observation, start = 0.3, 2.0, 0.5
    step, prior = np.arange(len(trial)), trial.mean(axis=0)
    walk = start + process * np.minimum(step[:, None], step)  # the states' covariance
    expected = [
        prior + walk[n - 1, :n] @ np.linalg.solve(walk[:n, :n] + observation * np.eye(n), trial[:n] - prior)
        for n in step + 1
    ]
    np.testing.assert_allclose(lds_filter(trial, process, observation, start), expected)


def test_the_causal_start_is_the_limit_of_a_vague_one(trial):
    causal = lds_filter(trial, 1e-4, 1.0, None)
    np.testing.assert_allclose(causal, plain.lds(trial, start_variance=1e8), atol=1e-6)
    np.testing.assert_array_equal(lds_filter(trial[:10], 1e-4, 1.0, None), causal[:10])


@pytest.mark.parametrize("start_variance", [0.01, None])
def test_a_single_step_is_unchanged(trial, start_variance):
    np.testing.assert_allclose(lds_filter(trial[:1], 1e-4, 1.0, start_variance), trial[:1])
