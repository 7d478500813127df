"""What bad data cost: the counts that results carry, and the refusal when they are too many."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from emo_ssl.data.windows import Windows
from emo_ssl.dsp.electrodes import label
from emo_ssl.dsp.screening import DISCONTINUITY
from emo_ssl.errors import UserError
from emo_ssl.names import listing

if TYPE_CHECKING:
    import pandas as pd

ByClass = dict[str, dict[str, int]]


def losses(windows: Windows) -> pd.DataFrame:
    """The store's trials, with how many `windows` each could give and how many of them were `lost`."""
    trials, settings = windows.store.trials, windows.store.preprocessing
    kept = np.bincount(windows.trial, minlength=len(trials))
    # A pause has rows in the store, but nothing was recorded in it that could be lost.
    recorded = np.ceil(trials["seconds"] * settings.rate).astype(int).map(settings.n_windows)
    possible = recorded.clip(kept, (trials["n_rows"] - windows.length) // settings.stride_rows + 1)
    return trials.assign(windows=possible, lost=possible - kept)


def count_by_class(trials: pd.DataFrame, codes: np.ndarray, classes: Sequence[str]) -> ByClass:
    """`trials` comes from `losses`, and `codes` is each one's class."""
    counts = {
        "trials": trials["windows"] > 0,
        "trials_rejected": trials["lost"] == trials["windows"],
        "trials_interpolated": (trials["lost"] < trials["windows"]) & trials["bad_electrodes"].map(bool),
        "windows": trials["windows"],
        "windows_rejected": trials["lost"],
    }
    return {name: {key: int(n[codes == code].sum()) for key, n in counts.items()} for code, name in enumerate(classes)}


def require_enough(trials: pd.DataFrame, counts: ByClass, most: float) -> None:
    """One ruined trial is left out. A person or most of a class that goes missing is for the user to decide on."""
    keep = "preprocessing.bad_data=keep uses the data as they are"
    if causes(trials) == DISCONTINUITY:  # which bad_data=keep does not bridge
        keep = (
            "No window may span a join, so make each piece a trial: with data.markers for a file of epochs, "
            "or with start_s and duration_s"
        )
    elif "µV" in causes(trials):
        keep = f"Raise preprocessing.reject_uv if it is too strict; {keep}"
    else:
        keep = f"If an electrode is bad throughout, leave it out of data.electrodes; {keep}"
    people = trials.groupby("subject", sort=False)[["windows", "lost"]].sum()
    gone = people.index[(people["lost"] == people["windows"]) & (trials["subject"].value_counts()[people.index] > 1)]
    if most < 1 and 0 < len(gone) < len(people):
        raise UserError(
            f"Nothing is left of subject {listing(gone)}, because of {causes(trials[trials['subject'].isin(gone)])}. "
            f"Go on without them: 'data.exclude_subjects=[{','.join(gone[:40])}]'. {keep}."
        )
    for name, count in counts.items():
        lost, total = count["windows_rejected"], count["windows"]
        if total and (lost == total or lost > most * total):
            accept = "" if lost == total else " To train on the rest, raise preprocessing.max_rejected."
            raise UserError(
                f"{lost:,} of the {total:,} windows of class '{name}' are rejected, because of {causes(trials)}. "
                f"python -m emo_ssl.prepare shows where.{accept} {keep}."
            )


def notes_on(trials: pd.DataFrame, counts: ByClass) -> list[str]:
    def by_class(part: str, whole: str) -> str:
        return ", ".join(f"{name} {count[part]:,} of {count[whole]:,}" for name, count in counts.items())

    notes = []
    if repaired := bad_electrodes(trials[trials["lost"] < trials["windows"]], 12):
        notes.append(f"Interpolated {repaired}. Trials by class: {by_class('trials_interpolated', 'trials')}.")
    if trials["lost"].any():
        notes.append(f"Rejected windows, for {causes(trials)}: {by_class('windows_rejected', 'windows')}.")
    if len(ruined := trials.query("lost == windows")):
        names = (f"{trial.source} trial {trial.number}" for trial in ruined.itertuples())
        notes.append(f"No window is left of {listing(names, 6)}.")
    return notes


def causes(trials: pd.DataFrame) -> str:
    return listing(_commonest_first(trials["rejected"][trials["lost"] > 0]), 5)


def bad_electrodes(trials: pd.DataFrame, most: int) -> str:
    """As in "Cz (flat), T7 (marked bad)"."""
    found = _commonest_first(
        (f"{label(name)} ({why})" for name, why in own.items()) for own in trials["bad_electrodes"]
    )
    return listing(found, most)


def _commonest_first(lists: Iterable[Iterable[str]]) -> list[str]:
    return [item for item, _ in Counter(item for items in lists for item in items).most_common()]
