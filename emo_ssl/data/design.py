"""How far a trial's label follows from its stimulus, or from its file."""

from dataclasses import replace

import numpy as np
import scipy

from emo_ssl.data.windows import FEWEST_PER_CLASS, Unit, Windows
from emo_ssl.names import natural_key

# Shares of the majority class's errors that knowing the stimulus removes (Goodman and Kruskal's lambda).
BY_DESIGN, CLEARLY_BETTER = 0.9, 0.1
SIGNIFICANCE = 0.01


def class_counts(windows: Windows, unit: Unit) -> np.ndarray:
    """(units, classes): the trials of each class, with the units in the order of their codes."""
    trials = windows.one_per_trial()
    codes, row = np.unique(trials.code(unit), return_inverse=True)
    counts = np.zeros((len(codes), trials.label.max() + 1), int)
    np.add.at(counts, (row, trials.label), 1)
    return counts


def stimulus_sets_label(windows: Windows) -> bool:
    """Whether the experimenter gave each stimulus its class, a few corrected trials aside. Ratings never count."""
    counts = class_counts(windows, "stimulus")
    return not windows.rated and _errors_removed(counts.max(axis=1).sum(), counts) >= BY_DESIGN


def by_stimulus_class(windows: Windows) -> Windows | None:
    """The windows, labelled with the classes that the experimenter gave the stimuli; None if there are none.

    Where the target is a rating, another annotation may hold them. All targets then split alike.
    """
    if stimulus_sets_label(windows):
        return windows
    annotations = windows.store.trials["annotations"].tolist()
    columns = [name for name in annotations[0] if name not in ("subject", "session", "stimulus")]
    for name in columns if windows.store.names_stimuli else ():
        values = [str(trial.get(name)) for trial in annotations]
        code_of = {value: code for code, value in enumerate(sorted(set(values), key=natural_key))}
        if 1 < len(code_of) <= len(np.unique(windows.code("stimulus"))) // FEWEST_PER_CLASS:
            labelled = replace(windows, label=np.array(list(map(code_of.get, values)))[windows.trial], rated=False)
            per_class = np.bincount(class_counts(labelled, "stimulus").argmax(axis=1))
            if stimulus_sets_label(labelled) and per_class.min() >= FEWEST_PER_CLASS:
                return labelled
    return None


def stimulus_predicts_label(windows: Windows) -> bool:
    """Whether a stimulus's other trials tell a trial's label clearly better than the majority class does."""
    counts = class_counts(windows.labelled(), "stimulus")
    counts = counts[counts.sum(axis=1) > 1]
    counts = counts[:, counts.any(axis=0)]
    if min(counts.shape) < 2 or not windows.store.names_stimuli:
        return False
    # A trial must not vote for itself, or stimuli with few trials would predict any labels.
    others = counts[:, None] - np.eye(counts.shape[1], dtype=int)  # (stimuli, the trial's class, classes)
    is_commonest = others == others.max(axis=2, keepdims=True)
    hits = (counts * is_commonest.diagonal(axis1=1, axis2=2) / is_commonest.sum(axis=2)).sum()
    removed = _errors_removed(hits, counts)
    # A small study whose trials all agree need not reach significance.
    return removed == 1 or bool(removed >= CLEARLY_BETTER and scipy.stats.chi2_contingency(counts)[1] < SIGNIFICANCE)


def file_gives_label(windows: Windows) -> np.ndarray:
    """(the store's trials,) whether each lies in a continuous recording of one label, while its subject has others."""
    first = windows.one_per_trial()
    trials = windows.store.trials.iloc[first.trial].assign(label=first.label)
    in_file, in_subject = (
        trials.groupby(keys)["label"].transform("nunique") for keys in (["subject", "source"], "subject")
    )
    gives = np.zeros(len(windows.store.trials), bool)
    gives[first.trial] = (in_file == 1) & (in_subject > 1) & trials["start_s"].notna()
    return gives


def _errors_removed(hits: float, counts: np.ndarray) -> float:
    majority = counts.sum(axis=0).max()
    return float((hits - majority) / max(1, counts.sum() - majority))
