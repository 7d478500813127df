"""Which trials without a label a fold may train on. They never steer a split, and are never tested."""

import numpy as np

from emo_ssl.data.windows import Unit, Windows


def are_held_out(unlabelled: Windows, labelled: Windows, trained: Windows, held_out: tuple[Unit, ...]) -> np.ndarray:
    """(unlabelled,) whether each belongs with those `labelled` windows that are not `trained` on."""
    held = np.zeros(len(unlabelled), bool)
    for unit in held_out:
        held |= np.isin(unlabelled.code(unit), np.setdiff1d(labelled.code(unit), trained.code(unit)))
    if {"block", "trial"} & set(held_out):
        # Nothing but its place in the file says what such a trial is part of, unless its stimulus does.
        by_place = (unlabelled.store.trials["stimulus"] == "").to_numpy() | ("block" in held_out)
        held |= (by_place & _lie_next_to(labelled, trained))[unlabelled.trial]
    return held


def _lie_next_to(labelled: Windows, trained: Windows) -> np.ndarray:
    """(the store's trials,) whether the labelled trial before or after each, in its file, is not trained on."""
    trials = labelled.store.trials[["source", "subject", "start_s"]]
    trials = trials.assign(held=np.where(labelled.trial_mask(), ~trained.trial_mask(), np.nan))
    in_file = trials.dropna(subset="start_s").sort_values("start_s").groupby(["source", "subject"])["held"]
    return ((in_file.ffill() == 1) | (in_file.bfill() == 1)).reindex(trials.index, fill_value=False).to_numpy()
