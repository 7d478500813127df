from statistics import median

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.readers.labels import RatingRule, scales_of
from emo_ssl.readers.manifest import Manifest
from tests.layouts import write_dreamer

RATINGS = st.sampled_from([1, 4.99, 5, 5.01, 9])


@given(st.lists(st.tuples(RATINGS, RATINGS), min_size=1), st.sampled_from(["low", "high", "drop"]))
def test_quadrants_match_their_names(pairs, ties):
    def letter(rating):
        return {"low": "L", "high": "H", "drop": None}[ties] if rating == 5 else "LH"[rating > 5]

    labels = RatingRule(threshold=5, ties=ties).rating_labels(
        [{"valence": v, "arousal": a} for v, a in pairs], scales_of("quadrant")
    )
    expected = [letter(v) and letter(a) and f"{letter(v)}V{letter(a)}A" for v, a in pairs]
    assert [labels.classes[code] if code >= 0 else None for code in labels.codes] == expected


@pytest.mark.parametrize(
    ("ties", "codes", "rule"),
    [
        ("low", [0, 0, 1], "high means liking > 3"),
        ("high", [0, 1, 1], "high means liking >= 3"),
        ("drop", [0, -1, 1], "high means liking > 3; ratings of exactly 3 are left out"),
    ],
)
def test_the_rule_says_where_ties_go(ties, codes, rule):
    labels = RatingRule(threshold=3, ties=ties).rating_labels([{"liking": rating} for rating in (2, 3, 4)], ["liking"])
    assert (labels.classes, labels.codes.tolist(), labels.rule) == (("low", "high"), codes, rule)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 9)), min_size=1))
def test_each_person_is_split_at_their_own_median(trials):
    rule = RatingRule(threshold="median", ties="drop")
    labels = rule.rating_labels([{"subject": who, "liking": rating} for who, rating in trials], ["liking"])
    middle = {person: median(rating for who, rating in trials if who == person) for person, _ in trials}
    assert labels.codes.tolist() == [-1 if rating == middle[who] else rating > middle[who] for who, rating in trials]
    assert labels.rule.startswith("high means liking > the person's median")


@pytest.mark.parametrize("threshold", [None, 4, 5, "median"])
def test_a_neutral_band_is_left_out_with_its_ends(threshold):
    trials = [{"subject": "1", "liking": rating} for rating in (3.9, 4, 5, 6, 6.1, "")]
    labels = RatingRule(threshold=threshold, neutral=(4, 6)).rating_labels(trials, ["liking"])
    assert (labels.codes.tolist(), labels.rated) == ([0, -1, -1, -1, 1, -1], True)
    assert labels.rule.endswith("; ratings from 4 to 6 are left out")


@pytest.mark.parametrize(
    ("neutral", "cause"), [(5, "two ratings"), ((6, 4), "lower rating first"), ((2, 3), "5, lies outside")]
)
def test_a_band_that_makes_no_sense_is_refused(neutral, cause):
    with pytest.raises(ValueError, match=cause):
        RatingRule(threshold=5, neutral=neutral)


def labels_of(values, **settings):
    return Manifest(root="trials.csv", **settings).labels([{"label": str(value)} for value in values])


@pytest.mark.parametrize("code", [999, 99, -99, -9, -1])
def test_a_code_for_no_answer_is_no_rating(code):
    with pytest.raises(UserError, match=f"holds {code} among ratings from 2 to 8"):
        labels_of([2, 8, "", code], threshold=5)


@pytest.mark.parametrize("scale", [(0, 40, 99), (-1, 0, 1), (-99, -60, 70), (-9, -3, 4), (-1, 1, 3)])
def test_a_scale_may_reach_such_a_number(scale):
    assert labels_of(scale, threshold=scale[1]).codes.tolist() == [0, 0, 1]


def test_ratings_with_words_are_no_classes():
    with pytest.raises(UserError, match="ratings with words"):
        labels_of(["1 - very unpleasant", "5 (neutral)", "9 - very pleasant", 3, 7])
    assert len(labels_of([f"{n}-back" for n in range(5)]).classes) == 5


def test_rules_share_a_store_and_know_whose_ratings_they_split(experiment, tmp_path):
    write_dreamer(tmp_path / "dreamer", ratings=lambda subject: np.tile([1 + subject, 3 + subject], (3, 9)).T)
    datasets = []
    for rule in (["data.threshold=median"], ["data.neutral=[3,3]", "data.target=quadrant"]):
        composed = experiment("data=dreamer", f"data.root={tmp_path / 'dreamer'}", *rule)
        datasets.append(Dataset.of(composed.data, open_store(composed.data, Preprocessing(), composed.cache_dir)))
    by_median, by_band = (dataset.windows for dataset in datasets)
    assert by_median.store.file == by_band.store.file
    assert by_median.label[by_median.start == 0].tolist() == 18 * [
        0,
        1,
    ]  # the first person rates 2 and 4, the second 3 and 5
    assert by_band.label[by_band.start == 0].tolist() == 9 * [0, 3] + 9 * [3]
    assert datasets[1].label_rule == "high means valence or arousal > 3; ratings from 3 to 3 are left out"
