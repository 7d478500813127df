import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emo_ssl.data.labels import apply_control, limit_labels
from emo_ssl.data.protocols import Loso
from emo_ssl.errors import UserError
from tests.designs import design, designs, samples_of, values_of

TRIAL = ["subject", "session", "trial"]


def labels_by(windows, columns):
    return windows.table().assign(label=windows.label).groupby(columns)["label"]


@settings(max_examples=20)
@given(designs, st.sampled_from(["window", "trial"]), st.integers(0, 99))
def test_label_fractions_are_nested_and_leave_the_test_set_alone(windows, unit, seed):
    split = Loso().splits(windows)[0]
    small, large = (limit_labels(split, fraction, unit, seed) for fraction in (0.1, 0.5))
    for side in ("train", "validation"):
        few, more, every = (getattr(each, side) for each in (small, large, split))
        assert samples_of(few.labelled()) <= samples_of(more.labelled()) < samples_of(every) == samples_of(few)
        assert set(few.labelled().label) == set(every.label)
    assert np.array_equal(small.test.label, split.test.label)


def test_the_fraction_holds_within_each_class():
    split = Loso().splits(design(subjects=12, stimuli=30))[0]
    by_window, by_trial = (limit_labels(split, 0.1, unit, 0).train for unit in ("window", "trial"))
    assert np.bincount(by_window.labelled().label).tolist() == (np.bincount(split.train.label) // 10).tolist()
    assert len(values_of(by_trial.labelled(), *TRIAL)) == 27
    assert (labels_by(by_trial, TRIAL).nunique() == 1).all()


def test_shuffled_labels_move_between_whole_trials():
    windows = design()
    before, after = (labels_by(each, TRIAL) for each in (windows, apply_control(windows, "shuffled_labels", 0)))
    assert (after.nunique() == 1).all()
    assert sorted(after.first()) == sorted(before.first())
    assert (after.first() == before.first()).mean() < 0.5


def test_shuffled_stimuli_agree_between_subjects_and_keep_no_emotion():
    windows = design(stimuli=9)
    shuffled = apply_control(windows, "shuffled_stimuli", 0)
    assert (labels_by(shuffled, ["stimulus"]).nunique() == 1).all()
    assert len(set(zip(windows.label, shuffled.label, strict=True))) == 9


def test_shuffled_stimuli_are_refused_for_ratings():
    with pytest.raises(UserError, match="each trial has its own label"):
        apply_control(design(rated=True), "shuffled_stimuli", 0)
