import shutil
import traceback
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from emo_ssl.errors import UserError
from emo_ssl.readers.mped import MPED
from tests import layouts
from tests.layouts import MPED_CODES, markers, mped_name, write_mat, write_mped
from tests.readers.reading import assert_marked, read_all

NAMES = ["rest", "neutral", "joy", "funny", "anger", "fear", "disgust", "sadness", "undocumented"]


def file_of(folder, subject, ending):
    return folder / "raw_EEG_signals" / mped_name(subject) / f"{mped_name(subject)}_{ending}.mat"


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    return write_mped(tmp_path_factory.mktemp("mped"), signal=markers)


@pytest.fixture
def folder(tmp_path):
    return write_mped(tmp_path, 1, signal=markers)


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_everything_lands_in_its_place(tmp_path, version):
    dataset = read_all(MPED(root=write_mped(tmp_path, version=version, signal=markers)))
    assert [(t.subject, t.number) for t in dataset.trials] == [(s, n) for s in "12" for n in range(1, 35)]
    assert dataset.classes == [NAMES[code] if 1 <= code <= 7 else None for code in MPED_CODES] * 2
    rows = [layouts.NEUROSCAN.index(name.upper()) for name in dataset.catalog.electrodes]
    for trial in dataset.trials:
        assert_marked(trial.signal, trial, rows)


def test_the_other_reading_takes_the_first_rows(marked):
    dataset = read_all(MPED(root=marked, rows="first_62"))
    assert_marked(dataset.trials[0].signal, dataset.trials[0], range(62))
    assert "data.rows=first_62" in dataset.notes


def test_nine_codes_keep_their_true_names(marked):
    assert read_all(MPED(root=marked, target="code")).classes == [NAMES[code] for code in MPED_CODES] * 2


def test_the_standard_split_is_the_authors(marked):
    dataset = read_all(MPED(root=marked))
    clips = [trial for trial, name in zip(dataset.trials[:34], dataset.classes, strict=False) if name]
    assert Counter(trial.standard_test for trial in clips) == {False: 21, True: 7}
    assert [trial.number for trial in clips if trial.standard_test] == [23, 24, 27, 29, 31, 32, 33]


def test_a_participants_file_or_folder_stands_for_the_dataset(marked):
    file = file_of(marked, 2, "dd")
    assert MPED(root=file) == MPED(root=file.parent) == MPED(root=marked / "raw_EEG_signals")


def test_a_partial_download_says_what_is_missing_without_names(folder):
    file_of(folder, 1, "d").unlink()
    (folder / "raw_EEG_signals/raw_EEG_Label.mat").unlink()
    dataset = read_all(MPED(root=folder, target="code"))
    assert dataset.classes == [NAMES[code] for code in MPED_CODES[17:]]
    assert "<participant 1>_d.mat" in dataset.notes
    assert "1 of 23 participants" in dataset.notes
    shown = [dataset.notes, dataset.trials[0], [(s.name, s.details) for s in dataset.catalog.sources]]
    assert mped_name(1) not in repr(shown)


def test_peripheral_signals_are_not_taken_for_eeg(folder):
    write_mat(folder / "GSR_RSP_ECG_raw_signals" / f"{mped_name(1)}_d.mat", {"gsr": np.ones((3, 9))})
    assert len(read_all(MPED(root=folder)).trials) == 34


def test_a_label_file_of_unforeseen_shape_is_no_obstacle(folder):
    write_mat(folder / "raw_EEG_signals/raw_EEG_Label.mat", {"eeg_label": np.ones((1, 30))})
    dataset = read_all(MPED(root=folder, target="code"))
    assert dataset.classes == [NAMES[code] for code in MPED_CODES]
    assert "published order" in dataset.notes


def rival_version(path):
    shutil.copytree(path.parent, path.parents[1] / "again")
    path.write_bytes(b"edited")


def cut_hdf5(path):
    write_mat(path, {"raw_eeg1": np.ones((67, 100))}, "7.3")
    path.write_bytes(path.read_bytes()[:2000])


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: write_mat(path, {"raw_eeg1": np.ones((62, 100))}),
        lambda path: write_mat(path, {"STFT": np.ones((62, 100))}),
        rival_version,
        cut_hdf5,
    ],
)
def test_errors_never_name_a_participant(folder, damage):
    damage(file_of(folder, 1, "d"))
    with pytest.raises(UserError, match=r"<participant 1>_d\.mat") as caught:
        read_all(MPED(root=folder))
    assert mped_name(1) not in "".join(traceback.format_exception(caught.value))


def test_only_a_segment_at_a_time_is_in_memory(marked):
    reader = MPED(root=marked)
    catalog = reader.catalog()
    next(reader.read(catalog.sources[0], catalog))  # imports
    tracemalloc.start()
    n_trials = sum(1 for _ in reader.read(catalog.sources[0], catalog))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert n_trials == 17
    assert peak < file_of(marked, 1, "d").stat().st_size / 4
