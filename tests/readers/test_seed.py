import shutil

import numpy as np
import pytest

from emo_ssl.readers.seed import SEED, SEED_IV
from tests import layouts
from tests.layouts import SEED_LABELS, markers, write_mat, write_seed
from tests.readers.reading import assert_marked, read_all, refusal

NAMES = {1: "positive", 0: "neutral", -1: "negative"}
SIGNALS = "SEED/Preprocessed_EEG"


def assert_in_place(dataset, sessions):
    found = [(int(trial.subject), int(trial.session), trial.number) for trial in dataset.trials]
    assert found == [(*session, clip) for session in sessions for clip in range(1, 16)]
    assert dataset.classes == [NAMES[code] for code in SEED_LABELS] * len(sessions)
    for trial in dataset.trials:
        assert_marked(trial.signal, trial, range(62))
        assert (trial.stimulus, trial.standard_test) == (str(trial.number), trial.number >= 10)


@pytest.mark.parametrize(("version", "newer_layout"), [("5", False), ("7", True), ("7.3", False)])
def test_everything_lands_in_its_place(tmp_path, version, newer_layout):
    options = {"sessions": [1, 3], "version": version, "newer_layout": newer_layout}
    write_seed(tmp_path, [2, 10], 1, signal=markers, **options)
    write_seed(tmp_path, [2], 2, features=True, **options)
    dataset = read_all(SEED(root=tmp_path))
    assert_in_place(dataset, [(2, 1), (2, 3), (10, 1), (10, 3)])
    scalp = [name for name in layouts.NEUROSCAN if name not in ("M1", "M2")]
    assert [name.upper() for name in dataset.catalog.electrodes] == scalp
    assert (dataset.catalog.sfreq, dataset.catalog.bands) == (200, None)
    assert "2 (session 2), 10 (session 2), 1, 3-9, 11-15" in dataset.notes


@pytest.mark.parametrize(("features", "offset"), [("de_LDS", 20), ("de_movingAve", 21)])
@pytest.mark.parametrize("version", ["5", "7.3"])
def test_features_keep_their_axes(tmp_path, version, features, offset):
    write_seed(tmp_path, 1, 1, sessions=1)
    write_seed(tmp_path, 1, 2, sessions=1, features=True, version=version, signal=markers)
    dataset = read_all(SEED(root=tmp_path, features=features))
    assert (dataset.catalog.sfreq, len(dataset.catalog.bands)) == (1, 5)
    assert [trial.signal.shape for trial in dataset.trials] == [(62, 2, 5), (62, 2, 5), (62, 3, 5)] * 5
    for trial in dataset.trials:
        assert_marked(trial.signal.reshape(62, -1) - offset, trial, range(62))


def test_four_second_features_are_a_last_resort(tmp_path):
    options = {"sessions": 1, "features": True, "newer_layout": True}
    one_second = write_seed(tmp_path, 1, 2, **options) / "SEED/SEED_EEG/ExtractedFeatures_1s"
    one_second.rename(one_second.with_name("ExtractedFeatures_4s"))
    reader = SEED(root=tmp_path, features="de_LDS")
    assert read_all(reader).trials[0].sfreq == 0.25
    write_seed(tmp_path, 1, 8, **options)
    assert read_all(reader).trials[0].sfreq == 1


