"""What a saved model does with bad data, another reference and a narrower band."""

import json
from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest

from emo_ssl import Model, UserError
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.driver import run_experiment
from tests import layouts
from tests.data.test_bad_data import CZ, eeg, raw_of

ONSETS = (2, 10, 18, 26)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Four people with trials of 6 s. Each has a bad electrode and a BAD span, and the last was filtered at 45 Hz."""
    folder = tmp_path_factory.mktemp("study")
    rows = [("file", "subject", "label", "start_s", "duration_s")]
    for subject in range(1, 5):
        signal = eeg(34, subject)
        signal[subject] = 0
        raw = raw_of(signal, ["O1"], [(12.5, 1, "BAD_motion")])
        raw = raw.filter(None, 45, verbose="error") if subject == 4 else raw
        raw.save(folder / f"{subject}_raw.fif", verbose="error")
        rows += [(f"{subject}_raw.fif", subject, "ab"[n % 2], onset, 6) for n, onset in enumerate(ONSETS)]
    table = layouts.write_csv(folder / "trials.csv", rows)
    settings = "method=de_linear data=manifest protocol=loso folds=[3] logger=none preprocessing.normalize=trial"
    places = f"data.root={table}", f"output_dir={folder / 'run'}", f"cache_dir={folder / 'cache'}"
    run_experiment(compose_experiment(*settings.split(), *places))
    return folder


@pytest.fixture(scope="module")
def model(study):
    return Model.load(study / "run")


def test_the_counts_by_class_reach_the_results(study):
    data = json.loads((study / "run/results.json").read_text())["data"]
    assert {name: (n["windows_rejected"], n["windows"]) for name, n in data["bad_data"].items()} == {
        "a": (0, 24),
        "b": (4, 24),
    }
    assert "Rejected windows, for BAD spans: a 0 of 24, b 4 of 24." in data["notes"]


def test_a_test_trial_listed_alone_gives_the_probabilities_in_predictions_csv(study, model):
    expected = pd.read_csv(study / "run/predictions.csv").query("trial == 2")
    rows = [("file", "subject", "start_s", "duration_s"), ("4_raw.fif", 4, 10, 6)]
    prediction = model(layouts.write_csv(study / "one.csv", rows))
    assert model.card.preprocessing.context_s == 1
    assert prediction.windows["start_s"].tolist() == [10, 14]
    np.testing.assert_allclose(prediction.probabilities, expected.filter(like="p_"), atol=1e-4)
    assert prediction.notes == (
        "4_raw.fif: interpolated Fz (flat), O1 (marked bad) from the other electrodes.",
        "4_raw.fif: left out 1 of 3 windows, for BAD spans.",
    )


def test_a_marked_a_flat_and_an_absent_electrode_give_one_answer(model):
    signal = eeg(6)
    flat = signal * (np.arange(19) != CZ)[:, None]
    expected = model(raw_of(signal).drop_channels(["Cz"])).probabilities
    for raw in (raw_of(signal, ["Cz"]), raw_of(flat)):
        np.testing.assert_allclose(model(raw).probabilities, expected, atol=1e-6)


def test_a_recording_against_cz_gives_the_same_answer_with_or_without_cz(model):
    signal = eeg(6)
    for raw in (raw_of(signal - signal[CZ]), raw_of(signal - signal[CZ]).drop_channels(["Cz"])):
        prediction = model(raw)
        assert prediction.notes == ()
        np.testing.assert_allclose(prediction.probabilities, model(raw_of(signal)).probabilities, atol=1e-4)


def test_an_oversized_electrode_is_interpolated_and_a_noisy_one_is_named(model):
    huge, noisy = (model(raw_of(eeg(6) * np.where(np.arange(19) == CZ, gain, 1)[:, None])) for gain in (1000, 10))
    np.testing.assert_allclose(huge.probabilities, model(raw_of(eeg(6), ["Cz"])).probabilities, atol=1e-6)
    assert huge.notes == ("recording: interpolated Cz (oversized) from the other electrodes.",)
    assert "were used as they are: Cz." in noisy.notes[0]


def test_a_file_of_epochs_gives_what_the_epochs_do(model, tmp_path):
    events = [[3 * 250 * n, 0, 1] for n in range(5)]
    epochs = mne.Epochs(raw_of(eeg()), events, tmin=0, tmax=2.016, baseline=None, preload=True, verbose="error")
    epochs.save(tmp_path / "a-epo.fif", fmt="double", verbose="error")
    found = model(tmp_path / "a-epo.fif")
    assert found.windows["trial"].tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(found.probabilities, model(epochs).probabilities, atol=1e-5)


def test_a_header_that_cuts_little_of_a_band_is_accepted(model):
    bandwidth = model.card.bandwidth.model_copy(update={"passband": (1, 50)})
    wider = replace(model, card=model.card.model_copy(update={"bandwidth": bandwidth}))
    assert wider(raw_of(eeg(6)).filter(None, 45, verbose="error")).notes == ()


def test_a_ruined_recording_is_refused_alone_and_named_among_others(model):
    ruined = raw_of(eeg(6), ["F3", "F4", "C3", "C4"])
    with pytest.raises(UserError, match=r"too many bad electrodes.*At most 3 of the model's 19"):
        model(ruined)
    prediction = model([ruined, raw_of(eeg(6))])
    assert prediction.summary["recording"].tolist() == ["recording 2"]
    assert prediction.notes[0].startswith("recording 1: left out 3 of 3 windows, for too many bad electrodes")


@pytest.mark.parametrize("band", [(None, 20), (8, None)])
@pytest.mark.parametrize("evidence", ["header", "spectrum"])
def test_a_recording_that_lacks_part_of_the_band_is_refused(model, band, evidence):
    raw = raw_of(eeg(6)).filter(*band, verbose="error")
    raw = raw if evidence == "header" else raw_of(1e6 * raw.get_data())
    with pytest.raises(UserError, match=f"lacks frequencies.*its {evidence}"):
        model(raw)
    older = replace(model, card=model.card.model_copy(update={"bandwidth": None}))
    assert "lacks frequencies" in older(raw).notes[0]


def test_the_models_own_files_and_a_notch_are_not_refused(study, model):
    assert len(model(study / "trials.csv").summary) == 4
    assert len(model(raw_of(eeg(12)).notch_filter(50, verbose="error")).windows) == 6
