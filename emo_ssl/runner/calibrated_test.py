"""Testing under protocol.calibration_trials: each subject on a model of their own, and on the uncalibrated one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from emo_ssl.data.calibration import people_tested
from emo_ssl.data.windows import Windows
from emo_ssl.evaluation.results import UNCALIBRATED, by_trial, prediction_table
from emo_ssl.inference.calibration import calibrated
from emo_ssl.inference.network import Network
from emo_ssl.runner.memory import train_within_memory
from emo_ssl.runner.plan import Plan
from emo_ssl.runner.run_data import Fold


def calibrated_predictions(plan: Plan, fold: Fold, network: Network, device: torch.device) -> pd.DataFrame:
    """The fold's rows of predictions.csv, with what the uncalibrated model predicts for each window and its trial."""
    experiment, classes, protocol = plan.experiment, plan.data.dataset.task.classes, plan.experiment.protocol
    shared = network
    if experiment.adapts:  # a model that was trained on aligned sessions is no fair baseline without them
        baseline = plan.uncalibrated
        shared = train_within_memory(baseline, baseline.folds[plan.folds.index(fold)], device).network

    def table(own: Network, test: Windows) -> pd.DataFrame:
        return prediction_table(fold.seed, fold.index, test, own.probabilities(own.inputs(test)), classes)

    tables = []
    for subject in people_tested(fold.full_split, protocol.calibration_trials):
        windows, test = (replace(side, store=plan.data.unaligned) for side in (subject.calibration, subject.test))
        windows = windows if protocol.calibration_labels else windows.without_labels()
        personal, without = (
            table(calibrated(network, experiment.alignment, windows, subject.on), test),
            table(shared, test),
        )
        per_trial = by_trial(without, classes)["predicted"].to_numpy()[np.unique(test.trial, return_inverse=True)[1]]
        tables.append(
            personal.assign(**{UNCALIBRATED["window"]: without["predicted"], UNCALIBRATED["trial"]: per_trial})
        )
    return pd.concat(tables, ignore_index=True)
