import numpy as np
import pandas as pd
import pytest
from scipy import stats

from emo_ssl.evaluation.statistics import Tally, accuracy_interval, holm, paired_difference
from tests.reporting.made_up import header, predictions


def tally_of(rates):
    """(subjects, stimuli) accuracies of a single split."""
    return Tally(pd.DataFrame(100 * rates), pd.DataFrame(np.full(rates.shape, 100)), (1, 1))


def accuracies(table, unit):
    return (table["label"] == table["predicted"]).groupby(table[unit]).mean()


def useless_runs(rng, subject_folds, stimulus_folds):
    """Two cross-validations of nearest class means on features that tell the subject or the film, but no label."""
    subject, stimulus = np.indices((20, 20)).reshape(2, -1)
    unit = stimulus if stimulus_folds > 1 else subject
    label = rng.choice([-1, 1], 20)[unit]
    subject_fold, stimulus_fold = subject % subject_folds, stimulus % stimulus_folds
    trained = subject_fold[:, None] != subject_fold  # (tested, trained) trials
    if stimulus_folds > 1:
        trained &= stimulus_fold[:, None] != stimulus_fold
    table = pd.DataFrame({"subject": subject, "stimulus": stimulus, "label": label})
    for _ in range(2):
        x = rng.normal(size=(20, 30))[unit] + rng.normal(size=(len(unit), 30))
        predicted = np.sign((x * ((trained * label) @ x)).sum(axis=1))
        yield table.assign(fold=subject_fold * stimulus_folds + stimulus_fold, predicted=predicted)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("protocol", "subject_folds", "stimulus_folds"), [("subject_kfold", 5, 1), ("loso", 20, 1), ("unseen", 5, 5)]
)
def test_random_labels_stay_at_chance_although_folds_share_their_training_data(protocol, subject_folds, stimulus_folds):
    rng, results = np.random.default_rng(0), header(protocol, stimuli_shared=stimulus_folds == 1)
    covered, false = [], []
    for _ in range(200):
        tables = list(useless_runs(rng, subject_folds, stimulus_folds))
        low, high = accuracy_interval(tables[0], results)
        covered.append(low <= 0.5 <= high)
        false.append(paired_difference(*(Tally.of(table, results) for table in tables)).p < 0.05)
    assert np.mean(covered) >= 0.92 and np.mean(false) <= 0.08  # 95 and 5, within two standard errors of 200 draws


@pytest.mark.parametrize(
    ("results", "fold", "of_subjects", "of_stimuli"),
    [
        (header("subject_kfold"), "person % 2", 2, 0),
        (header("subject_kfold"), "3", 1, 0),  # one fold alone
        (header("loso"), "person", 2, 0),
        (header("unseen", stimuli_shared=False), "person % 2 + 2 * (trial % 3)", 2, 2),
        (header("trial_split", stimuli_shared=False), "0", 1, 1),
        (header("trial_split", stimuli_shared=False), "trial % 3", 2, 2),
        (header("within_subject", stimuli_shared=False), "person", 1, 1),  # a dataset's standard split
        (header("within_subject", stimuli_shared=False), "3 * person + trial % 3", 1, 2),
        (header("window_split", per_subject=True), "5 * person + start_s", 1, 0),
    ],
)
def test_the_interval_is_students_with_twice_the_variance_where_folds_exchange_data(
    results, fold, of_subjects, of_stimuli
):
    table = predictions(0.7, subjects=12)
    table["fold"] = table.assign(person=pd.factorize(table["subject"])[0]).eval(fold)
    subjects, stimuli = accuracies(table, "subject"), accuracies(table, "stimulus")
    error = np.sqrt(of_subjects * subjects.sem() ** 2 + of_stimuli * stimuli.sem() ** 2)
    expected = stats.t.interval(0.95, 5 if of_stimuli else 11, subjects.mean(), error)
    assert accuracy_interval(table, results) == pytest.approx(list(expected))


def test_more_windows_or_seeds_of_the_same_people_do_not_narrow_the_interval():
    for table in (predictions(0.7), predictions(0.7, folds=1)):
        repeated = pd.concat([table.assign(seed=seed % 2) for seed in range(10)], ignore_index=True)
        assert accuracy_interval(repeated, header()) == pytest.approx(accuracy_interval(table, header()))
    assert accuracy_interval(predictions(0.7, subjects=1), header(stimuli_shared=False)) is None


def test_an_interval_stays_between_0_and_1():
    assert accuracy_interval(predictions(1), header()) == [1, 1]
    opposites = pd.concat([predictions(1, subjects=["a"]), predictions(0, subjects=["b"])], ignore_index=True)
    assert accuracy_interval(opposites, header()) == [0, 1]


@pytest.mark.parametrize(("subjects", "stimuli"), [(4, 1), (8, 1), (10, 5)])
def test_the_interval_holds_the_truth_95_times_in_100(subjects, stimuli):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        of_stimulus = rng.normal(0, 0.1, stimuli) if stimuli > 1 else 0
        low, high = tally_of(0.6 + rng.normal(0, 0.05, (subjects, 1)) + of_stimulus).estimate().interval95(lowest=0)
        covered.append(low < 0.6 < high)
    assert 0.93 <= np.mean(covered) <= 0.99


def test_pairing_removes_what_subjects_share():
    rng = np.random.default_rng(0)
    reference = rng.uniform(0.4, 0.9, (15, 1))
    better = reference + rng.normal(0.02, 0.01, reference.shape)
    difference = paired_difference(tally_of(better), tally_of(reference))
    expected = stats.ttest_rel(better[:, 0], reference[:, 0])
    assert difference.interval95 == pytest.approx(list(expected.confidence_interval()))
    assert difference.p == pytest.approx(expected.pvalue)
    assert paired_difference(tally_of(better), tally_of(better)).p == 1
    with pytest.raises(ValueError, match="same subjects"):
        paired_difference(tally_of(better[1:]), tally_of(reference))


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9, 0.6]) == pytest.approx([0.12, 0.05, 0.12, 0.03, 1, 1])
    assert holm([]) == []
