"""Which labels a run may see: a share of them, or shuffled ones as a control."""

from dataclasses import replace
from typing import Literal

import numpy as np

from emo_ssl.data.design import class_counts, stimulus_predicts_label
from emo_ssl.data.split import Split
from emo_ssl.data.windows import UNLABELLED, Unit, Windows
from emo_ssl.errors import UserError

LabelUnit = Literal["window", "trial"]
Control = Literal["none", "shuffled_labels", "shuffled_stimuli"]


def limit_labels(split: Split, fraction: float, unit: LabelUnit, seed: int) -> Split:
    """Withhold all but `fraction` of the training and the validation labels. The signals stay."""
    if fraction == 1:
        return split
    train, validation = (_keep_share(side, fraction, unit, seed) for side in (split.train, split.validation))
    return replace(split, train=train, validation=validation)


def _keep_share(windows: Windows, fraction: float, unit: LabelUnit, seed: int) -> Windows:
    _, first, of_window = np.unique(windows.code(unit), return_index=True, return_inverse=True)
    # One queue whatever the fraction, so that a larger share contains every smaller one.
    queue = np.random.default_rng(seed).permutation(len(first))
    labels = windows.label[first][queue]
    kept = np.zeros(len(first), bool)
    for label in np.unique(labels):
        members = queue[labels == label]
        kept[members[: max(1, round(fraction * len(members)))]] = True
    return replace(windows, label=np.where(kept[of_window], windows.label, UNLABELLED))


def apply_control(windows: Windows, control: Control, seed: int) -> Windows:
    """Relabel whole blocks of trials or whole stimuli, on every side of the split to come."""
    if control == "none":
        return windows
    rng = np.random.default_rng(seed)
    unit: Unit = "block" if control == "shuffled_labels" else "stimulus"
    labels = class_counts(windows, unit).argmax(axis=1)  # where people disagree, the commonest
    of_window = np.unique(windows.code(unit), return_inverse=True)[1]
    if unit == "block":
        return replace(windows, label=rng.permutation(labels)[of_window])
    if not stimulus_predicts_label(windows):
        raise UserError(
            "control=shuffled_stimuli needs stimuli that subjects share and that predict the label; here each trial "
            "has its own label. Use control=shuffled_labels."
        )
    if np.bincount(labels).max() == 1:
        raise UserError(
            "control=shuffled_stimuli would only rename the classes, since each has a single stimulus. "
            "Use control=shuffled_labels."
        )
    # Among few stimuli a random permutation often keeps much of the emotion; take the draw that keeps least.
    draws = [rng.permutation(labels) for _ in range(200)]
    overlap = [np.square(np.bincount(labels * (labels.max() + 1) + draw)).sum() for draw in draws]
    return replace(windows, label=draws[np.argmin(overlap)][of_window])
