"""Planted markers, from files in each true layout to the windows that a network sees."""

from functools import partial

import numpy as np
import pytest

from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.loader import gather
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.deap import DEAP
from emo_ssl.readers.dreamer import DREAMER
from emo_ssl.readers.mped import MPED
from emo_ssl.readers.seed import SEED
from emo_ssl.readers.synthetic import Synthetic
from tests import layouts

CARRIERS_HZ = np.array([5, 9, 13, 17])
WITHOUT_MASTOIDS = [name for name in layouts.NEUROSCAN if name not in ("M1", "M2")]


def tones(slot):
    """Subject, session, trial and row as the amplitudes of four tones, which survive resampling and a reference."""
    rows = np.arange(slot.n_channels)
    identity = np.outer((-1) ** rows, [slot.subject, slot.session, slot.trial + 100 * slot.is_baseline])
    time = np.arange(slot.n_samples) / slot.sfreq
    return np.column_stack([identity, rows]) @ np.sin(2 * np.pi * np.outer(CARRIERS_HZ, time))


def deap_class(subject, trial):
    return "high" if layouts.deap_ratings(subject)[trial - 1, 0] > 5 else "low"


def dreamer_class(subject, trial):
    return "high" if layouts.dreamer_ratings(subject)[trial - 1, 0] > 3 else "low"


def seed_class(subject, trial):
    return ("negative", "neutral", "positive")[layouts.SEED_LABELS[trial - 1] + 1]


def mped_class(subject, trial):
    return ("neutral", "joy", "funny", "anger", "fear", "disgust", "sadness")[layouts.MPED_CODES[trial - 1] - 1]


@pytest.mark.parametrize(
    ("write", "reader", "rows_in_file", "true_class", "n_windows"),
    [
        (partial(layouts.write_deap, subjects=[2, 10]), DEAP, layouts.GENEVA, deap_class, 2 * 40),
        (partial(layouts.write_deap_bdf, subjects=[2, 29], sfreq=256), DEAP, layouts.GENEVA, deap_class, 2 * 40),
        (layouts.write_dreamer, DREAMER, layouts.EMOTIV, dreamer_class, 2 * 24),
        (partial(layouts.write_seed, subjects=[2, 10], sessions=[1, 3]), SEED, WITHOUT_MASTOIDS, seed_class, 4 * 20),
        (layouts.write_mped, MPED, layouts.NEUROSCAN, mped_class, 2 * 28),
    ],
    ids=["deap", "deap_bdf", "dreamer", "seed", "mped"],
)
def test_every_window_has_its_own_names_and_label(tmp_path, write, reader, rows_in_file, true_class, n_windows):
    reader = reader(root=write(tmp_path / "data", seconds=1, signal=tones))
    store = open_store(reader, Preprocessing(band=(None, None), reference="recorded"), tmp_path / "cache")
    dataset = Dataset.of(reader, store)
    windows, table = dataset.windows, dataset.windows.table()
    assert len(windows) == n_windows

    carriers = np.sin(2 * np.pi * np.outer(np.arange(windows.length) / windows.length, CARRIERS_HZ))
    amplitudes = (
        gather(windows, np.arange(n_windows)).numpy() @ carriers / (windows.length / 2)
    )  # (windows, electrodes, tones)
    identity = table[["subject", "session", "trial"]].astype(int).to_numpy()
    assert np.abs(np.abs(amplitudes[..., :3]) - identity[:, None]).max() < 0.3
    rows = [[name.lower() for name in rows_in_file].index(name.lower()) for name in store.electrodes]
    assert np.abs(amplitudes[..., 3] - amplitudes[:, :1, 3] - rows).max() < 0.3
    assert [dataset.task.classes[label] for label in windows.label] == [true_class(s, t) for s, _, t in identity]
    assert table["stimulus"].astype(int).equals(table["trial"])


def test_seeds_features_keep_their_electrodes_seconds_and_bands(tmp_path):
    reader = SEED(root=layouts.write_seed(tmp_path, [3], sessions=[2], features=True), features="de_LDS")
    windows = Dataset.of(reader, open_store(reader, Preprocessing(features="de"), tmp_path / "cache")).windows
    sixth_clip = np.flatnonzero(windows.table()["trial"] == 6)
    written = 20 + layouts.noise(layouts.Slot(3, 2, 6, 62, 15, 5)).reshape(62, 3, 5)
    np.testing.assert_allclose(gather(windows, sixth_clip).numpy(), written.swapaxes(0, 1), atol=1e-5)
    assert windows.table()["start_s"][sixth_clip].tolist() == [0, 1, 2]


def test_the_table_records_what_ica_removed(tmp_path):
    store = open_store(Synthetic(n_subjects=1, n_stimuli=2, seconds=30, cap="deap"), Preprocessing(ica=True), tmp_path)
    assert store.trials["removed"].tolist() == [["eye"], ["eye"]]  # synthetic subjects blink
