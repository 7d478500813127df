"""All of a saved model but its weights."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from emo_ssl.data.alignment import Alignment
from emo_ssl.data.design import class_counts
from emo_ssl.data.passband import Bandwidth
from emo_ssl.data.split import Split
from emo_ssl.data.store import Store
from emo_ssl.data.task import Task
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.methods.base import Method, Stage, Training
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
    other_sites: Literal["splines", "nearest"] = "splines"  # how the network gets those that are not recorded
    classes: tuple[str, ...]  # none for an encoder
    trial_s: float  # the median training trial: the stretch over which whole-trial steps were fitted
    longest_trial_s: float
    swing_microvolts: float | None  # the training signals' size; None if they were ready-made DE features
    trained_on: tuple[str, ...]  # the signature of each trial that the weights have seen
    people: tuple[str, ...] = ()  # the `person_digest`s of those trials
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
        people_before: Sequence[str] = (),
        origin: dict[str, Any] | None = None,
    ) -> Self:
        store = split.train.store
        trials = store.trials[split.train.trial_mask() | split.validation.trial_mask()]
        seen, fitted = [split.train, split.validation], [each for each in method.stages() if isinstance(each, Training)]
        seen += [split.pretraining_windows()] if any(stage.pretraining for stage in fitted) else []
        seen += [split.adaptation_windows()] if any(stage.adapts for stage in fitted) else []
        is_seen = np.any([windows.trial_mask() for windows in seen], axis=0)
        n_classes = (class_counts(split.train, "session") > 0).sum(axis=1) if task.classes else 1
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
            trained_on=tuple(sorted({*seen_before, *store.trials["signature"][is_seen]})),
            people=tuple(sorted({*people_before, *store.people(is_seen)})),
            session_classes=int(np.median(n_classes)),
            bandwidth=None if store.holds_ready_made_de else Bandwidth.of(store.trials, store.preprocessing),
            origin=origin or {},
        )

    @property
    def is_encoder(self) -> bool:
        return not self.classes

    def require_classes(self) -> None:
        if self.is_encoder:
            raise UserError(
                "This model is an encoder, so it has no classes. Ask for its embeddings, with --embeddings FILE.npy "
                "or embeddings=True, or train a classifier on it: python -m emo_ssl.run encoder=MODEL."
            )

    def stages(self) -> list[Stage]:
        return self.method.encoder_stages() if self.is_encoder else self.method.stages_with(self.alignment)

    def on_network_cap(self, store: Store) -> Store:
        return store.as_cap(self.network_electrodes, by_nearest=self.other_sites == "nearest")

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
