"""A finished run on disk: predictions.csv, from which every reported number follows, and results.json."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.storage import csv_bytes, write_file, write_json

TEXT_COLUMNS = ("subject", "session", "stimulus", "label", "predicted")
ONE_TRIAL = ["seed", "fold", "subject", "session", "trial", "stimulus", "label"]
FORMAT_VERSION = 1
RESULTS, PREDICTIONS = "results.json", "predictions.csv"
HISTORY = "history.json"  # beside each model
MANIFEST = "run.json"  # present from the start, so it also marks a run that has not finished
STUDY, STUDY_FORMAT_VERSION = "study.json", 1  # in the folder above a study's runs
UNCALIBRATED = {"window": "uncalibrated", "trial": "uncalibrated_trial"}  # a calibrated run's further columns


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


def by_trial(predictions: pd.DataFrame, classes: Sequence[str], keys: Sequence[str] = ONE_TRIAL) -> pd.DataFrame:
    """One row per trial, predicted from the mean of its windows' probabilities."""
    means = predictions.groupby(list(keys), sort=False)[[f"p_{name}" for name in classes]].mean()
    return means.index.to_frame(index=False).join(probability_columns(means.to_numpy(), classes))


def save_results(folder: Path, results: dict[str, Any], predictions: pd.DataFrame) -> dict[str, Any]:
    results = {"format_version": FORMAT_VERSION} | results
    write_file(folder / PREDICTIONS, csv_bytes(predictions))
    write_json(folder / RESULTS, results)  # last: it marks the run as finished
    return results


class _Part(BaseModel):
    """The fields that reports rely on. Others are ignored, so adding one needs no new format version."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Scores(_Part):
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    mean_iou: float


class Baselines(_Part):
    """The accuracies that need no EEG."""

    chance: float
    majority: float
    subject_majority: float | None
    stimulus_majority: float | None = None

    @property
    def highest(self) -> float:
        return max(value or 0 for _, value in self)


class Level(Scores):
    n: int
    baselines: Baselines = Field(alias="floors")
    interval95: tuple[float, float] | None
    subject_sd: float | None
    seed_sd: float | None
    per_subject: dict[str, Scores]
    per_seed: dict[str, Scores]


class Metrics(_Part):
    window: Level
    trial: Level


class Config(_Part):
    model_config = ConfigDict(extra="allow")

    method: dict[str, Any]
    data: dict[str, Any]
    protocol: dict[str, Any]
    preprocessing: dict[str, Any]
    label_fraction: float
    label_unit: str
    control: str


class Disclosure(_Part):
    """What is known before training."""

    name: str
    method: str
    dataset: str
    dataset_name: str = Field(validation_alias=AliasChoices("dataset_name", "dataset"))  # for a manifest, the user's
    protocol: str
    budget: Literal["paper", "quick", "smoke"]
    leaky: bool
    leaky_reasons: list[str]
    adaptation: str
    calibration: Literal["none", "unlabelled", "labelled"] = "none"
    calibration_shares_files: bool = False
    prediction_uses: str
    pretraining_labels: str
    extra_labels: bool
    external_weights: str | None = None
    stimuli_shared: bool
    stimulus_fixes_label: bool
    synthetic: bool
    partial: bool
    classes: list[str]
    label_rule: str | None
    config: Config

    @property
    def task(self) -> str:
        """The dataset and what is predicted, as in "deap valence"."""
        target = self.config.data.get("target", "label")
        return self.dataset_name if target in ("label", "trial_type") else f"{self.dataset_name} {target}"


class Data(_Part):
    fingerprint: str
    electrodes: list[str]
    notes: list[str]


class FoldRecord(_Part):
    seed: int
    fold: int
    validation_accuracy: float | None = None  # per window; where settings were chosen, theirs on the inner folds
    chosen: dict[str, Any] = {}


class Results(Disclosure):
    data: Data
    versions: dict[str, str]
    metrics: Metrics
    folds: list[FoldRecord] = []

    @property
    def validation_accuracy(self) -> float | None:
        known = [fold.validation_accuracy for fold in self.folds if fold.validation_accuracy is not None]
        return sum(known) / len(known) if 0 < len(known) == len(self.folds) else None


class Published(NamedTuple):
    """A paper's accuracy, with the command-line settings that reproduce its conditions."""

    method: str
    dataset: str
    target: str
    settings: str
    percent: float
    source: str