@pytest.mark.parametrize("by_subject", [True, False])
def test_folders_sorted_by_hand_decide_nothing(tmp_path, by_subject):
    folder = write_seed(tmp_path, 2, 1, sessions=2, signal=markers) / SIGNALS
    for index, path in enumerate(sorted(folder.glob("*_*.mat"))):
        subfolder = folder / str(1 + (index // 2 if by_subject else index % 2))
        subfolder.mkdir(exist_ok=True)
        moved = path.rename(subfolder / path.name)
    for root in (tmp_path, moved):
        dataset = read_all(SEED(root=root))
        assert_in_place(dataset, [(1, 1), (1, 2), (2, 1), (2, 2)])
        assert "label.mat" not in dataset.notes


def test_files_named_after_people_get_their_numbers_from_their_dates(tmp_path):
    folder = write_seed(tmp_path, [1, 7], 1, sessions=[3], signal=markers) / SIGNALS
    (folder / "1_20131107.mat").rename(folder / "privateb_20131107.mat")
    path = (folder / "7_20131106.mat").rename(folder / "privatea_20131106.mat")
    assert_in_place(read_all(SEED(root=tmp_path)), [(1, 3), (7, 3)])
    path.write_bytes(b"")
    assert f"{folder}/<name>_20131106.mat" in refusal(SEED(root=tmp_path))


def test_unpublished_dates_are_ranked(tmp_path):
    folder = write_seed(tmp_path, 1, 1, sessions=2, signal=markers) / SIGNALS
    (folder / "1_20131030.mat").rename(folder / "1_20200101.mat")
    dataset = read_all(SEED(root=tmp_path))
    assert_in_place(dataset, [(1, 1), (1, 2)])
    assert "order of their dates" in dataset.notes


def test_seed_iv_beside_it_is_not_mixed_in(tmp_path):
    write_mat(tmp_path / "SEED_IV/1/1_20160518.mat", {f"x_eeg{n}": np.ones((62, 9)) for n in range(1, 25)})
    assert "data=seed_iv" in refusal(SEED(root=tmp_path))
    write_seed(tmp_path, 1, 1, sessions=1, signal=markers)
    assert "data=seed," in refusal(SEED_IV(root=tmp_path / "SEED"))
    assert len(read_all(SEED_IV(root=tmp_path)).trials) == 24
    assert_in_place(read_all(SEED(root=tmp_path)), [(1, 1)])


def test_the_other_release_is_pointed_out(tmp_path):
    write_seed(tmp_path, 1, 1, sessions=1)
    assert "data.features=null" in refusal(SEED(root=tmp_path, features="de_LDS"))
    shutil.rmtree(tmp_path / "SEED")
    write_seed(tmp_path, 1, 2, sessions=1, features=True)
    assert "data.features=de_LDS" in refusal(SEED(root=tmp_path))


def test_labels_come_from_the_file_or_else_from_the_publication(tmp_path):
    reader = SEED(root=write_seed(tmp_path, 1, 1, sessions=1, signal=markers, labels=SEED_LABELS[::-1]))
    dataset = read_all(reader)
    assert dataset.classes == [NAMES[code] for code in SEED_LABELS[::-1]]
    assert "differs from the published" in dataset.notes
    label_file = write_mat(tmp_path / SIGNALS / "label.mat", {"label": np.array(SEED_LABELS) + 1})
    assert "label.mat: 'label' is 2 for clip 1" in refusal(reader)
    label_file.unlink()
    dataset = read_all(reader)
    assert_in_place(dataset, [(1, 1)])
    assert "no label.mat" in dataset.notes


@pytest.mark.parametrize(
    ("n_clips", "shape", "cause"), [(14, (62, 201), "for clips 15"), (15, (201, 62), "has shape (201, 62)")]
)
def test_wrong_contents_are_named(tmp_path, n_clips, shape, cause):
    write_mat(tmp_path / "1_20131027.mat", {f"x_eeg{n + 1}": np.ones(shape) for n in range(n_clips)})
    message = refusal(SEED(root=tmp_path))
    assert "1_20131027.mat" in message
    assert cause in message


def assert_seed_iv_in_place(dataset, sessions, offset=0):
    found = [(int(trial.subject), int(trial.session), trial.number) for trial in dataset.trials]
    assert found == [(*session, clip) for session in sessions for clip in range(1, 25)]
    codes = "".join(layouts.SEED_IV_LABELS[session - 1] for _, session in sessions)
    assert dataset.classes == [("neutral", "sad", "fear", "happy")[int(code)] for code in codes]
    for trial in dataset.trials:
        assert_marked(trial.signal.reshape(62, -1) - offset, trial, range(62))


def test_seed_iv_has_other_clips_and_labels_in_each_session(tmp_path):
    layouts.write_seed_iv(tmp_path, [2], 1, signal=markers)
    layouts.write_seed_iv(tmp_path, [4], 1, sessions=[3], version="7.3", signal=markers)
    dataset = read_all(SEED_IV(root=tmp_path))
    assert_seed_iv_in_place(dataset, [(2, 1), (2, 2), (2, 3), (4, 3)])
    assert len({trial.stimulus for trial in dataset.trials}) == 72
    assert "4 (session 1), 4 (session 2), 1, 3, 5-15" in dataset.notes
    tested = [[t.number for t in dataset.trials[24 * n : 24 * (n + 1)] if t.standard_test] for n in range(3)]
    assert tested == [
        [13, 14, 17, 18, 21, 22, 23, 24],
        [13, 17, 19, 20, 21, 22, 23, 24],
        [11, 15, 17, 18, 21, 22, 23, 24],
    ]


def test_seed_ivs_features_have_steps_of_four_seconds(tmp_path):
    layouts.write_seed_iv(tmp_path, 1, 3, sessions=[2], features=True, signal=markers)
    dataset = read_all(SEED_IV(root=tmp_path, features="de_movingAve"))
    assert_seed_iv_in_place(dataset, [(1, 2)], offset=21)
    assert (dataset.catalog.sfreq, dataset.trials[0].signal.shape) == (0.25, (62, 3, 5))
    assert "features but not its eeg_raw_data" in refusal(SEED_IV(root=tmp_path))


def test_a_session_of_seed_iv_comes_from_its_date_or_folder_and_is_never_guessed(tmp_path):
    folder = layouts.write_seed_iv(tmp_path, 1, 1, sessions=[3], signal=markers) / "SEED_IV/eeg_raw_data"
    (folder / "1").mkdir()  # by subject
    path = (folder / "3/1_20161126.mat").rename(folder / "1/private_20161126.mat")
    assert_seed_iv_in_place(read_all(SEED_IV(root=tmp_path)), [(1, 3)])
    path = path.rename(folder / "3/private_20200101.mat")
    assert_seed_iv_in_place(read_all(SEED_IV(root=tmp_path)), [(1, 3)])
    path.rename(folder / path.name)
    message = refusal(SEED_IV(root=tmp_path))
    assert "Put each in the folder of its session" in message
    assert "private" not in message
