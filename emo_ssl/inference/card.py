"""All of a saved model but its weights."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from emo_ssl.data.alignment import Alignment
from emo_ssl.data.design import class_counts
from emo_ssl.data.passband import Bandwidth
from emo_ssl.data.split import Split
from emo_ssl.data.task import Task
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.methods.base import Method
from emo_ssl.settings import Settings


class Calibration(Settings):
    """What a personal model was calibrated on."""

    seconds: float
    labelled: bool  # its read-out was adapted too


class Card(Settings):
    method: Method
    preprocessing: Preprocessing
    alignment: Alignment
    electrodes: tuple[str, ...]  # those to record
    network_electrodes: tuple[str, ...]  # the same, unless the encoder came from another cap
    classes: tuple[str, ...]
    trial_s: float  # the median training trial: the stretch over which whole-trial steps were fitted
    longest_trial_s: float
    swing_microvolts: float | None  # the training signals' size; None if they were ready-made DE features
    trained_on: tuple[str, ...]  # the signature of each trial that the weights have seen
    session_classes: int | None = None  # how many classes a typical training session held; None: all
    bandwidth: Bandwidth | None = None  # None for ready-made DE, and in cards from before it was measured
    align_on: str | None = None  # the class or rest whose trials give a session's statistics; None: all trials
    calibration: Calibration | None = None
    origin: dict[str, Any]  # the run that made it, and what its results were marked with

    @classmethod
    def of(
        cls,
        method: Method,
        task: Task,
        split: Split,
        *,
        alignment: Alignment = "none",
        align_on: str | None = None,
        electrodes: Sequence[str] | None = None,
        seen_before: Sequence[str] = (),
        origin: dict[str, Any] | None = None,
    ) -> Self:
        store = split.train.store
        seen = [split.train, split.validation, split.pretraining_windows()]
        trials = store.trials.iloc[np.unique(np.concatenate([windows.trial for windows in seen]))]
        return cls(
            method=method,
            preprocessing=store.preprocessing,
            alignment=alignment,
            align_on=align_on,
            electrodes=tuple(electrodes or task.electrodes),
            network_electrodes=task.electrodes,
            classes=task.classes,
            trial_s=trials["seconds"].median(),
            longest_trial_s=trials["seconds"].max(),
            swing_microvolts=None if store.holds_ready_made_de else trials["swing"].median(),
            trained_on=tuple(sorted({*seen_before, *trials["signature"]})),
            session_classes=int(np.median((class_counts(split.train, "session") > 0).sum(axis=1))),
            bandwidth=None if store.holds_ready_made_de else Bandwidth.of(store.trials, store.preprocessing),
            origin=origin or {},
        )

    @property
    def takes_ready_made_de(self) -> bool:
        return self.swing_microvolts is None

    @property
    def adapts(self) -> bool:
        """Whether it was trained on sessions that were scaled by their own statistics."""
        return self.method.adapts_with(self.alignment)

    @property
    def task(self) -> Task:
        return Task.of(self.network_electrodes, self.preprocessing, self.classes)
