"""The table behind predictions.csv, from which every reported number follows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError

TEXT_COLUMNS = ("subject", "session", "stimulus", "label", "predicted")
_ONE_TRIAL = ["seed", "fold", "subject", "session", "trial", "stimulus", "label"]


def probability_columns(probabilities: np.ndarray, classes: Sequence[str]) -> pd.DataFrame:
    """(rows, classes) -> `predicted` and one `p_<class>` column per class."""
    if not np.isfinite(probabilities).all():
        raise UserError("The model's output is not finite. Look for extreme amplitudes with python -m emo_ssl.prepare.")
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])
    table.insert(0, "predicted", np.array(classes)[probabilities.argmax(axis=1)])
    return table


def prediction_table(
    seed: int, fold: int, test: Windows, probabilities: np.ndarray, classes: Sequence[str]
) -> pd.DataFrame:
    table = test.table().assign(label=np.array(classes)[test.label]).join(probability_columns(probabilities, classes))
    table.insert(0, "seed", seed)
    table.insert(1, "fold", fold)
    return table


def by_trial(predictions: pd.DataFrame, classes: Sequence[str], keys: Sequence[str] = _ONE_TRIAL) -> pd.DataFrame:
    """One row per trial, predicted from the mean of its windows' probabilities."""
    means = predictions.groupby(list(keys), sort=False)[[f"p_{name}" for name in classes]].mean()
    return means.index.to_frame(index=False).join(probability_columns(means.to_numpy(), classes))
