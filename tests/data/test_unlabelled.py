from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emo_ssl.data import protocols
from emo_ssl.data.split import LeakError
from emo_ssl.data.windows import UNLABELLED, Windows
from tests.data.test_protocols import HELD_OUT, splits_or_reject
from tests.designs import design, designs, samples_of, values_of


def blanked(windows, is_blank):
    """The labelled windows and the others, once these trials have lost their labels."""
    labels = np.full(len(windows.store.trials), -1)
    labels[windows.trial] = windows.label
    labelled = Windows.cut(windows.store, np.where(is_blank, -1, labels), rated=windows.rated)
    others = windows[is_blank[windows.trial]].without_labels()
    return labelled, replace(others, block_of_trial=labelled.block_of_trial)


def partly_blank(windows, seed):
    """Subject 2 has no labels at all."""
    trials = windows.store.trials
    return blanked(
        windows, (np.random.default_rng(seed).random(len(trials)) < 0.15) | (trials["subject"] == "2").values
    )


@pytest.mark.parametrize("protocol", HELD_OUT, ids=lambda protocol: protocol.name())
@settings(max_examples=5)
@given(designs, st.integers(0, 100), st.data())
def test_pretraining_gets_the_unlabelled_trials_that_are_not_held_out(protocol, windows, seed, data):
    labelled, unlabelled = partly_blank(windows, seed)
    split = data.draw(st.sampled_from(splits_or_reject(protocol, labelled))).with_unlabelled(unlabelled, labelled)
    seen = split.pretraining_windows()
    assert ("2",) not in values_of(split.test, "subject") | values_of(split.validation, "subject")
    for columns in HELD_OUT[protocol]:
        assert not values_of(seen, *columns) & (values_of(split.test, *columns) | values_of(split.validation, *columns))
    split.guard(seen, split.validation, pretraining=True)
    # All else of the subject without labels is used.
    theirs = unlabelled[unlabelled.table()["subject"].values == "2"]
    if "stimulus" in split.held_out:
        theirs = theirs[np.isin(theirs.code("stimulus"), seen.labelled().code("stimulus"))]
    assert len(theirs) and samples_of(theirs) <= samples_of(seen[seen.label == UNLABELLED])

    for inner in replace(split, transductive=True).inner():
        for columns in HELD_OUT[protocol]:
            assert not values_of(inner.pretraining_windows(), *columns) & values_of(split.test, *columns)
            assert not values_of(inner.unlabelled or seen[:0], *columns) & values_of(inner.test, *columns)


def test_folds_that_share_an_encoder_give_it_the_same_windows():
    labelled, unlabelled = partly_blank(design(subjects=9), 0)
    splits = [each.with_unlabelled(unlabelled, labelled) for each in protocols.Loso(pretrain_folds=2).splits(labelled)]
    assert len({split.pretraining_windows().digest() for split in splits}) == 2


def test_a_test_subjects_unlabelled_trials_serve_only_what_is_marked_as_adapted():
    labelled, unlabelled = partly_blank(design(), 0)
    split = protocols.Loso().splits(labelled)[0].with_unlabelled(unlabelled, labelled)
    theirs = unlabelled[unlabelled.table()["subject"].values == "1"]
    assert len(theirs) and samples_of(split.adaptation_windows()) == samples_of(split.test) | samples_of(theirs)
    assert samples_of(theirs) <= samples_of(replace(split, transductive=True).pretraining_windows())
    with pytest.raises(LeakError, match="share a subject"):
        split.guard(Windows.join([split.train, theirs]), split.validation, pretraining=True)


@settings(max_examples=10)
@given(st.lists(st.booleans(), min_size=30, max_size=30), st.integers(0, 100))
def test_an_unlabelled_stretch_next_to_a_held_out_one_is_held_out(blank, seed):
    windows = design(subjects=1, stimuli=30, classes=2, gap_s=0, name=lambda subject, number: "")
    labelled, unlabelled = blanked(windows, np.array(blank) & (np.arange(30) % 5 > 1))
    for split in splits_or_reject(protocols.WithinSubject(n_folds=3, seed=seed), labelled):
        expected = set()
        for trial in set(unlabelled.trial):
            before, after = labelled.trial[labelled.trial < trial][-1:], labelled.trial[labelled.trial > trial][:1]
            expected |= {trial} if {*before, *after} <= set(split.train.trial) else set()
        seen = split.with_unlabelled(unlabelled, labelled).pretraining_windows()
        assert set(seen.trial) - set(split.train.trial) == expected
