"""The solvers and features of the linear models, against scikit-learn, SciPy and pyRiemann's estimators."""

import numpy as np
import pytest
import torch
from pyriemann.tangentspace import TangentSpace as PyRiemannTangentSpace
from scipy import signal
from sklearn.covariance import shrunk_covariance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.methods.baselines.classical import AutoClassifier
from emo_ssl.methods.fitting import Fitting
from emo_ssl.nn.features import SHRINKAGE, Fourier, LogPower, TangentSpace, WhitenedSpectrum
from emo_ssl.nn.solvers import CS, LogisticPath, Problem, discriminants, stack


def blobs(n, n_features, n_classes, distance, seed=0):
    """Correlated features, of which the first five differ between the classes."""
    rng = np.random.default_rng(seed)
    label = np.arange(n) % n_classes
    x = rng.normal(size=(n, n_features)) + rng.normal(size=(n, 1))
    x[:, :5] += distance * np.random.default_rng(0).normal(size=(n_classes, 5))[label]
    return torch.tensor(scale(x), dtype=torch.float32), torch.tensor(label)


def problem(label, n_folds=3):
    fold = torch.arange(len(label)) * n_folds // len(label)
    folds = [(fold != index, fold == index) for index in range(n_folds)]
    return Problem(label, int(label.max()) + 1, folds, len(label), len(label))


def probabilities(linear, x):
    return (x @ linear.weight.T + linear.bias).softmax(dim=1).numpy()


@pytest.mark.parametrize(("n", "n_features", "n_classes"), [(300, 20, 2), (300, 20, 4), (60, 200, 3), (400, 300, 2)])
@pytest.mark.parametrize("c", [0.001, 1])
def test_logistic_regression_is_scikit_learns(n, n_features, n_classes, c):
    x, label = blobs(n, n_features, n_classes, 0.5)
    theirs = LogisticRegression(C=c, tol=1e-9, max_iter=5000).fit(x.double(), label).predict_proba(x.double())
    np.testing.assert_allclose(probabilities(LogisticPath(x, problem(label)).fit(c), x), theirs, atol=2e-3)


@pytest.mark.parametrize("distance", [0.2, 1.5])
def test_the_path_finds_the_penalty_that_separate_fits_find(distance):
    x, label = blobs(240, 40, 3, distance)
    folds = problem(label).folds

    def held_out(c):
        fits = ((LogisticRegression(C=c, max_iter=1000).fit(x[train], label[train]), test) for train, test in folds)
        return np.concatenate([model.predict_proba(x[test]) for model, test in fits])

    c, accuracy = LogisticPath(x, problem(label)).choose()
    assert log_loss(label, held_out(c)) < min(log_loss(label, held_out(other)) for other in CS[7:]) + 0.01
    assert accuracy == pytest.approx((held_out(c).argmax(axis=1) == label.numpy()).mean(), abs=0.03)


@pytest.mark.parametrize("n_features", [10, 90])
def test_discriminants_pick_the_nearest_class_mean_in_the_shrunk_metric(n_features):
    x, label = blobs(50, n_features, 3, 1)
    weight, bias = discriminants(x + 2, label, 3, torch.tensor([0.1, 10]))
    for index, shrinkage in enumerate([0.1, 10]):
        metric = np.linalg.inv(np.cov(x.T, bias=True) + shrinkage * np.eye(n_features))
        offsets = (x[:, None] - torch.stack([x[label == each].mean(dim=0) for each in range(3)])).numpy()
        theirs = -np.einsum("wcf,fg,wcg->wc", offsets, metric, offsets) / 2
        ours = ((x + 2) @ weight[index].T + bias[index]).numpy()
        np.testing.assert_allclose(ours - ours[:, :1], theirs - theirs[:, :1], atol=2e-3)


def test_the_stack_drops_noise_and_its_probabilities_hold_on_new_windows():
    (x, label), (new, new_label) = blobs(900, 210, 3, 0.7), blobs(9000, 210, 3, 0.7, seed=1)
    found = stack(x, [10, 200], problem(label))
    predicted = probabilities(found.linear, new)
    right, confidence = predicted.argmax(axis=1) == new_label.numpy(), predicted.max(axis=1)
    assert found.shares[0] > 0.9 and right.mean() > 0.55 and found.accuracy == pytest.approx(right.mean(), abs=0.05)
    for part in np.array_split(confidence.argsort(), 3):
        assert confidence[part].mean() == pytest.approx(right[part].mean(), abs=0.05)


