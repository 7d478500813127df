import pytest
from hypothesis import given
from hypothesis import strategies as st

from emo_ssl.readers.ratings import RatingRule, scales_of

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
