import pickle
import struct
from pathlib import Path

import numpy as np

from emo_ssl.data.building import open_store
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.seed_v import SEED_V
from tests.layouts import SEED_V_CHANNELS, SEED_V_LABELS, markers, write_seed_v, write_seed_v_features
from tests.readers.reading import assert_marked, read_all, refusal

SCALP = [row for row, name in enumerate(SEED_V_CHANNELS) if name not in ("M1", "M2", "VEO", "HEO")]
TIMES = "SEED-V/trial_start_end_timestamp.txt"


def assert_in_place(dataset, sessions, rows):
    found = [(int(trial.subject), int(trial.session), trial.number) for trial in dataset.trials]
    assert found == [(*session, clip) for session in sessions for clip in range(1, 16)]
    codes = "".join(SEED_V_LABELS[session - 1] for _, session in sessions)
    assert dataset.classes == [("disgust", "fear", "sad", "neutral", "happy")[int(code)] for code in codes]
    for trial in dataset.trials:
        assert_marked(trial.signal.reshape(62, -1), trial, rows)
        assert (trial.stimulus, trial.standard_test) == (f"{trial.session}-{trial.number}", trial.number > 10)


def test_clips_are_cut_at_their_sessions_times(tmp_path):
    write_seed_v(tmp_path, [2], signal=markers)
    dataset = read_all(SEED_V(root=write_seed_v(tmp_path, [10], sessions=[2], signal=markers)))
    assert_in_place(dataset, [(2, 1), (2, 2), (2, 3), (10, 2)], SCALP)
    assert [name.upper() for name in dataset.catalog.electrodes] == [SEED_V_CHANNELS[row] for row in SCALP]
    assert "10 (session 1), 10 (session 3), 1, 3-9, 11-16" in dataset.notes


def test_the_times_come_from_the_download_or_else_from_the_publication(tmp_path):
    reader = SEED_V(root=write_seed_v(tmp_path, 1, sessions=[2], signal=markers))
    text = (tmp_path / TIMES).read_text()
    (tmp_path / TIMES).write_text(text.replace(", ", ",\r\n"), "utf-16")
    assert_in_place(read_all(reader), [(1, 2)], SCALP)
    (tmp_path / TIMES).write_text(text.replace("[1, 2,", "[1, 1,"))
    assert "clips that overlap" in refusal(reader)
    (tmp_path / TIMES).unlink()
    assert "is truncated: it lasts 21 s, and session 2's clips end at 2817 s" in refusal(reader)
    for session in (1, 3):
        (tmp_path / f"SEED-V/EEG_raw/1_{session}_20180101.cnt").touch()
    starts, ends = np.swapaxes([source.details["times"] for source in reader.catalog().sources], 0, 1)
    assert (ends - starts).sum() == 117_744 / 16  # CBraMod's count of seconds, over 16 subjects


def test_the_damaged_session_is_read_from_its_original_or_else_from_its_repaired_copy(tmp_path):
    kept = [name for name in SEED_V_CHANNELS if name not in ("FC4", "M1")]
    write_seed_v(tmp_path, [7], sessions=1, channels=kept, ending="_repaired")
    store = open_store(SEED_V(root=tmp_path), Preprocessing(), tmp_path / "cache")
    assert store.trials["bad_electrodes"].tolist() == [{"FC4": "absent"}] * 15

    path = write_seed_v(tmp_path, [7], sessions=1, signal=markers) / "SEED-V/EEG_raw/7_1_20180808.cnt"
    content = bytearray(path.read_bytes())
    content[-9:-9] = bytes(4 * 66 * 700)  # more samples than its header counts
    struct.pack_into("<i", content, 886, len(content) - 9)
    path.write_bytes(content)
    dataset = read_all(SEED_V(root=tmp_path))
    assert_in_place(dataset, [(7, 1)], SCALP)
    assert "7_1_20180808_repaired.cnt is passed over" in dataset.notes


def test_features_keep_their_axes_and_are_not_the_eye_movements(tmp_path):
    dataset = read_all(SEED_V(root=write_seed_v_features(tmp_path, [3, 12], 3, signal=markers), features="de"))
    assert_in_place(dataset, [(subject, session) for subject in (3, 12) for session in (1, 2, 3)], range(62))
    assert (dataset.catalog.sfreq, dataset.trials[0].signal.shape) == (0.25, (62, 3, 5))
    assert "data.features=de " in refusal(SEED_V(root=tmp_path))


def test_damaged_features_are_named_and_no_pickle_is_run(tmp_path):
    class CreatesAFile:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    reader = SEED_V(root=write_seed_v_features(tmp_path, 1), features="de")
    path = tmp_path / "SEED-V/EEG_DE_features/1_123.npz"
    whole, good = path.read_bytes(), dict(np.load(path))
    for change, cause in [
        ({"data": pickle.dumps({0: CreatesAFile()})}, "Nothing in it was run"),
        ({"data": np.array(CreatesAFile())}, "is not one of SEED-V's archives"),
        ({"data": pickle.dumps({0: np.ones((2, 310))})}, "session 1, clip 2 should be an array"),
        ({"label": pickle.dumps({0: np.zeros(2)})}, "clip 1 is not labelled 4 (happy)"),
    ]:
        np.savez(path, **good | change)
        assert cause in refusal(reader)
    assert not (tmp_path / "ran").exists()
    path.write_bytes(whole[:-100])
    assert "1_123.npz is truncated" in refusal(reader)
