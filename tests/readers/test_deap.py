import pickle
import shutil
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from emo_ssl.readers.deap import DEAP
from tests import layouts
from tests.layouts import deap_order, deap_ratings, markers, write_deap, write_deap_bdf, write_deap_table
from tests.readers.reading import assert_marked, read_all, refusal

S01 = "data_preprocessed_python/s01.dat"


def altered_ratings(subject):
    return layouts.mirrored(deap_ratings(subject))


def assert_in_place(dataset):
    assert dataset.catalog.electrodes == tuple(layouts.GENEVA)
    for trial, name in zip(dataset.trials, dataset.classes, strict=True):
        assert_marked(trial.signal, trial, range(32))
        assert_marked(trial.baseline, trial, range(32), is_baseline=True)
        assert trial.stimulus == str(trial.number)
        ratings = deap_ratings(int(trial.subject))[trial.number - 1]
        assert [trial.annotations[s] for s in ("valence", "arousal", "dominance", "liking")] == list(ratings)
        assert name == ("high" if ratings[0] > 5 else "low")


@pytest.mark.parametrize("form", ["python2", "python3", "5", "7", "7.3"])
def test_everything_lands_in_its_place(tmp_path, form):
    dataset = read_all(DEAP(root=write_deap(tmp_path, [2, 10], 1, form=form, signal=markers)))
    assert [trial.subject for trial in dataset.trials] == ["2"] * 40 + ["10"] * 40
    assert (dataset.catalog.sfreq, dataset.catalog.passband) == (128, (4, 45))
    assert "no file for subjects 1, 3-9, 11-32" in dataset.notes
    assert_in_place(dataset)


@pytest.mark.parametrize(("n_samples", "has_baseline"), [(8064, True), (7680, False)])
def test_full_length_trials_last_a_minute(tmp_path, n_samples, has_baseline):
    content = {"data": np.zeros((40, 40, n_samples), np.int8), "labels": deap_ratings(1)}
    (tmp_path / "s01.dat").write_bytes(pickle.dumps(content))
    trial = read_all(DEAP(root=tmp_path)).trials[0]
    assert trial.signal.shape == (32, 7680)
    assert (trial.baseline is not None, not trial.notes) == (has_baseline, has_baseline)


def test_dat_and_mat_files_complete_each_other(tmp_path):
    write_deap(tmp_path, [1], 1, signal=markers)
    write_deap(tmp_path, [1, 2], 1, form="5", signal=markers)
    assert [source.name for source in DEAP(root=tmp_path).catalog().sources] == ["s01.dat", "s02.mat"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize("root", ["", "data_preprocessed_python", S01])
def test_the_table_restores_altered_labels(tmp_path, root, suffix):
    write_deap(tmp_path, 1, 1, signal=markers, ratings=altered_ratings)
    table = write_deap_table(tmp_path)
    if suffix == ".xlsx":
        pd.read_csv(table).to_excel(table.with_suffix(suffix), index=False)
        table.unlink()
    dataset = read_all(DEAP(root=tmp_path / root))
    assert_in_place(dataset)
    assert "labels come from participant_ratings" in dataset.notes


def test_an_intact_copy_is_not_called_altered(tmp_path):
    write_deap_table(write_deap(tmp_path, 1, 1))
    assert "participant_ratings" not in read_all(DEAP(root=tmp_path)).notes


@pytest.mark.parametrize(("highest", "evidence"), [(9, "below 1"), (8, "both valence and arousal above 5")])
def test_altered_labels_without_the_table_are_refused(tmp_path, highest, evidence):
    write_deap(tmp_path, 1, 1, ratings=lambda s: layouts.mirrored(deap_ratings(s).clip(max=highest)))
    message = refusal(DEAP(root=tmp_path))
    assert evidence in message
    assert "participant_ratings" in message


def test_a_table_of_other_ratings_restores_nothing(tmp_path):
    write_deap_table(tmp_path, ratings=lambda subject: deap_ratings(subject + 1))
    assert "cannot restore" in refusal(DEAP(root=write_deap(tmp_path, 1, 1, ratings=altered_ratings)))
    dataset = read_all(DEAP(root=write_deap(tmp_path, 1, 1, signal=markers)))
    assert_in_place(dataset)
    assert "disagrees with s01.dat" in dataset.notes


def test_a_table_cut_short_is_refused(tmp_path):
    table = write_deap_table(write_deap(tmp_path, 1, 1), 1)
    table.write_text("\n".join(table.read_text().splitlines()[:-1]))
    assert "participant 1, and its 39 rows" in refusal(DEAP(root=tmp_path))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"data": np.zeros((40, 512, 40))}, "has shape (40, 512, 40)"),
        ({"data": np.zeros((39, 40, 512))}, "has shape (39, 40, 512)"),
        ({"data": np.zeros((40, 40, 384))}, "has shape (40, 40, 384)"),
        ({"labels": None}, "'labels' should be an array"),
        ({"labels": np.where(np.eye(40, 4, k=-6), np.inf, 7)}, "a rating that is infinite"),
    ],
)
def test_wrong_contents_are_named(tmp_path, change, cause):
    content = {"data": np.zeros((40, 40, 512)), "labels": deap_ratings(1)} | change
    (tmp_path / "s01.dat").write_bytes(pickle.dumps(content))
    message = refusal(DEAP(root=tmp_path))
    assert "s01.dat" in message
    assert cause in message


