import numpy as np
import pandas as pd
import pytest

from emo_ssl.evaluation.probes import probe_embedding
from tests.reporting.made_up import predictions


@pytest.fixture
def windows():
    table = predictions(1, subjects=4, stimuli=30, windows=6)
    return table.assign(side=np.where(table["fold"] == 0, "test", "train"))


def noise(windows):
    return np.random.default_rng(0).normal(size=(len(windows), 4))


@pytest.mark.parametrize(
    ("column", "found", "absent", "bits"), [("subject", "subject", "emotion", 2), ("label", "emotion", "subject", 1)]
)
def test_a_probe_finds_what_was_planted_and_nothing_else(windows, column, found, absent, bits):
    probes = probe_embedding(noise(windows) + 20 * np.eye(4)[pd.factorize(windows[column])[0]], windows)
    assert probes[found].balanced_accuracy == 1
    assert probes[found].bits == pytest.approx(bits, abs=0.1)
    assert probes[absent].balanced_accuracy == pytest.approx(probes[absent].chance, abs=0.08)
    assert probes[absent].bits < 0.03


def test_recognising_a_trial_earns_nothing_even_under_a_leaky_split(windows):
    windows["side"] = np.where(windows["start_s"] < 2, "test", "train")
    trial = windows.groupby(["subject", "trial"]).ngroup()
    stamps = np.random.default_rng(0).normal(size=(trial.max() + 1, 200))[trial]
    for probe in probe_embedding(stamps, windows).values():
        assert probe.balanced_accuracy < probe.chance + 0.12
        assert probe.bits < 0.06


def test_labels_that_the_encoder_learnt_by_heart_earn_nothing(windows):
    learnt = (windows["label"] == "calm") & (windows["side"] == "train")
    emotion = probe_embedding(noise(windows) + 20 * learnt.to_numpy()[:, None], windows)["emotion"]
    assert emotion.balanced_accuracy == pytest.approx(0.5, abs=0.02)


def test_one_subject_has_no_subject_probe(windows):
    own = windows[windows["subject"] == "s0"].assign(side=lambda table: np.where(table["trial"] < 9, "test", "train"))
    assert list(probe_embedding(noise(own), own)) == ["emotion"]
