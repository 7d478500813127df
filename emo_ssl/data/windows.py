"""Windows: offsets into a store, with their labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from emo_ssl.data.store import Store
from emo_ssl.dsp.pipeline import too_short
from emo_ssl.errors import UserError
from emo_ssl.fingerprint import digest

if TYPE_CHECKING:
    import pandas as pd

UNLABELLED = -1
FEWEST_PER_CLASS = 3  # units, to train, validate and test
ADJOINING_S = 10  # trials adjoin across a gap up to this long, or up to their own length
Unit = Literal["subject", "session", "session_name", "stimulus", "block", "trial", "clip", "window"]
"""What windows can have in common. A session is one subject's, whereas its name, such as "2", may be everyone's.

A clip is one moment of a stimulus.
A block is a trial, or adjoining trials of one file that share their label and have no stimuli of their own.
Where a session has enough files, each file of one label is a block.
"""


@dataclass(frozen=True, eq=False)
class Windows:
    store: Store
    trial: np.ndarray  # (windows,) index into the store's trials
    start: np.ndarray  # (windows,) first row, counted within the trial
    label: np.ndarray  # (windows,) class index, or UNLABELLED
    length: int  # rows
    block_of_trial: np.ndarray  # (the store's trials,) the first trial of each one's block
    rated: bool = False  # the labels are people's own ratings
    features: np.ndarray | None = None  # (windows, features) once a transform has replaced the rows

    @classmethod
    def cut(cls, store: Store, trial_labels: np.ndarray, *, rated: bool = False) -> Windows:
        """The windows of every trial whose label, in (trials,), is not negative.

        Those that touch bad data or span a discontinuity are left out, and the others stay where they are.
        """
        length, stride = store.preprocessing.window_rows, store.preprocessing.stride_rows
        n_rows = store.trials["n_rows"].to_numpy()
        kept = np.flatnonzero(trial_labels >= 0)
        for short in kept[n_rows[kept] < length]:
            cause = too_short(n_rows[short] * store.preprocessing.seconds_per_row, store.preprocessing.window_s)
            raise UserError(f"{store.describe_trial(short)}: {cause}")
        position, step = _enumerate((n_rows[kept] - length) // stride + 1)
        label = trial_labels[kept[position]].astype(np.int64)
        every = cls(store, kept[position], step * stride, label, length, _blocks(store.trials, trial_labels), rated)
        return every[every.first_row + length <= store.good_around(every.first_row)[:, 1]]

    @classmethod
    def join(cls, parts: Sequence[Windows]) -> Windows:
        """Disjoint windows of one store, in the store's order."""
        trial, start, label = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("trial", "start", "label")
        )
        return replace(parts[0], trial=trial, start=start, label=label, features=None).in_store_order()

    def __len__(self) -> int:
        return len(self.trial)

    def __getitem__(self, chosen: np.ndarray | slice) -> Windows:
        features = None if self.features is None else self.features[chosen]
        return replace(
            self,
            trial=self.trial[chosen],
            start=self.start[chosen],
            label=self.label[chosen],
            features=features,
        )

    def in_store_order(self) -> Windows:
        return self[np.argsort(self.first_row)]

    def one_per_trial(self) -> Windows:
        return self[np.unique(self.trial, return_index=True)[1]]

    def trial_mask(self) -> np.ndarray:
        """(the store's trials,) of bool: those that have any of these windows."""
        return np.bincount(self.trial, minlength=len(self.store.trials)) > 0

    @cached_property
    def by_source(self) -> list[tuple[np.ndarray, Windows]]:
        """For each of the store's parts that has any: the indices of its windows, and those windows."""
        part = self.store.part_of_trial[self.trial]
        return [(index, self[index]) for index in (np.flatnonzero(part == each) for each in np.unique(part))]

    def labelled(self) -> Windows:
        is_labelled = self.label != UNLABELLED
        return self if is_labelled.all() else self[is_labelled]  # its features may be gigabytes

    def without_labels(self) -> Windows:
        return replace(self, label=np.full_like(self.label, UNLABELLED))

    @cached_property
    def first_row(self) -> np.ndarray:
        """(windows,) row in the whole store."""
        return self.store.first_row[self.trial] + self.start

    @property
    def stop_row(self) -> np.ndarray:
        """(windows,) the row from which on no window shares a sample with this one."""
        settings = self.store.preprocessing
        if settings.features != "de":
            return self.first_row + self.length
        # Each window of DE has rows of its own, but where they overlap, the next ones come from its samples too.
        reach = -(-settings.window_samples // settings.stride_samples) * self.length
        n_rows = self.store.trials["n_rows"].to_numpy()[self.trial]
        return self.first_row + np.minimum(reach, n_rows - self.start)

    @property
    def shape(self) -> tuple[int, ...]:
        """One window's values: (electrodes, samples), (electrodes, bands) or (features,)."""
        return (len(self.store.electrodes), self.length) if self.features is None else self.features.shape[1:]

    def code(self, unit: Unit) -> np.ndarray:
        """(windows,) integers that are equal where windows share this unit."""
        match unit:
            case "trial":
                return self.trial
            case "block":
                return self.block_of_trial[self.trial]
            case "stimulus":  # trials that name none share one with their block alone
                is_named = (self.store.trials["stimulus"] != "").to_numpy()
                return self.store.codes[unit][np.where(is_named[self.trial], self.trial, self.code("block"))]
            case "window":
                return self.first_row
            case "clip":
                return self.store.codes["stimulus"][self.trial] * len(self.store.rows) + self.start
        return self.store.codes[unit][self.trial]

    def label_is_fixed_by(self, unit: Unit) -> bool:
        code = self.code(unit)
        return len(np.unique(code * (self.label.max() + 2) + self.label + 1)) == len(np.unique(code))

    def recut(self, window_s: float, stride_s: float) -> Windows:
        """Windows of another length that stay inside the stretches which these cover.

        They lie on one grid in every trial, so they stay aligned between subjects. Each takes the label of
        the window in which it begins.
        """
        length, stride = (max(1, round(s * self.store.preprocessing.rate)) for s in (window_s, stride_s))
        old = self.in_store_order()
        begins_stretch = (np.diff(old.trial, prepend=-1) != 0) | (np.diff(old.start, prepend=0) > old.length)
        begins_stretch |= np.isin(old.first_row, self.store.good[:, 0])  # a discontinuity may lie between two windows
        first = np.flatnonzero(begins_stretch)
        stop = old.start[first + np.diff(first, append=len(old)) - 1] + old.length
        first_step = -(-old.start[first] // stride)
        stretch, step = _enumerate(np.maximum(0, (stop - length) // stride - first_step + 1))
        start = (first_step[stretch] + step) * stride
        parent = old.first_row.searchsorted(self.store.first_row[old.trial[first][stretch]] + start, "right") - 1
        return replace(old[parent], start=start, length=length, features=None)

    def table(self) -> pd.DataFrame:
        """subject, session, trial, stimulus and start_s of each window."""
        trials = self.store.trials.iloc[self.trial].reset_index(drop=True)
        start_s = trials["offset_s"] + self.start * self.store.preprocessing.seconds_per_row
        named = trials[["subject", "session", "number", "stimulus"]].rename(columns={"number": "trial"})
        return named.assign(start_s=start_s.round(6))

    def digest(self) -> str:
        """Identifies all that a stage can see of these windows."""
        codes = [self.store.codes[unit][self.trial] for unit in ("signal", "subject", "session", "stimulus")]
        return digest(*codes, self.start, self.label, self.length, self.store.view)


def _blocks(trials: pd.DataFrame, labels: np.ndarray) -> np.ndarray:
    """(trials,) each block's first trial. Within a block, a model could score by recognising the stretch of EEG."""
    first = np.arange(len(trials))
    if trials["start_s"].isna().all():
        return first
    placed = trials.assign(label=labels, start_s=trials["start_s"].astype(float)).query("label >= 0")
    placed = placed.sort_values(["source", "start_s"])
    alike = ["source", "subject", "session", "stimulus", "label"]
    before = placed.shift()
    gap_s = placed["start_s"] - before["start_s"] - before["seconds"]  # NaN unless both lie in a continuous recording
    adjoins = gap_s.round(3) <= np.maximum(placed["seconds"], before["seconds"]).clip(lower=ADJOINING_S)
    begins = ~(adjoins & (placed[alike] == before[alike]).all(axis=1)).to_numpy()
    # A file of one label gives it away whatever its gaps and stimuli, so it stays whole if there are enough such files.
    file = placed.groupby(["source", "subject", "session"])
    is_one_label = (file["label"].transform("nunique") == 1) & placed["start_s"].notna()
    n_files = placed.groupby(["subject", "session", "label"])["source"].transform("nunique")
    are_enough = n_files.groupby([placed["subject"], placed["session"]]).transform("min") >= FEWEST_PER_CLASS
    begins &= ~(is_one_label & are_enough & (placed[alike[:3]] == before[alike[:3]]).all(axis=1)).to_numpy()
    first[placed.index] = placed.index[begins][begins.cumsum() - 1]
    return first


def _enumerate(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For counts [2, 3]: ([0, 0, 1, 1, 1], [0, 1, 0, 1, 2])."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