def test_original_recordings_are_sorted_by_video_and_electrode(tmp_path):
    subjects = [1, 23, 24, 29]  # one for each variant of the header
    dataset = read_all(DEAP(root=write_deap_bdf(tmp_path, subjects, 1, sfreq=32, signal=markers)))
    assert Counter(trial.subject for trial in dataset.trials) == {str(subject): 40 for subject in subjects}
    assert (dataset.catalog.sfreq, dataset.catalog.passband) == (32, None)
    assert_in_place(dataset)


def test_an_original_video_lasts_a_minute_though_its_end_is_marked_late(tmp_path):
    dataset = read_all(DEAP(root=write_deap_bdf(tmp_path, 1, 61, sfreq=8)))
    assert {trial.signal.shape for trial in dataset.trials} == {(32, 60 * 8)}


def test_subject_28_lacks_three_known_videos(tmp_path):
    write_deap_bdf(tmp_path, [28], 1, sfreq=32, signal=markers, unrecorded=[23, 24, 25])
    dataset = read_all(DEAP(root=tmp_path))
    assert set(range(1, 41)) - {trial.number for trial in dataset.trials} == set(deap_order(28)[23:26])
    assert "s28.bdf lacks 3 videos" in dataset.notes
    assert_in_place(dataset)


def test_other_gaps_cannot_be_paired_with_ratings(tmp_path):
    write_deap_bdf(tmp_path, 1, 1, sfreq=32, unrecorded=[23, 24, 25])
    assert "s01.bdf marks the start of 37 videos" in refusal(DEAP(root=tmp_path))


def test_original_recordings_need_the_table(tmp_path):
    shutil.rmtree(write_deap_bdf(tmp_path, 1, 1, sfreq=32) / "metadata_csv")
    assert "participant_ratings" in refusal(DEAP(root=tmp_path))


def test_the_preprocessed_release_is_preferred(tmp_path):
    def first_file(root=tmp_path, **settings):
        return DEAP(root=root, **settings).catalog().sources[0].name

    write_deap(tmp_path, 1, 1)
    assert "data.release=auto" in refusal(DEAP(root=tmp_path, release="original"))
    write_deap_bdf(tmp_path, 1, 1, sfreq=32)
    assert first_file() == "s01.dat"
    assert first_file(release="original") == first_file(tmp_path / "data_original/s01.bdf") == "s01.bdf"


def test_a_missing_rating_leaves_its_trial_unlabelled_unless_the_table_has_it(tmp_path):
    def with_gap(subject):
        return np.where(np.eye(40, 4, k=-6), np.nan, deap_ratings(subject))

    reader = DEAP(root=write_deap(tmp_path, 1, 1, ratings=with_gap))
    assert read_all(reader).unlabelled == [6]
    assert read_all(DEAP(root=tmp_path, target="quadrant")).unlabelled == [6, 7]
    write_deap_table(tmp_path, 1, ratings=with_gap)
    assert read_all(reader).unlabelled == [6]
    write_deap_table(tmp_path, 1)
    assert read_all(reader).classes == ["high" if rating > 5 else "low" for rating in deap_ratings(1)[:, 0]]
