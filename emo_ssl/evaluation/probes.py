"""What a linear classifier can read from an embedding: who was recorded, and what they felt."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

FOLDS = 3
SHUFFLES = 20


@dataclass(frozen=True)
class Probe:
    balanced_accuracy: float
    chance: float
    bits: float  # mutual information between the truth and the probe's answers


def probe_embedding(embedding: np.ndarray, windows: pd.DataFrame) -> dict[str, Probe]:
    """(windows, features), and their side, label, subject, session and trial. An impossible probe is left out."""
    trial = windows.groupby(["subject", "session", "trial"]).ngroup().to_numpy()
    side, everything = windows["side"].to_numpy(), np.ones(len(windows), bool)
    probes = {
        "subject": _probe(embedding, windows["subject"], trial, fit_on=everything, score_on=everything),
        # The encoder may have learnt the training side's labels by heart, so only the test side is scored.
        "emotion": _probe(embedding, windows["label"], trial, fit_on=side == "train", score_on=side == "test"),
    }
    return {name: probe for name, probe in probes.items() if probe}


def _probe(
    embedding: np.ndarray, names: pd.Series, trial: np.ndarray, *, fit_on: np.ndarray, score_on: np.ndarray
) -> Probe | None:
    target = pd.factorize(names, sort=True)[0]
    of_trial = target[np.unique(trial, return_index=True)[1]]
    rng = np.random.default_rng(0)
    # Whole trials are dealt to the folds, class by class.
    fold = (np.lexsort((rng.random(len(of_trial)), of_trial)).argsort() % FOLDS)[trial]
    answer = np.full(len(target), -1)
    for held_out in range(FOLDS):
        fit = fit_on & (fold != held_out)
        score = score_on & (fold == held_out) & np.isin(target, target[fit])
        if score.any() and len(np.unique(target[fit])) > 1:
            model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                answer[score] = model.fit(embedding[fit], target[fit]).predict(embedding[score])
    scored = answer >= 0
    classes = np.unique(target[scored])
    if len(classes) < 2:
        return None
    return Probe(
        balanced_accuracy=float(recall_score(target[scored], answer[scored], labels=classes, average="macro")),
        chance=1 / len(np.unique(target[fit_on])),
        bits=_information(target[scored], answer[scored], trial[scored], rng),
    )


def _information(target: np.ndarray, answer: np.ndarray, trial: np.ndarray, rng: np.random.Generator) -> float:
    """A small sample shows information where there is none; shuffling targets between trials measures how much."""
    _, first, of_window = np.unique(trial, return_index=True, return_inverse=True)
    by_luck = np.mean([mutual_info_score(rng.permutation(target[first])[of_window], answer) for _ in range(SHUFFLES)])
    return max(0.0, float((mutual_info_score(target, answer) - by_luck) / np.log(2)))
