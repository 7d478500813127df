import numpy as np
import pytest
from scipy.signal import periodogram

from emo_ssl.dsp import caps
from emo_ssl.dsp.filters import band_pass
from emo_ssl.dsp.ica import _spectra, find_artefacts
from emo_ssl.dsp.pipeline import Baseline, preprocess
from emo_ssl.dsp.preprocessing import Preprocessing
from tests.dsp.heads import Head

pytestmark = pytest.mark.filterwarnings("error")

BANDS = [(4, 45), (0.5, 50)]  # of the two methods that use ICA
CAPS = pytest.mark.parametrize("cap", [caps.DREAMER, caps.DEAP, caps.SEED], ids=len)


def cleaned(head, signal, rest=None, **settings):
    settled = Preprocessing(**{"ica": True} | settings).for_signals(head.sfreq, None)
    return preprocess(
        settled, signal, head.sfreq, head.electrodes, None if rest is None else Baseline(rest, head.sfreq)
    )


def share_kept(artefacts, part, band):
    """Removal is linear, so each part of a mixture can be followed on its own."""
    part = band_pass(part, artefacts.sfreq, band)
    return np.square(artefacts.removed_from(part)).sum() / np.square(part).sum()


@CAPS
@pytest.mark.parametrize("bursts", [False, True])
def test_blinks_and_muscle_go_and_alpha_stays(cap, bursts):
    head = Head(cap, seed=bursts)
    background, alpha, blinks, muscle = head.background(), head.rhythm(), head.blinks(), head.muscle(bursts=bursts)
    artefacts = find_artefacts(background + alpha + blinks + muscle, head.sfreq, cap)
    assert artefacts.kinds == ["eye", "muscle"]
    for band in BANDS:
        assert share_kept(artefacts, blinks, band) < 0.05
        assert share_kept(artefacts, muscle, band) < 0.1
        assert 0.97 < share_kept(artefacts, alpha, band) < 1.03
        assert 0.9 < share_kept(artefacts, background, band) < 1.03


def test_glances_go_too():
    head = Head(caps.DEAP)
    glances = head.glances()
    artefacts = find_artefacts(head.background() + head.blinks() + glances, head.sfreq, head.electrodes)
    assert artefacts.kinds == ["eye", "eye"]
    assert share_kept(artefacts, glances, (0.5, 50)) < 0.05


@pytest.mark.parametrize("band", BANDS)
@pytest.mark.parametrize("reference", [None, "average"])
def test_the_pipeline_removes_the_planted_blinks_despite_mains_and_a_dead_electrode(band, reference):
    head = Head(caps.DEAP, sfreq=256)
    mains = 50 * head.rng.random((32, 1)) * np.sin(2 * np.pi * 50 * head.time)
    parts = {"blinks": head.blinks(), "alpha": head.rhythm(), "rest": head.background() + mains}
    for part in parts.values():
        part[7] = 0
    settings = {"band": band, "reference": reference, "sfreq": 128}
    result = cleaned(head, sum(parts.values()), **settings)
    planted = np.stack([cleaned(head, part, ica=False, **settings).rows.ravel() for part in parts.values()], axis=1)
    blinks, alpha, _ = np.linalg.lstsq(planted, result.rows.ravel())[0] ** 2
    assert result.removed == ["eye"]
    assert blinks < 0.05
    assert alpha > 0.95


@CAPS
@pytest.mark.parametrize("seconds", [5, 60])
def test_clean_eeg_is_left_as_it_is(cap, seconds):
    head = Head(cap, seconds)
    signal = head.background() + head.rhythm() + head.rhythm(["T7"], 26) + head.rhythm(["Fz"], 6, 15)
    as_released = band_pass(signal - signal.mean(axis=0), head.sfreq, (4, 45))  # DEAP's
    for trial in (signal, as_released):
        np.testing.assert_array_equal(cleaned(head, trial).rows, cleaned(head, trial, ica=False).rows)


def test_the_baseline_is_cleaned_alike_and_takes_no_part_in_the_fit():
    head = Head(caps.DEAP)
    signal = head.background() + head.blinks()
    scaled = cleaned(head, signal, signal, baseline="scale")
    np.testing.assert_allclose(np.square(scaled.rows).mean(axis=0), 1, atol=1e-4)
    assert cleaned(head, signal, signal + head.muscle(), baseline="scale").removed == scaled.removed == ["eye"]


def test_what_is_cropped_away_takes_no_part_in_the_fit():
    head = Head(caps.DEAP)
    signal = head.background() + head.muscle() * (head.time < 20)
    assert cleaned(head, signal).removed == ["muscle"]
    assert cleaned(head, signal, crop=(30, None)).removed == []


@CAPS
def test_rounding_unit_and_electrode_order_change_nothing(cap):
    head = Head(cap, 30)
    signal = head.background() + head.blinks() + head.muscle()
    first = cleaned(head, signal).rows
    np.testing.assert_array_equal(cleaned(head, signal).rows, first)
    head.electrodes = cap[::-1]
    again = cleaned(head, signal[::-1].astype(np.float32) / 1024).rows
    np.testing.assert_allclose(1024 * again[:, ::-1], first, atol=1e-4)


def test_a_cap_far_from_the_eyes_still_loses_its_muscle():
    head = Head([name for name in caps.DEAP if name[0] not in "FA"])
    assert cleaned(head, head.background() + head.blinks() + head.muscle()).removed == ["muscle"]


@pytest.mark.parametrize(
    ("cap", "seconds", "sfreq"),
    [(caps.SEED, 1, 128), (caps.SEED, 2, 200), (caps.DEAP, 20, 32), (("Fp1", "Fp2", "Oz"), 20, 128), (("Cz",), 9, 128)],
)
def test_awkward_trials_pass_in_silence(cap, seconds, sfreq, capfd):
    head = Head(cap, seconds, sfreq)
    eeg = head.background() + head.blinks()
    spike = np.where(head.time == 0.5, 1e6, 0) * (np.arange(len(cap)) == 0)[:, None]
    mostly_dead = eeg * (np.arange(len(cap)) < 5)[:, None]
    for signal in (eeg, 0 * eeg, eeg[[0] * len(cap)], eeg + spike, mostly_dead):
        result = cleaned(head, signal).rows
        assert np.square(result).sum() <= 1.05 * np.square(signal).sum()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("sfreq", [128, 125.3])
def test_spectra_are_scipys_periodogram_up_to_one_factor(sfreq):
    signal = np.random.default_rng(0).normal(size=(3, 5 * round(sfreq)))
    hz, power = _spectra(signal, sfreq)
    expected_hz, expected = periodogram(signal.reshape(3, 5, -1), sfreq, "hann", detrend=False)
    np.testing.assert_allclose(hz, expected_hz)
    np.testing.assert_allclose(power / power.sum(), expected.mean(axis=1) / expected.mean(axis=1).sum(), rtol=1e-4)
