import pickle
from collections import Counter
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from emo_ssl.data import protocols
from emo_ssl.data.labels import limit_labels
from emo_ssl.data.split import LeakError
from emo_ssl.data.windows import UNLABELLED, Windows
from emo_ssl.errors import UserError
from tests.designs import design, designs, samples_of, values_of

SUBJECT, STIMULUS, TRIAL = ("subject",), ("stimulus",), ("subject", "session", "trial")
HELD_OUT = {
    protocols.TrialSplit(): [STIMULUS],
    protocols.TrialSplit(n_folds=3): [STIMULUS],
    protocols.SubjectKfold(n_folds=3): [SUBJECT],
    protocols.Loso(): [SUBJECT],
    protocols.Loso(pretrain_folds=2): [SUBJECT],
    protocols.CrossDataset(): [SUBJECT],
    protocols.Unseen(): [SUBJECT, STIMULUS],
    protocols.Unseen(n_folds=4, pretrain_folds=2, every_trial=True): [SUBJECT, STIMULUS],
    protocols.Auto(): [SUBJECT],
    protocols.WithinSubject(n_folds=3, pool_sessions=True): [TRIAL],
    protocols.WithinSubject(): [TRIAL],
    protocols.CrossSession(): [("subject", "session")],
}


def splits_or_reject(protocol, windows):
    try:
        return protocol.splits(windows)
    except UserError:
        reject()


@pytest.mark.parametrize("protocol", HELD_OUT, ids=lambda protocol: protocol.name())
@settings(max_examples=12)
@given(designs, st.integers(0, 100), st.data())
def test_no_side_shares_what_is_held_out(protocol, windows, seed, data):
    assert not protocol.leaks()
    splits = splits_or_reject(protocol.model_copy(update={"seed": seed}), windows)
    for split in data.draw(st.lists(st.sampled_from(splits), min_size=3, max_size=3)):
        for first, second in combinations((split.train, split.validation, split.test), 2):
            assert len(first) and len(second)
            assert not samples_of(first) & samples_of(second)
            for columns in HELD_OUT[protocol]:
                assert not values_of(first, *columns) & values_of(second, *columns)
        assert samples_of(split.pretraining_windows()) <= samples_of(split.train)


@pytest.mark.parametrize(
    "protocol",
    [
        *(protocols.Loso(), protocols.TrialSplit(n_folds=4), protocols.WithinSubject(), protocols.ClipSplit(n_folds=3)),
        *(protocols.Unseen(every_trial=True), protocols.Auto(n_folds=3, every_trial=True)),
    ],
    ids=lambda protocol: protocol.name(),
)
@settings(max_examples=10)
@given(designs)
def test_rotations_test_every_window_once(protocol, windows):
    tested = np.concatenate([split.test.first_row for split in splits_or_reject(protocol, windows)])
    assert sorted(tested) == sorted(windows.first_row)


def test_trial_split_is_70_15_15_and_ignores_ratings():
    by_ratings = [protocols.TrialSplit().splits(design(stimuli=40, rated=True, seed=seed))[0] for seed in (0, 1)]
    sides = [[values_of(side, "stimulus") for side in (s.train, s.validation, s.test)] for s in by_ratings]
    assert list(map(len, sides[0])) == [28, 6, 6]
    assert sides[0] == sides[1]


def test_every_class_is_on_every_side_where_the_stimulus_fixes_it():
    for seed in range(10):
        (split,) = protocols.TrialSplit(seed=seed).splits(design(stimuli=15))
        assert [set(side.label) for side in (split.train, split.validation, split.test)] == 3 * [{0, 1, 2}]


def test_subjects_are_dealt_in_natural_order():
    splits = protocols.SubjectKfold(n_folds=5).splits(design(subjects=12))
    assert values_of(splits[1].test, "subject") == {("2",), ("7",), ("12",)}


@pytest.mark.parametrize("protocol", [protocols.Loso, protocols.Unseen])
def test_folds_share_an_encoder_that_saw_none_of_their_test_data(protocol):
    splits = protocol(pretrain_folds=4).splits(design(subjects=11))
    assert sorted(Counter(split.pretraining_windows().digest() for split in splits).values()) == [2, 3, 3, 3]
    for split, unit in product(splits, protocol.held_out):
        withheld = values_of(split.test, unit) | values_of(split.validation, unit)
        assert not values_of(split.pretraining_windows(), unit) & withheld


