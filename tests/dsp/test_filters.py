import mne
import numpy as np
import pytest
from scipy import signal as scipy_signal

from emo_ssl.dsp import filters
from emo_ssl.dsp.entropy import differential_entropy
from emo_ssl.dsp.preprocessing import EEG_BANDS


def sines(hz, sfreq, seconds=20):
    return np.sin(2 * np.pi * np.outer(hz, np.arange(round(seconds * sfreq))) / sfreq + 1)


def middle(signal):
    return signal[..., signal.shape[-1] // 4 : -signal.shape[-1] // 4]


@pytest.mark.parametrize("band", [(4, 45), (0.5, 50), (4, None), (None, 30)])
def test_the_band_pass_is_a_squared_butterworth_without_delay(band):
    hz = np.array([0.5, 2, 4, 10, 30, 45, 50, 60])
    warped, (low, high) = np.tan(np.pi * hz / 128), (edge and np.tan(np.pi * edge / 128) for edge in band)
    if low and high:
        prototype = (warped**2 - low * high) / (warped * (high - low))
    else:
        prototype = low / warped if low else warped / high
    waves = sines(hz, 128, 60)
    expected = waves / (1 + prototype[:, None] ** 8)
    np.testing.assert_allclose(middle(filters.band_pass(waves, 128, band)), middle(expected), atol=1e-4)


def test_the_band_pass_agrees_with_mne():
    noise = np.random.default_rng(0).standard_normal((3, 4000))
    butterworth = {"order": 4, "ftype": "butter", "output": "sos"}
    expected = mne.filter.filter_data(noise, 200, 4, 45, method="iir", iir_params=butterworth, verbose=False)
    np.testing.assert_allclose(middle(filters.band_pass(noise, 200, (4, 45))), middle(expected), atol=1e-6)


@pytest.mark.parametrize(("sfreq", "new_sfreq"), [(512, 128), (1000, 200), (500, 128), (128, 200), (250.5, 128)])
def test_resampling_keeps_time_and_amplitude(sfreq, new_sfreq):
    resampled, expected = filters.resample(sines([3, 40], sfreq), sfreq, new_sfreq), sines([3, 40], new_sfreq)
    assert resampled.shape == expected.shape
    np.testing.assert_allclose(middle(resampled), middle(expected), atol=0.005)


def test_resampling_lets_nothing_alias():
    assert np.abs(middle(filters.resample(sines([90, 120, 200], 512), 512, 128))).max() < 0.005


def test_the_notch_takes_the_mains_and_its_harmonics_only():
    assert np.abs(middle(filters.notch(sines([50, 100, 200], 500), 500, 50))).max() < 1e-3
    others = sines([10, 40, 60, 75], 500)
    np.testing.assert_allclose(middle(filters.notch(others, 500, 50)), middle(others), atol=0.02)


def test_a_notch_above_nyquist_has_nothing_to_take():
    waves = sines([10], 100)
    np.testing.assert_array_equal(filters.notch(waves, 100, 60), waves)


def test_the_entropy_of_a_sine_is_that_of_its_variance():
    amplitudes = np.array([1, 5, 20, 3, 0.5])
    entropy = differential_entropy(amplitudes[:, None] * sines([2, 6, 11, 21, 40], 200), 200, EEG_BANDS, 200)
    assert entropy.shape == (5, 20, 5)
    np.testing.assert_allclose(entropy[:, 10].diagonal(), 0.5 * np.log(np.pi * np.e * amplitudes**2), atol=1e-3)
    assert (entropy[:, 10].argmax(axis=1) == np.arange(5)).all()


@pytest.mark.parametrize("n_samples", [2000, 2341])
def test_entropy_agrees_with_scipy_up_to_the_edges_and_despite_drift(n_samples):
    drift = 1000 * np.cos(np.linspace(0, np.pi, n_samples))
    signal = 10 * np.random.default_rng(0).standard_normal((3, n_samples)) + drift
    entropy = differential_entropy(signal, 200, EEG_BANDS, 400)
    for index, band in enumerate(EEG_BANDS):
        sections = scipy_signal.butter(4, band, "bandpass", fs=200, output="sos")
        filtered = scipy_signal.sosfiltfilt(sections, signal, padtype="even", padlen=1900)
        variance = filtered[:, :2000].reshape(3, 5, 400).var(axis=2)
        np.testing.assert_allclose(entropy[..., index], 0.5 * np.log(2 * np.pi * np.e * variance), atol=0.02)


def test_a_flat_electrode_has_finite_entropy():
    assert np.isfinite(differential_entropy(np.zeros((1, 16)), 128, EEG_BANDS, 8)).all()


@pytest.mark.parametrize(
    ("band", "design"),
    [((4, 45), ([4, 45], "bandpass")), ((1, None), (1, "highpass")), ((None, 30), (30, "lowpass"))],
)
@pytest.mark.parametrize("shape", [(5, 900), (40,), (2, 3, 2)])
def test_band_pass_is_scipys_sosfiltfilt(band, design, shape):
    signal = np.random.default_rng(0).standard_normal(shape).cumsum(axis=-1)
    padding = min(round(3 * 128 / (band[0] or band[1])), shape[-1] - 1)
    sections = scipy_signal.butter(4, *design, fs=128, output="sos")
    expected = scipy_signal.sosfiltfilt(sections, signal, padtype="even", padlen=padding)
    np.testing.assert_allclose(filters.band_pass(signal, 128, band), expected, atol=1e-9)
