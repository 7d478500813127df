"""The scores that need no EEG, which a method has to beat."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from emo_ssl.data.split import Split
from emo_ssl.data.windows import Unit

UNITS: tuple[Unit, ...] = ("subject", "stimulus")  # whose own majority is a floor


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


def floors(table: pd.DataFrame, n_classes: int, folds: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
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
