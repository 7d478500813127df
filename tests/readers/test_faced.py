import pickle
import shutil
from pathlib import Path

import numpy as np

from emo_ssl.readers.faced import FACED
from tests.layouts import FACED_ROWS, markers, noise, write_faced
from tests.readers.reading import assert_marked, read_all, refusal

EMOTIONS = "anger disgust fear sadness neutral amusement inspiration joy tenderness"
CLASSES = [EMOTIONS.split()[int(code)] for code in "0001112223334444555666777888"]


def assert_in_place(dataset, subjects):
    assert [(int(t.subject), t.stimulus) for t in dataset.trials] == [
        (s, str(n)) for s in subjects for n in range(1, 29)
    ]
    assert dataset.classes == CLASSES * len(subjects)
    assert list(dataset.catalog.electrodes) == FACED_ROWS[:30]
    for trial in dataset.trials:
        assert_marked(trial.signal.reshape(30, -1), trial, range(30))


def test_everything_lands_in_its_place_in_a_whole_download(tmp_path):
    write_faced(tmp_path, [0, 1, 122], 1, signal=markers)
    write_faced(tmp_path, [0, 1], 3, features=True, signal=markers)
    shutil.move(write_faced(tmp_path / "Code", [0], 1) / "Processed_data", tmp_path / "Code/Clisa_data")
    signals = read_all(FACED(root=tmp_path))
    assert_in_place(signals, [0, 1, 122])
    assert (signals.catalog.sfreq, signals.catalog.passband) == (250, (0, 47))
    assert "no file for subjects 2-121" in signals.notes
    assert {trial.subject for trial in read_all(FACED(root=tmp_path, exclude_subjects=["000"])).trials} == {"1", "122"}

    features = read_all(FACED(root=tmp_path, features="de"))
    assert_in_place(features, [0, 1])
    assert (features.catalog.sfreq, features.catalog.bands[-1]) == (1, (30, 47))
    assert features.trials[0].signal.shape == (30, 3, 5)


def test_two_classes_leave_out_the_neutral_clips(tmp_path):
    dataset = read_all(FACED(root=write_faced(tmp_path, 1, 1), target="valence"))
    assert dataset.classes == ["negative"] * 12 + [None] * 4 + ["positive"] * 12
    assert not dataset.labels.rated


def test_renamed_features_are_told_from_signals_and_from_power_spectra(tmp_path):
    folder = write_faced(tmp_path, 1, features=True, signal=markers) / "EEG_Features"
    for old, new in (("DE", "b"), ("PSD", "a")):
        ((folder / old).rename(folder / new) / "sub001.pkl.pkl").rename(folder / new / "sub001.pkl")
    assert_in_place(read_all(FACED(root=tmp_path, features="de")), [1])
    assert "features but not its Processed_data" in refusal(FACED(root=tmp_path))
    assert "Found no" in refusal(FACED(root=folder / "a", features="de"))


def test_a_first_cohort_in_its_recorded_order_gives_the_same_trials(tmp_path):
    write_faced(tmp_path, 2, 1, reordered=False, signal=markers)
    reader = FACED(root=tmp_path / "Processed_data", rows="as_recorded")
    assert_in_place(read_all(reader), [1, 2])
    (tmp_path / "Recording_info.csv").write_text("sub,Cohort\nsub001,1\n")
    assert "no cohort for subjects 2" in refusal(reader)
    (tmp_path / "Recording_info.csv").unlink()
    assert "Put Recording_info.csv" in refusal(reader)


def test_a_file_in_volts_is_converted(tmp_path):
    expected = read_all(FACED(root=write_faced(tmp_path, 1, 1))).trials[-1].signal
    dataset = read_all(FACED(root=write_faced(tmp_path, 1, 1, signal=lambda slot: noise(slot) / 1e6)))
    np.testing.assert_allclose(dataset.trials[-1].signal, expected)
    assert "read as volts" in dataset.notes


def test_wrong_contents_are_named_and_no_pickle_is_run(tmp_path):
    class CreatesAFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    for content, cause in [
        (CreatesAFile(), "Nothing in it was run"),
        (np.ones((28, 30, 250)), "has shape (28, 30, 250), not (28, 32, samples)"),
        ({"data": np.ones((28, 32, 250))}, "should be an array of numbers"),
    ]:
        (tmp_path / "sub000.pkl").write_bytes(pickle.dumps(content))
        assert cause in refusal(FACED(root=tmp_path))
    assert not (tmp_path / "ran").exists()
