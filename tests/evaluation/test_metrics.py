import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from emo_ssl.evaluation.metrics import baselines, scores, summarize
from emo_ssl.evaluation.results import by_trial, probability_columns
from tests.reporting.made_up import header, predictions


@pytest.mark.filterwarnings("ignore:y_pred contains classes", "ignore:A single label")
@pytest.mark.parametrize(
    ("labels", "answers"), [("abcd", "abcd"), ("aab", "abc"), ("abc", "a"), ("a", "a"), ("a", "b")]
)
def test_scores_are_scikit_learns_even_where_classes_are_absent(labels, answers):
    rng = np.random.default_rng(0)
    pair = rng.choice(list(labels), 200), rng.choice(list(answers), 200)
    assert scores(pd.DataFrame({"label": pair[0], "predicted": pair[1]}), list("abcd")) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(*pair),
            "balanced_accuracy": metrics.balanced_accuracy_score(*pair),
            "macro_f1": metrics.f1_score(*pair, average="macro"),
            "mean_iou": metrics.jaccard_score(*pair, average="macro"),
        }
    )


def test_a_trial_is_decided_by_mean_probability_not_by_vote():
    classes = ["calm", "tense"]
    windows = predictions(1, subjects=1, stimuli=1, windows=3).loc[:, :"label"]
    table = windows.join(probability_columns(np.array([[0.6, 0.4], [0.6, 0.4], [0.1, 0.9]]), classes))
    assert by_trial(table, classes)["predicted"].tolist() == ["tense"]


def test_seeds_are_scored_apart_then_averaged():
    tables = [predictions(0.9), predictions(0.5, seed=1).assign(seed=7)]
    folds = [{"seed": s, "fold": f, "majority": "calm", "subject_majority": {}} for s in (0, 7) for f in (0, 1)]
    summary = summarize(pd.concat(tables, ignore_index=True), header(), folds)
    window = summary["window"]
    ious = [metrics.jaccard_score(table["label"], table["predicted"], average="macro") for table in tables]
    hits = [table["label"] == table["predicted"] for table in tables]
    assert window["mean_iou"] == pytest.approx(np.mean(ious))
    assert window["seed_sd"] == pytest.approx(np.std([each.mean() for each in hits], ddof=1))
    assert window["per_subject"]["s0"]["accuracy"] == pytest.approx(np.mean([each[:30] for each in hits]))
    assert (window["n"], summary["trial"]["n"]) == (240, 48)


def test_baselines_answer_with_the_training_majority_not_the_test_sets():
    table = pd.DataFrame({"seed": 0, "fold": 0, "subject": list("xxxxyy"), "label": list("aaaabb")})
    fold = {"seed": 0, "fold": 0, "majority": "b", "subject_majority": {"x": "a"}}
    table["stimulus"], fold["stimulus_majority"] = list("pqqrqr"), {"p": "a", "q": "a"}
    expected = {"chance": 0.5, "majority": 2 / 6, "subject_majority": 1, "stimulus_majority": 4 / 6}
    assert baselines(table, 2, [fold]) == expected