def unnamed(subject, number):
    return None


@pytest.mark.parametrize(
    ("layout", "chosen", "n_folds"),
    [
        ({}, "unseen", 5),
        ({"subjects": 3}, "unseen", 3),
        ({"stimuli": 3, "rated": True}, "unseen", 5),
        ({"stimuli": 6}, "subject_kfold", 5),  # two films a class
        ({"stimuli": 6, "label": lambda subject, number: (number + (subject == number == 0)) % 3}, "subject_kfold", 5),
        ({"name": unnamed}, "subject_kfold", 5),
        ({"name": lambda subject, number: f"memory {number} of {subject}"}, "subject_kfold", 5),
        ({"subjects": 1}, "within_subject", 5),
        ({"subjects": 2, "name": unnamed}, "within_subject", 10),
        ({"subjects": 1, "sessions": 2}, "trial_split", 5),
    ],
)
def test_auto_holds_out_all_that_the_design_allows(layout, chosen, n_folds):
    windows = design(**layout)
    assert protocols.Auto().splits(windows).protocol.name() == chosen
    assert len(protocols.Auto().splits(windows)) == n_folds


@pytest.mark.parametrize("stimuli", [4, 12])
def test_auto_splits_alike_however_far_people_agree_in_their_ratings(stimuli):
    studies = [design(stimuli=stimuli, classes=2, rated=True, agreement=share) for share in (0, 0.7, 1)]
    seen = [[samples_of(split.pretraining_windows()) for split in protocols.Auto().splits(each)] for each in studies]
    assert seen[0] == seen[1] == seen[2]


