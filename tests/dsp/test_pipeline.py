import mne
import numpy as np
import pytest

from emo_ssl.dsp.pipeline import Baseline, preprocess
from emo_ssl.dsp.preprocessing import EEG_BANDS, Preprocessing
from emo_ssl.errors import UserError

ELECTRODES = ("Fz", "Cz", "T7", "Oz")
SFREQ = 128
GAINS = np.array([[1], [2], [5], [10]])


def noise(seconds, seed=0):
    signal = GAINS * np.random.default_rng(seed).standard_normal((4, round(seconds * SFREQ)))
    return signal - signal.mean(axis=1, keepdims=True)


def prepared(signal, rest=None, sfreq=SFREQ, **settings):
    return preprocess(
        Preprocessing(**settings).for_signals(sfreq, None),
        signal,
        sfreq,
        ELECTRODES,
        None if rest is None else Baseline(rest, sfreq),
    )


def through(signal, rest=None, **settings):
    return prepared(signal, rest, **settings).rows.T


def test_by_default_only_the_offset_goes():
    signal = noise(4)
    np.testing.assert_allclose(through(signal + 4200), signal, atol=1e-5)


def test_notch_resampling_and_band_pass_leave_the_rhythm():
    def wave(hz, sfreq):
        return GAINS * np.sin(2 * np.pi * hz * np.arange(10 * sfreq) / sfreq)

    signal = wave(10, 500) + 30 * wave(0.3, 500) + 30 * wave(50, 500) + wave(120, 500) + 4200
    result = through(signal, sfreq=500, notch=50, band=(4, 60))  # resampled to 200 Hz by default
    np.testing.assert_allclose(result[:, 600:-600], wave(10, 200)[:, 600:-600], atol=0.05)


@pytest.mark.parametrize(("reference", "in_mne"), [("average", "average"), (("cz", "T3"), ["Cz", "T7"])])
def test_the_reference_agrees_with_mne(reference, in_mne):
    raw = mne.io.RawArray(noise(2), mne.create_info(ELECTRODES, SFREQ, "eeg"), verbose=False)
    expected = raw.set_eeg_reference(in_mne, verbose=False).get_data()
    np.testing.assert_allclose(through(noise(2), reference=reference), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("crop", "start", "stop"), [((2, 5), 2, 5), ((-3, None), 7, 10), ((None, -0.5), 0, 9.5), ((-60, 99), 0, 10)]
)
def test_the_crop_is_a_slice_of_the_filtered_trial(crop, start, stop):
    whole, cropped = through(noise(10), band=(4, 45)), prepared(noise(10), band=(4, 45), crop=crop)
    np.testing.assert_array_equal(cropped.rows.T, whole[:, start * SFREQ : int(stop * SFREQ)])
    assert cropped.offset_s == start


def test_the_baselines_mean_second_is_taken_from_every_second():
    signal, baseline = noise(2.5), noise(3, seed=1)
    mean_second = sum(np.split(baseline, 3, axis=1)) / 3
    expected = signal - np.tile(mean_second, 3)[:, : signal.shape[1]]
    np.testing.assert_allclose(through(signal, baseline, baseline="mean_second"), expected, atol=1e-5)


def test_the_baseline_gives_the_scale():
    signal, baseline = noise(4), noise(3, seed=1)
    expected = signal / baseline.std(axis=1, keepdims=True)
    np.testing.assert_allclose(through(signal, baseline + 4200, baseline="scale"), expected, atol=1e-5)


@pytest.mark.parametrize("normalize", ["none", "trial", "electrode"])
def test_entropy_against_the_baseline_is_the_log_of_the_gain(normalize):
    baseline = noise(6)
    rows = through(3 * baseline, baseline, baseline="entropy", features="de", normalize=normalize)
    np.testing.assert_allclose(rows.reshape(4, 6, 5).mean(axis=1), np.log(3), atol=1e-4)


@pytest.mark.parametrize(("normalize", "axis"), [("trial", None), ("electrode", 1)])
def test_normalising_gives_unit_rms(normalize, axis):
    signal = noise(4)
    expected = signal / signal.std(axis=axis, keepdims=True)
    np.testing.assert_allclose(through(signal, normalize=normalize), expected, atol=1e-5)


def test_a_flat_electrode_that_is_kept_stays_flat_and_is_recorded_as_such():
    signal = noise(4) * [[1], [0], [1], [1]] + 4200.1
    assert np.abs(through(signal, bad_data="keep", normalize="electrode")[1]).max() < 1e-6
    amplitudes = prepared(signal, bad_data="keep", reference="average", normalize="electrode").amplitudes
    np.testing.assert_allclose(amplitudes, signal.std(axis=1), atol=1e-6)


def test_ready_made_entropy_is_cropped_and_averaged_by_window():
    features = np.random.default_rng(0).standard_normal((4, 8, 5))
    settings = Preprocessing(features="de", window_s=2, crop=(1, None)).for_features(1, EEG_BANDS)
    rows = preprocess(settings, features, 1, ELECTRODES).rows
    np.testing.assert_allclose(rows.T.reshape(4, 3, 5), (features[:, 1:7:2] + features[:, 2:8:2]) / 2, atol=1e-6)


def test_ica_is_refused_at_a_rate_too_low_for_its_bands():
    with pytest.raises(UserError, match="ICA needs 32 Hz"):
        Preprocessing(ica=True, sfreq=16).for_signals(SFREQ, None)


def test_the_publishers_filter_narrows_the_band_and_drops_delta():
    settled = Preprocessing(band=(0.5, 50), features="de").for_signals(128, (4, 45))
    assert (settled.band, settled.bands) == ((4, 45), ((4, 8), (8, 14), (14, 31), (31, 45)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"band": (4, 64)}, "Nyquist"),
        ({"notch": 64}, "Nyquist"),
        ({"reference": ("Cx",)}, "Did you mean 'Cz'"),
        ({"crop": (3.5, None)}, "0.5 s after any cropping"),
        ({"crop": (9, 12)}, "0 s after any cropping"),
        ({"baseline": "scale"}, "no baseline"),
        ({"window_s": 0.01}, "under 8 samples"),
    ],
)
def test_settings_that_the_data_cannot_meet_are_refused(settings, cause):
    with pytest.raises(UserError, match=cause):
        prepared(noise(4), **settings)