def test_on_noise_the_stack_claims_nothing():
    (x, label), (new, _) = blobs(200, 400, 2, 0), blobs(500, 400, 2, 0, seed=1)
    found = stack(x, [20] * 20, problem(label, 5))
    assert found.accuracy < 0.6 and probabilities(found.linear, new).max(axis=1).mean() < 0.58


def eeg(n, n_electrodes, n_samples):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_electrodes, n_electrodes)) @ rng.normal(size=(n, n_electrodes, n_samples))
    return torch.tensor(x - x.mean(axis=1, keepdims=True), dtype=torch.float32)  # the average reference


def test_log_power_is_scipys_periodogram_whatever_the_drift():
    x, fourier = eeg(5, 3, 256), Fourier(256, 128)
    ours = LogPower("", fourier, 3, fourier.boxes([(4, 8), (8, 14), (70, 80)]))(x + torch.linspace(300, 400, 256))
    hz, power = signal.periodogram(x, 128, ("tukey", 0.25), detrend="linear")
    theirs = np.log(np.stack([power[..., (hz >= low) & (hz < high)].sum(-1) for low, high in [(4, 8), (8, 14)]], -1))
    assert np.ptp(ours.numpy() - theirs.reshape(5, 6)) < 1e-3  # equal but for their unit


def test_tangent_vectors_are_those_of_the_filtered_signals():
    x, fourier = eeg(20, 6, 256), Fourier(256, 128)
    features = TangentSpace(fourier, 6, [(8, 14)], 32)
    features.fit(x)
    spectrum = np.fft.rfft(signal.detrend(x) * signal.get_window(("tukey", 0.25), 256))
    filtered = np.fft.irfft(spectrum * np.isin(np.arange(129), range(16, 28)))
    covariances = np.array([shrunk_covariance(np.cov(window), SHRINKAGE) for window in filtered])
    theirs = PyRiemannTangentSpace(metric={"mean": "logeuclid", "map": "riemann"}).fit_transform(covariances)
    np.testing.assert_allclose(features(x), theirs, atol=1e-3)


def test_a_large_cap_keeps_its_strongest_components():
    sources = eeg(30, 3, 256)
    mixing = torch.linalg.qr(torch.tensor(np.random.default_rng(1).normal(size=(20, 3)), dtype=torch.float32)).Q
    features = TangentSpace(Fourier(256, 128), 20, [(4, 45)], 3)
    features.fit(x := mixing @ sources)
    torch.testing.assert_close(features.components[0].T @ features.components[0] @ x, x, atol=1e-3, rtol=0)


def test_the_whitened_spectrum_finds_a_weak_rhythm_under_strong_sources():
    rng, fourier = np.random.default_rng(0), Fourier(256, 128)
    rhythm = rng.normal(size=(40, 8, 1)) * np.sin(2 * np.pi * 17 * np.arange(256) / 128)
    x = torch.tensor(3 * rng.normal(size=(40, 8, 2)) @ rng.normal(size=(40, 2, 256)) + 0.3 * rhythm)
    pooling = fourier.triangles((1, 45), 1)
    plain = LogPower("", fourier, 8, pooling)(x).unflatten(1, (8, -1)).exp().sum(dim=1)
    whitened = WhitenedSpectrum(fourier, 8, (4, 45), 24, pooling)(x)
    assert (plain.argmax(dim=1) == 16).float().mean() < 0.5 < (whitened.argmax(dim=1) == 16).float().mean()


@pytest.mark.parametrize(
    ("n_electrodes", "n_samples", "sfreq"), [(1, 256, 128), (4, 8, 128), (62, 50, 200), (8, 40, 20)]
)
def test_features_are_finite_for_singular_and_flat_windows(n_electrodes, n_samples, sfreq):
    x = eeg(6, n_electrodes, n_samples) * torch.tensor([0, 1e-4, 1, 1, 1, 1e4])[:, None, None]
    features = AutoClassifier(Task((), sfreq, x.shape[1:], ("a", "b")), None, Fitting(epochs=1)).features
    features.fit(x)
    assert features(x).isfinite().all() and features(x).shape == (6, sum(features.blocks.values()))


def test_a_band_that_the_windows_do_not_hold_is_refused():
    with pytest.raises(UserError, match=r"from 0.5 to 64 Hz .* none lies in 70-80 Hz"):
        TangentSpace(Fourier(256, 128), 4, [(70, 80)], 32)
