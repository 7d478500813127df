"""The scores that need no EEG, which a method has to beat."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from emo_ssl.data.split import Split


def training_majorities(split: Split, classes: Sequence[str]) -> dict[str, Any]:
    """The commonest training class: over all, and for each test subject who is also trained on."""

    def commonest(labels: np.ndarray) -> str:
        return classes[int(np.bincount(labels).argmax())]

    train = split.train.labelled()
    subject = train.code("subject")
    names = dict(zip(train.store.codes["subject"], train.store.trials["subject"], strict=True))
    pooled = np.intersect1d(subject, split.test.code("subject"))
    return {
        "majority": commonest(train.label),
        "subject_majority": {names[code]: commonest(train.label[subject == code]) for code in pooled},
    }


def floors(table: pd.DataFrame, n_classes: int, folds: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """Accuracies on the rows of `table`; `folds` are records with their `training_majorities`."""
    record_of = {(record["seed"], record["fold"]): record for record in folds}
    overall = own = 0
    for (seed, fold, subject, label), count in table.value_counts(["seed", "fold", "subject", "label"]).items():
        record = record_of[seed, fold]
        overall += count * (label == record["majority"])
        own += count * (label == record["subject_majority"].get(subject, record["majority"]))
    pooled = any(record["subject_majority"] for record in folds)
    return {
        "chance": 1 / n_classes,
        "majority": overall / len(table),
        "subject_majority": own / len(table) if pooled else None,
    }
