import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import signal as scipy_signal

from emo_ssl.data.building import open_store, trial_record
from emo_ssl.data.quality import Neighbours, compare_readings, measure
from emo_ssl.data.store import Store
from emo_ssl.dsp import caps
from emo_ssl.dsp.pipeline import preprocess
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.base import Trial
from emo_ssl.readers.faced import FACED
from emo_ssl.readers.mped import MPED
from emo_ssl.readers.synthetic import Synthetic
from tests import layouts
from tests.dsp.heads import Head

pytestmark = pytest.mark.filterwarnings("error")

EVERY_KIND_OF_STORE = pytest.mark.parametrize(
    "settings",
    [
        {},
        {"band": (4, 45), "normalize": "trial"},
        {"reference": "average", "normalize": "electrode"},
        {"features": "de", "reference": "average"},
    ],
    ids=str,
)


def store_of(signals, electrodes=caps.DEAP, **settings):
    settled = Preprocessing(**settings).for_signals(128, None)
    trials = [Trial("1", "1", number, None, {}, signal, 128) for number, signal in enumerate(signals, start=1)]
    prepared = [preprocess(settled, trial.signal, 128, electrodes) for trial in trials]
    records = [trial_record(trial, one, "memory") for trial, one in zip(trials, prepared, strict=True)]
    return Store.of(np.concatenate([one.rows for one in prepared]), records, electrodes, settled)


def eeg(n_trials=3):
    return np.stack([Head(caps.DEAP, 30, seed=seed).background() for seed in range(n_trials)])


def neighbours_in(store):
    return Neighbours.of(measure(store).correlation, store.electrodes)


def test_spectra_agree_with_welch():
    signals = eeg()
    hz, power = scipy_signal.welch(signals, 128, nperseg=128, noverlap=0)
    quality = measure(store_of(signals))
    np.testing.assert_array_equal(quality.hz, hz[1:-1])
    np.testing.assert_allclose(quality.spectra, 10 * np.log10(power[..., 1:-1]).mean(axis=0), atol=1e-3)


@EVERY_KIND_OF_STORE
def test_flat_and_noisy_electrodes_are_found_and_not_called_misplaced(settings):
    signals = eeg()
    signals[:, 3] = 4200
    signals[0, 9] *= 0.01
    signals[2, 20] += 150 * np.random.default_rng(0).standard_normal(signals.shape[2])
    store = store_of(signals, **settings)
    faults = measure(store).faults
    assert np.argwhere(faults["flat"]).tolist() == [[0, 3], [0, 9], [1, 3], [2, 3]]
    assert np.argwhere(faults["noisy"]).tolist() == [[2, 20]]
    assert neighbours_in(store).strays == []


@EVERY_KIND_OF_STORE
def test_a_wrong_row_order_is_exposed(settings):
    signals = eeg()
    right = neighbours_in(store_of(signals, **settings))
    assert right.are_related
    assert right.strays == []
    twente = neighbours_in(store_of(signals[:, [layouts.GENEVA.index(name) for name in layouts.TWENTE]], **settings))
    assert twente.strays or not twente.are_related


def test_two_swapped_electrodes_are_named():
    signals = eeg()
    signals[:, [2, 31]] = signals[:, [31, 2]]
    assert set(neighbours_in(store_of(signals)).strays[:2]) == {"F3", "O2"}


def test_noise_is_not_taken_for_eeg():
    assert not neighbours_in(store_of(np.random.default_rng(0).standard_normal((2, 32, 1280)))).are_related


@pytest.mark.parametrize("truth", ["skip_mastoids", "first_62"])
def test_either_store_of_mped_finds_the_true_reading(tmp_path, truth):
    cap_rows = [row for row, name in enumerate(layouts.NEUROSCAN) if name not in ("M1", "M2")]

    def on_the_scalp(slot):
        signal = layouts.noise(slot)
        head = Head(caps.SEED, 1, slot.sfreq, slot.trial)
        signal[cap_rows if truth == "skip_mastoids" else slice(62)] = head.background()
        return signal

    layouts.write_mped(tmp_path, 1, signal=on_the_scalp)
    for rows in ("skip_mastoids", "first_62"):
        reader = MPED(root=tmp_path, rows=rows)
        correlation = measure(open_store(reader, Preprocessing(), tmp_path / "cache")).correlation
        scores = compare_readings(correlation, reader.row_readings())
        assert scores.pop(f"data.rows={truth}") > max(scores.values()) + 0.05
        assert bool(Neighbours.of(correlation, caps.SEED).strays) == (rows != truth)


@pytest.mark.parametrize("truth", ["reordered", "as_recorded"])
def test_either_store_of_faceds_first_cohort_finds_the_true_reading(tmp_path, truth):
    def on_the_scalp(slot):
        return np.vstack([Head(caps.FACED, 1, slot.sfreq, slot.trial).background(), layouts.noise(slot)[:2]])

    layouts.write_faced(tmp_path, 1, 1, reordered=truth == "reordered", signal=on_the_scalp)
    for rows in ("reordered", "as_recorded"):
        reader = FACED(root=tmp_path, rows=rows)
        correlation = measure(open_store(reader, Preprocessing(), tmp_path / "cache")).correlation
        scores = compare_readings(correlation, reader.row_readings())
        assert scores.pop(f"data.rows={truth}") > max(scores.values()) + 0.05


def test_a_store_is_measured_without_being_held_or_mapped(tmp_path):
    store = open_store(Synthetic(n_subjects=4, seconds=10), Preprocessing(), tmp_path)
    expected = measure(replace(store, file=None))
    unmapped = replace(store, rows=store.rows[:0])
    tracemalloc.start()
    quality = measure(unmapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(quality.spectra, expected.spectra, atol=1e-4)
    assert peak < store.rows.nbytes / 3