@pytest.mark.parametrize("protocol", [protocols.WithinSubject(), protocols.TrialSplit(n_folds=3), protocols.Auto()])
@settings(max_examples=15)
@given(st.integers(1, 4), st.sampled_from([0, 0.5, 10]), st.booleans(), st.integers(0, 99))
def test_adjoining_rows_of_one_label_stay_on_one_side(protocol, rows, gap_s, named, seed):
    name = (lambda subject, number: f"task {number // rows}") if named else unnamed
    windows = design(1, 8 * rows, gap_s=gap_s, name=name, label=lambda subject, number: number // rows % 2)
    for split in protocol.model_copy(update={"seed": seed}).splits(windows):
        stretches = [set(side.trial // rows) for side in (split.train, split.validation, split.test)]
        assert sum(map(len, stretches)) == len(set.union(*stretches)) == 8


@pytest.mark.parametrize("apart", [{"gap_s": 11, "name": unnamed}, {"gap_s": 0}, {"name": unnamed}])
def test_rows_that_lie_apart_or_have_their_own_stimuli_are_split(apart):
    windows = design(1, 10, label=lambda subject, number: number // 5, **apart)
    assert [len(set(split.test.trial)) for split in protocols.WithinSubject().splits(windows)] == 5 * [2]


def test_train_all_learns_from_every_window_unless_validation_is_asked_for():
    windows = design()
    (split,) = protocols.TrainAll().splits(windows)
    assert samples_of(split.train) == samples_of(split.pretraining_windows()) == samples_of(windows)
    assert len(values_of(protocols.TrainAll(validation_share=0.3).splits(windows)[0].validation, "subject")) == 2


def test_splits_hold_no_copy_of_the_windows_for_each_fold():
    def bytes_held(subjects):
        windows = design(subjects=subjects, stimuli=3, seconds=40)
        return len(pickle.dumps(protocols.Loso().splits(windows))) - len(pickle.dumps(windows))

    assert bytes_held(40) < 5 * bytes_held(10)


def test_within_subject_follows_the_standard_split():
    windows = design(subjects=2, stimuli=15, sessions=2)
    windows.store.trials["standard_test"] = windows.store.trials["number"] > 9
    splits = protocols.WithinSubject().splits(windows)
    assert len(splits) == 4
    for split in splits:
        assert values_of(split.test, "trial") == {(number,) for number in range(10, 16)}
        assert len(values_of(Windows.join([split.train, split.validation, split.test]), "subject", "session")) == 1


def test_stopping_on_the_test_subject_trains_on_all_the_others():
    split = protocols.Loso(validate_on_test=True).splits(design(subjects=9))[0]
    assert len(values_of(split.train, "subject")) == 8 and split.validation is split.test


def test_transductive_pretraining_sees_test_signals_without_their_labels():
    split = protocols.Loso(transductive=True).splits(design())[0]
    seen = split.pretraining_windows()
    assert samples_of(split.test) < samples_of(seen)
    assert samples_of(seen[seen.label != UNLABELLED]) == samples_of(split.train)


@pytest.mark.parametrize("protocol", [protocols.ClipSplit(), protocols.WindowSplit()], ids=lambda p: p.name())
def test_leaky_protocols_share_trials_and_say_so(protocol):
    (split,) = protocol.splits(design())
    assert values_of(split.train, *TRIAL) & values_of(split.test, *TRIAL)
    assert protocol.leaks()


def test_the_guard_catches_a_shared_subject_and_shared_samples():
    split = protocols.Loso().splits(design())[0]
    with pytest.raises(LeakError, match="training and test sets share a subject"):
        split.guard(Windows.join([split.train, split.test[:1]]), split.validation)
    split = protocols.WindowSplit().splits(design())[0]
    split.guard(split.train, split.validation)
    with pytest.raises(LeakError, match="share samples"):
        split.guard(replace(split.train, length=split.train.length + 1), split.validation)


@pytest.mark.parametrize(
    ("protocol", "windows", "cause"),
    [
        (protocols.Loso(), design(subjects=2), "at least 3 subjects"),
        (protocols.SubjectKfold(n_folds=7), design(), "only 6 subjects"),
        (protocols.TrialSplit(), design(stimuli=2, classes=2), "at least 3 stimuli of each class"),
        (protocols.CrossSession(), design(), "several sessions"),
        (protocols.Auto(n_folds=7), design(), "only 6 subjects"),
        (protocols.Auto(), design(2, label=lambda subject, number: subject), "3 subjects of each class"),
        (
            protocols.WithinSubject(),
            design(stimuli=12, gap_s=0, name=unnamed, label=lambda subject, number: number // 6),
            "have 1, since adjoining rows of one file count as one",
        ),
    ],
)
def test_too_few_data_are_refused_with_the_reason(protocol, windows, cause):
    with pytest.raises(UserError, match=cause):
        protocol.splits(windows)


@pytest.mark.parametrize("protocol", HELD_OUT, ids=lambda protocol: protocol.name())
@settings(max_examples=6)
@given(designs, st.sampled_from([1, 0.2]), st.sampled_from(["window", "trial"]))
def test_inner_folds_hold_out_what_the_protocol_does_and_never_touch_its_test_set(protocol, windows, fraction, unit):
    outer = limit_labels(splits_or_reject(protocol, windows)[0], fraction, unit, seed=0)
    folds = outer.inner()
    assert 1 <= len(folds) <= 3
    for fold in folds:
        assert len(fold.test) and UNLABELLED not in fold.test.label
        assert set(fold.train.label) >= set(outer.train.labelled().label)
        for side in (fold.train, fold.validation, fold.test):
            assert samples_of(side) <= samples_of(outer.train) | samples_of(outer.validation)
        for columns in HELD_OUT[protocol]:
            assert not values_of(fold.train, *columns) & values_of(fold.test, *columns)


def test_inner_folds_test_each_training_subject_once_even_where_the_protocol_has_no_test_set():
    for protocol in (protocols.Loso(), protocols.Loso(validate_on_test=True), protocols.TrainAll()):
        outer = protocol.splits(design(subjects=9))[0]
        tested = [subject for fold in outer.inner() for subject in values_of(fold.test, "subject")]
        assert sorted(tested) == sorted(values_of(outer.train, "subject"))
        assert not any(samples_of(fold.validation) & samples_of(outer.test) for fold in outer.inner())


def test_a_training_side_with_one_stimulus_of_each_class_is_scored_on_the_validation_side():
    outer = protocols.Unseen().splits(design(stimuli=9, classes=3))[0]
    (fold,) = outer.inner()
    assert samples_of(fold.train) == samples_of(outer.train) and samples_of(fold.test) == samples_of(outer.validation)
