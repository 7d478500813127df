"""Scores of a table of predictions, and of the chance and majority baselines, as fractions of 1."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch
from torchmetrics.functional import classification

from emo_ssl.data.split import Split
from emo_ssl.data.windows import Unit
from emo_ssl.evaluation.results import ONE_TRIAL, UNCALIBRATED, by_trial
from emo_ssl.evaluation.statistics import Tally, accuracy_interval, paired_difference

UNITS: tuple[Unit, ...] = ("subject", "stimulus")  # whose own majority is a baseline


def scores(table: pd.DataFrame, classes: Sequence[str]) -> dict[str, float]:
    """As scikit-learn defines them: recall is averaged over the classes that occur, F1 and IoU over those
    that occur or are predicted."""
    predicted, label = (torch.as_tensor(pd.Index(classes).get_indexer(table[name])) for name in ("predicted", "label"))
    arguments = (predicted, label, len(classes))
    recall = classification.multiclass_recall(*arguments, average="none")
    values = {
        "accuracy": classification.multiclass_accuracy(*arguments, average="micro"),
        "balanced_accuracy": recall[label.unique()].mean(),
        "macro_f1": classification.multiclass_f1_score(*arguments, average="macro"),
        "mean_iou": classification.multiclass_jaccard_index(*arguments, average="macro"),
    }
    return {name: float(value) for name, value in values.items()}


def fold_scores(predictions: pd.DataFrame, classes: Sequence[str]) -> dict[str, float]:
    per_trial = scores(by_trial(predictions, classes), classes)
    return scores(predictions, classes) | {f"trial_{name}": value for name, value in per_trial.items()}


def summarize(
    predictions: pd.DataFrame, header: Mapping[str, Any], folds: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """The `metrics` of results.json, whose other keys are in `header`. A seed's folds are pooled; seeds, averaged."""
    levels = {"window": predictions, "trial": by_trial(predictions, header["classes"])}
    metrics = {name: _summarize_level(table, header, folds) for name, table in levels.items()}
    if UNCALIBRATED["trial"] in predictions:
        levels["trial"] = by_trial(predictions, header["classes"], [*ONE_TRIAL, UNCALIBRATED["trial"]])
        for name, table in levels.items():
            without = Tally.of(table.assign(predicted=table[UNCALIBRATED[name]]), header)
            gain = paired_difference(Tally.of(table, header), without)
            metrics[name] |= {"uncalibrated_accuracy": without.accuracy, "calibration_gain": asdict(gain)}
    return metrics


def _summarize_level(
    table: pd.DataFrame, header: Mapping[str, Any], folds: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    classes = header["classes"]

    def scores_by(*columns: str) -> pd.DataFrame:
        return pd.DataFrame({key: scores(rows, classes) for key, rows in table.groupby(list(columns), sort=False)}).T

    per_seed = scores_by("seed").groupby(level=0).mean()
    per_subject = scores_by("subject", "seed").groupby(level=0, sort=False).mean()
    return {
        **per_seed.mean().to_dict(),
        "n": len(table) // len(per_seed),
        "floors": baselines(table, len(classes), folds),
        "interval95": accuracy_interval(table, header),
        "subject_sd": float(per_subject["accuracy"].std()) if len(per_subject) > 1 else None,
        "seed_sd": float(per_seed["accuracy"].std()) if len(per_seed) > 1 else None,
        "per_subject": per_subject.to_dict("index"),
        "per_seed": per_seed.rename(index=str).to_dict("index"),
    }


def training_majorities(split: Split, classes: Sequence[str]) -> dict[str, Any]:
    """The commonest training class: over all, and for each test subject and stimulus that is also trained on."""

    def commonest(labels: np.ndarray) -> str:
        return classes[int(np.bincount(labels).argmax())]

    train = split.train.labelled()
    majorities: dict[str, Any] = {"majority": commonest(train.label)}
    for unit in UNITS:
        code, names = train.code(unit), dict(zip(train.store.codes[unit], train.store.trials[unit], strict=True))
        shared = (each for each in np.intersect1d(code, split.test.code(unit)) if names[each])
        majorities[f"{unit}_majority"] = {names[each]: commonest(train.label[code == each]) for each in shared}
    return majorities


def baselines(table: pd.DataFrame, n_classes: int, folds: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """Accuracies on the rows of `table`; `folds` are records with their `training_majorities`."""
    record_of = {(record["seed"], record["fold"]): record for record in folds}

    def accuracy(unit: Unit, key: str | None) -> float:
        hits = 0
        for (seed, fold, name, label), count in table.value_counts(["seed", "fold", unit, "label"]).items():
            record = record_of[seed, fold]
            hits += count * (label == record.get(key or "", {}).get(name, record["majority"]))
        return hits / len(table)

    values: dict[str, float | None] = {"chance": 1 / n_classes, "majority": accuracy("subject", None)}
    for unit in UNITS:
        key = f"{unit}_majority"
        values[key] = accuracy(unit, key) if any(record.get(key) for record in folds) else None
    return values
