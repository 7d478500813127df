"""Which trials calibrate a person: a test subject's first ones, and those of the state that `align_on` names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emo_ssl.data.split import Split
from emo_ssl.data.windows import UNLABELLED, Windows
from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.names import listing, name_key

FEWEST_WINDOWS = 4  # for a person's statistics


class TestedPerson(NamedTuple):
    calibration: Windows
    on: np.ndarray  # (the store's trials,) of bool: those of the calibration that give the statistics
    test: Windows


def set_aside(split: Split, windows: Windows, k: int) -> Split:
    """Each test subject's first k trials of each class become the calibration. `windows` are all of the dataset's.

    Where stimuli are held out, they are taken from the subject's other stimuli, so that the test set stays whole.
    """
    test, candidates = split.test, split.test
    if "stimulus" in split.held_out:
        is_theirs = np.isin(windows.code("subject"), test.code("subject"))
        candidates = windows[is_theirs & ~np.isin(windows.code("stimulus"), test.code("stimulus"))]
    calibration = _first_trials(candidates, k)
    kept = test[~np.isin(_viewings(test), _viewings(calibration))]
    if not len(kept) or not np.isin(kept.code("subject"), calibration.code("subject")).all():
        raise UserError(
            f"protocol.calibration_trials={k} leaves a fold nothing to test, or a subject nothing to calibrate on. "
            "A trial is not tested if its stimulus was calibrated on. Lower the number, or list a long recording as "
            "several rows that name no stimulus."
        )
    return replace(split, test=kept, calibration=calibration)


def _first_trials(windows: Windows, k: int) -> Windows:
    """Of each subject and class, by session and then by number."""
    trials = windows.one_per_trial()
    order = np.lexsort((trials.store.trials["number"].to_numpy()[trials.trial], trials.code("session")))
    table = trials[order].table().assign(label=trials.label[order], index=trials.trial[order])
    return windows[np.isin(windows.trial, table.groupby(["subject", "label"]).head(k)["index"])]


def _viewings(windows: Windows) -> np.ndarray:
    """(windows,) integers that are equal for one subject's trials of one stimulus. Other trials have their own."""
    stimulus = windows.store.codes["stimulus"]
    return windows.code("subject") * len(stimulus) + stimulus[windows.trial]


def reference_windows(windows: Windows, classes: Sequence[str], name: str) -> Windows:
    """The windows of the class with this name, or else of the trials without a class whose stimulus has it."""
    store, keys = windows.store, [name_key(each) for each in classes]
    if name_key(name) in keys:
        reference = windows[windows.label == keys.index(name_key(name))]
    else:
        spare = store.trials["stimulus"].where(~store.trials.index.isin(windows.trial), "")
        reference = Windows.cut(store, np.where(spare.map(name_key) == name_key(name), 0, -1)).without_labels()
        if not len(reference):
            raise UserError(
                f"align_on={name} is neither a class nor the stimulus of trials without a label. "
                f"{did_you_mean(name, [*classes, *filter(None, spare)])}"
            )
    counts = np.bincount(reference.code("session"), minlength=len(store.trials))
    if len(lacking := windows[counts[windows.code("session")] < FEWEST_WINDOWS]):
        sessions = lacking.table().drop_duplicates(["subject", "session"]).itertuples()
        raise UserError(
            f"align_on={name} needs at least {FEWEST_WINDOWS} good windows of it in every session, and these have "
            f"fewer: {listing(f'subject {each.subject} session {each.session}' for each in sessions)}. "
            "Leave them out with data.exclude_subjects."
        )
    return reference


def people_tested(split: Split, k: int) -> Iterator[TestedPerson]:
    assert split.calibration is not None
    for subject in np.unique(split.test.code("subject")):
        own, test = (side[side.code("subject") == subject] for side in (split.calibration, split.test))
        aligning = own
        if (reference := split.reference) is not None and (reference.label == UNLABELLED).all():
            aligning = _first_trials(reference[np.isin(reference.code("session"), own.code("session"))], k)
            own = Windows.join([own, aligning])
        elif reference is not None:
            aligning = own[np.isin(own.trial, reference.trial)]
        yield TestedPerson(own, aligning.trial_mask(), test)
