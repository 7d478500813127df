from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emo_ssl.data.design import stimulus_predicts_label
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


def test_shuffled_labels_keep_adjoining_rows_together():
    windows = design(stimuli=8, gap_s=0, name=lambda *_: None, label=lambda subject, number: number // 4)
    shuffled = apply_control(windows, "shuffled_labels", 0)
    assert len(set(zip(shuffled.trial // 4, shuffled.label, strict=True))) == 12
    assert not np.array_equal(shuffled.label, windows.label)


def test_shuffled_stimuli_serve_ratings_only_where_people_agree():
    shuffled = apply_control(design(subjects=20, rated=True, agreement=0.6), "shuffled_stimuli", 0)
    assert sorted(map(tuple, labels_by(shuffled, ["stimulus"]).unique())) == sorted(3 * [(0,), (1,), (2,)])
    with pytest.raises(UserError, match="each trial has its own label"):
        apply_control(design(rated=True), "shuffled_stimuli", 0)


@pytest.mark.parametrize(
    ("layout", "predicts"),
    [
        ({"subjects": 2, "stimuli": 2, "classes": 2}, True),
        ({"subjects": 12, "label": lambda subject, number: (number + (subject == number == 0)) % 3}, True),
        ({"subjects": 32, "stimuli": 40, "classes": 2, "rated": True, "agreement": 0.3}, True),  # 65 % agree
        ({"name": lambda *_: None}, False),
        ({"label": lambda subject, number: subject % 2}, False),
    ],
)
def test_a_stimulus_predicts_the_label_without_exact_agreement(layout, predicts):
    assert stimulus_predicts_label(design(**layout)) == predicts


@pytest.mark.parametrize(("subjects", "stimuli"), [(2, 40), (8, 9), (20, 15)])
def test_random_ratings_are_hardly_ever_taken_to_follow_the_stimulus(subjects, stimuli):
    windows, rng = design(subjects, stimuli), np.random.default_rng(0)
    draws = (rng.integers(2, size=subjects * stimuli)[windows.trial] for _ in range(200))
    assert np.mean([stimulus_predicts_label(replace(windows, label=label)) for label in draws]) < 0.03
