import numpy as np
import pytest

from emo_ssl.readers.dreamer import DREAMER
from tests import layouts
from tests.layouts import DREAMER_OFFSET, dreamer_ratings, dreamer_struct, markers, write_dreamer, write_mat
from tests.readers.reading import assert_marked, read_all, refusal


@pytest.mark.parametrize("subjects", [1, 2])
@pytest.mark.parametrize("version", ["5", "7", "7.3"])
def test_everything_lands_in_its_place(tmp_path, version, subjects):
    write_dreamer(tmp_path, subjects, 1, version=version, signal=markers)
    dataset = read_all(DREAMER(root=tmp_path, target="arousal"))
    assert len(dataset.trials) == 18 * subjects
    assert dataset.catalog.electrodes == tuple(layouts.EMOTIV)
    assert f"no data for subjects {subjects + 1}-23" in dataset.notes
    for trial, name in zip(dataset.trials, dataset.classes, strict=True):
        assert_marked(trial.signal - DREAMER_OFFSET, trial, range(14))
        assert_marked(trial.baseline - DREAMER_OFFSET, trial, range(14), is_baseline=True)
        valence, arousal, dominance = dreamer_ratings(int(trial.subject))[trial.number - 1]
        assert trial.annotations == {"valence": valence, "arousal": arousal, "dominance": dominance}
        assert name == ("high" if arousal > 3 else "low")


def test_electrodes_follow_the_names_in_a_renamed_file(tmp_path):
    struct = dreamer_struct(1, 1, markers) | {"EEG_Electrodes": layouts.cells(layouts.EMOTIV[::-1])}
    write_mat(tmp_path / "DREAMERedit.mat", {"DREAMER": struct})
    trial = read_all(DREAMER(root=tmp_path)).trials[0]
    assert_marked(trial.signal - DREAMER_OFFSET, trial, range(13, -1, -1))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ScoreArousal": np.full((18, 1), 6)}, "Data{2}.ScoreArousal is 6 for clip 1"),
        ({"ScoreValence": np.ones((17, 1))}, "Data{2}.ScoreValence has shape (17,)"),
        ({"EEG": "removed"}, "Data{2}.EEG has no field 'stimuli'"),
        ({"EEG": {"stimuli": layouts.cells([np.zeros((128, 14))] * 17)}}, "holds 17 clips"),
        ({"EEG": {"stimuli": layouts.cells([np.zeros((14, 128))] * 18)}}, "stimuli{1} has shape (14, 128)"),
    ],
)
def test_wrong_contents_are_named(tmp_path, change, cause):
    struct = dreamer_struct(2, 1)
    struct["Data"][0, 1].update(change)
    assert cause in refusal(DREAMER(root=write_mat(tmp_path / "DREAMER.mat", {"DREAMER": struct})))


def test_another_mat_file_is_refused(tmp_path):
    path = write_mat(tmp_path / "other.mat", {"x": np.ones(3)})
    assert "other.mat has no variable 'DREAMER'" in refusal(DREAMER(root=path))


def test_a_missing_score_leaves_its_trial_unlabelled(tmp_path):
    write_dreamer(tmp_path, 1, 1, ratings=lambda subject: np.where(np.eye(18, 3, k=-4), np.nan, dreamer_ratings(1)))
    assert read_all(DREAMER(root=tmp_path, target="arousal", threshold="median")).unlabelled == [5]
