import numpy as np
import pandas as pd
import pytest
from scipy import stats

from emo_ssl.evaluation.paired import holm, paired_difference, signed_rank_p
from emo_ssl.evaluation.statistics import Tally, accuracy_interval
from tests.reporting.made_up import predictions


def tally_of(rates):
    """(subjects, stimuli) accuracies."""
    return Tally(pd.DataFrame(100 * rates), pd.DataFrame(np.full(rates.shape, 100)))


def test_the_interval_is_close_to_students_over_subjects():
    table = predictions(0.7, subjects=12)
    by_subject = (table["label"] == table["predicted"]).groupby(table["subject"]).mean()
    expected = stats.ttest_1samp(by_subject, 0).confidence_interval()
    assert accuracy_interval(table, resample_stimuli=False) == pytest.approx(list(expected), abs=0.01)


def test_more_windows_of_the_same_people_do_not_narrow_the_interval():
    table = predictions(0.7)
    repeated = pd.concat([table] * 10, ignore_index=True)
    assert accuracy_interval(repeated, resample_stimuli=True) == accuracy_interval(table, resample_stimuli=True)
    assert accuracy_interval(predictions(0.7, subjects=1), resample_stimuli=True) is None


@pytest.mark.parametrize(("subjects", "stimuli"), [(8, 1), (10, 5)])
def test_the_interval_holds_the_truth_95_times_in_100(subjects, stimuli):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        of_stimulus = rng.normal(0, 0.1, stimuli) if stimuli > 1 else 0
        tally = tally_of(0.6 + rng.normal(0, 0.05, (subjects, 1)) + of_stimulus)
        low, high = tally.interval(tally.resampled())
        covered.append(low < 0.6 < high)
    assert 0.91 <= np.mean(covered) <= 0.99


def test_pairing_removes_what_subjects_share():
    rng = np.random.default_rng(0)
    reference = rng.uniform(0.4, 0.9, (15, 1))
    better = reference + rng.normal(0.02, 0.01, reference.shape)
    difference = paired_difference(tally_of(better), tally_of(reference))
    expected = stats.ttest_rel(better[:, 0], reference[:, 0]).confidence_interval()
    assert difference.interval95 == pytest.approx(list(expected), abs=5e-4)
    assert difference.p == pytest.approx(stats.wilcoxon(better[:, 0], reference[:, 0]).pvalue)
    with pytest.raises(ValueError, match="same subjects"):
        paired_difference(tally_of(better[1:]), tally_of(reference))


def test_the_signed_rank_test_is_exact_with_ties_and_zeros():
    differences = np.array([0, 1, 1, -1, 2, 2, 3, -2, 4.0])
    exact = stats.wilcoxon(differences, method=stats.PermutationMethod())
    assert signed_rank_p(differences) == pytest.approx(exact.pvalue)
    assert signed_rank_p(np.zeros(5)) == 1


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.9, 0.6]) == pytest.approx([0.12, 0.05, 0.12, 0.03, 1, 1])
    assert holm([]) == []
