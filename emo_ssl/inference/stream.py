"""Scoring EEG as it arrives: chunks of samples in, predictions out."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from emo_ssl.data.calibration import FEWEST_WINDOWS
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.inference.buffer import FILLING, Buffer, as_windows
from emo_ssl.inference.calibration import calibrated, require_calibratable
from emo_ssl.inference.card import Calibration
from emo_ssl.inference.inputs import reading_of, require_cap, resting_trials
from emo_ssl.inference.model import Model
from emo_ssl.inference.scoring import require_rate
from emo_ssl.methods.base import Transformation
from emo_ssl.methods.batched import map_windows
from emo_ssl.readers.base import Reading
from emo_ssl.readers.channels import sort_channels
from emo_ssl.readers.units import microvolts_in

UPDATES_PER_S = 4
MOST_UPDATES_PER_S, LONGEST_CALIBRATION_S = 100, 3600
_RESTART_S = 1  # stamps that go back by less only jitter
_TOLERANCE_S = 0.05  # by which updates may miss a window's stride


@dataclass(frozen=True)
class Update:
    time_s: float  # at which its window ends, from the stream's first sample
    stamp: float  # that of the window's last sample, on the sender's clock
    probabilities: Mapping[str, float] = field(default_factory=dict)  # by class; empty if there is a problem
    problem: str = ""  # why there is no prediction
    electrodes: Mapping[str, str] = field(default_factory=dict)  # those that are noisy or interpolated, with the cause
    skipped: int = 0  # updates left out just before this one, to catch up

    @property
    def predicted(self) -> str | None:
        return max(self.probabilities, key=self.probabilities.__getitem__, default=None)


class Stream:
    """A model on one person's EEG. No update depends on a later sample, or on how the samples were cut into chunks."""

    def __init__(
        self,
        model: Model,
        electrodes: Any,
        sfreq: float,
        *,
        unit: str | Sequence[str] | None = None,
        montage: str | Path | None = None,
        channels: Sequence[str] | None = None,
        baseline: Any = None,
        updates_per_s: float = UPDATES_PER_S,
        calibrate_s: float = 0,
    ) -> None:
        """electrodes: the name of each row of a chunk, or an mne Info. Rows that are no electrodes are ignored.

        unit: of the samples, or of each row; by default microvolts
        montage, channels, baseline: as in a model's call
        calibrate_s: calibrate on so many good seconds first, after which `self.model` is the personal model
        """
        require_streamable(model, updates_per_s, calibrate_s)
        self.model, self.updates_per_s, card = model, updates_per_s, model.card
        self._reading = reading_of(montage, channels, None, None)
        self._rest = _resting_fields(model, baseline, self._reading)
        self._cues = [card.align_on] if card.align_on else list(card.classes)
        n_windows = card.preprocessing.n_windows(round(calibrate_s * card.preprocessing.rate))
        # The same number of windows for each cue, since the statistics assume equal shares.
        self._n_to_calibrate = len(self._cues) * ceil(n_windows / len(self._cues))
        self._kept: deque[tuple[float, np.ndarray]] = deque()  # by time: calibration's rows, then features to smooth
        self._first_stamp: float | None = None
        self.last = Update(0, 0)

        stages = [stage for stage in card.stages() if isinstance(stage, Transformation)]
        pairs = enumerate(zip(stages, model.network.transforms, strict=True))
        self._smoother = next((n for n, (stage, module) in pairs if stage.uses_whole_trial or module.smooths), None)
        self.connect(electrodes, sfreq, unit)

    def connect(self, electrodes: Any, sfreq: float, unit: str | Sequence[str] | None = None) -> None:
        """Start afresh on a stream that was restarted, perhaps with other channels. A calibration stays."""
        import mne

        card, self.sfreq = self.model.card, reading_of(None, None, None, sfreq).sfreq or 0.0
        try:
            require_rate(self.sfreq, card.preprocessing)
        except UserError as error:
            raise UserError(f"The stream: {error}") from error
        is_info = isinstance(electrodes, mne.Info)
        info = electrodes if is_info else mne.create_info(list(electrodes), sfreq, "eeg", verbose="error")
        found = sort_channels(Path("The stream"), info, self._reading, card.electrodes)[0]
        require_cap(card, found, "The stream")
        self._n_channels, self._rows = info["nchan"], list(found.values())
        units = [unit or "uV"] * self._n_channels if unit is None or isinstance(unit, str) else unit
        self._gains = np.array([[_microvolts(units[row])] for row in self._rows])
        self._buffer, self._n_samples, self._n_updates = Buffer(card, list(found), sfreq, self._rest), 0, 0
        self._rehearse(list(found))

    def push(self, chunk: Any, stamps: Any = None, *, latest_only: bool = False) -> list[Update]:
        """The updates that these samples complete.

        chunk: (channels, samples), with NaN for what was lost
        stamps: (samples,) in seconds, from which gaps are found. Without them, no sample is taken to be missing.
        latest_only: if several updates are due, make only the last, so that scoring never falls behind
        """
        chunk = np.asarray(chunk, np.float64)
        if chunk.ndim != 2 or len(chunk) != self._n_channels:
            raise UserError(f"The chunk is {chunk.shape}. It must be ({self._n_channels} channels, samples).")
        if stamps is None:
            stamps = (self._n_samples + np.arange(chunk.shape[1])) / self.sfreq
        if (stamps := np.asarray(stamps, np.float64)).shape != chunk.shape[1:] or not np.isfinite(stamps).all():
            raise UserError(f"The chunk has {chunk.shape[1]} samples, and needs a finite time stamp for each.")
        if self._first_stamp is None and len(stamps):
            self._first_stamp = stamps[0]

        ends = []  # within the chunk
        while (end := round((self._n_updates + 1) * self.sfreq / self.updates_per_s) - self._n_samples) <= len(stamps):
            ends.append(end)
            self._n_updates += 1
        self._n_samples += len(stamps)
        skipped = max(0, len(ends) - 1) if latest_only else 0
        microvolts, updates, start = chunk[self._rows] * self._gains, [], 0
        for end in ends[skipped:]:
            self._buffer.add(microvolts[:, start:end], stamps[start:end])
            self.last = replace(self._update(float(stamps[end - 1])), skipped=skipped)
            updates.append(self.last)
            start = end
        if start < len(stamps):
            self._buffer.add(microvolts[:, start:], stamps[start:])
        return updates

    def _update(self, stamp: float) -> Update:
        assert self._first_stamp is not None
        time_s = float(stamp - self._first_stamp + 1 / self.sfreq)
        if time_s < self.last.time_s - _RESTART_S:  # a restarted sender's clock may begin anew
            self._first_stamp -= self.last.time_s + 1 / self.updates_per_s - time_s
            time_s = self.last.time_s + 1 / self.updates_per_s
        time_s = max(time_s, self.last.time_s)
        latest = self._buffer.latest()
        update = Update(round(time_s, 6), stamp, problem=latest.problem, electrodes=latest.electrodes)
        if latest.window is None:
            # The first window counts, so the person must know the cue while it is recorded.
            return (
                replace(update, problem=self._cue()) if self._n_to_calibrate and latest.problem == FILLING else update
            )
        if self._n_to_calibrate:
            return replace(update, problem=self._calibrate(time_s, latest.window))
        probabilities = self._score(time_s, latest.window)
        if not np.isfinite(probabilities).all():
            return replace(update, problem="the model's output is not finite")
        return replace(update, probabilities=dict(zip(self.model.card.classes, probabilities.tolist(), strict=True)))

    def _score(self, time_s: float, window: Windows) -> np.ndarray:
        """(classes,). What smooths over a trial gets the last `trial_s` of windows, a stride apart."""
        network, card = self.model.network, self.model.card
        inputs = network.inputs(window, stop=self._smoother)
        if self._smoother is not None:
            self._kept.append((time_s, map_windows(torch.clone, inputs, network)[0].numpy()))
            while self._kept[0][0] < time_s - max(0, card.trial_s - card.preprocessing.window_s) - _TOLERANCE_S:
                self._kept.popleft()
            trial: list[tuple[float, np.ndarray]] = []
            for entry in reversed(self._kept):
                if not trial or self._are_a_stride_apart(entry[0], trial[-1][0]):
                    trial.append(entry)
            features = np.stack([values for _, values in reversed(trial)])
            inputs = network.inputs(replace(inputs[np.zeros(len(trial), int)], features=features), self._smoother)
        return network.probabilities(inputs[-1:])[0]

    def _are_a_stride_apart(self, earlier_s: float, later_s: float) -> bool:
        settings = self.model.card.preprocessing
        return later_s - earlier_s >= settings.stride_samples / settings.rate - _TOLERANCE_S

    def _calibrate(self, time_s: float, window: Windows) -> str:
        """Keep the window, and calibrate once there are enough. Returns what the person should be doing."""
        if not self._kept or self._are_a_stride_apart(self._kept[-1][0], time_s):
            self._kept.append((time_s, window.store.rows))
        card = self.model.card
        stride_s, n_kept = card.preprocessing.stride_samples / card.preprocessing.rate, len(self._kept)
        if n_kept < self._n_to_calibrate:
            return self._cue()
        trials = np.split(np.vstack([rows for _, rows in self._kept]), len(self._cues))
        network = calibrated(self.model.network, card.alignment, as_windows(card, trials), np.ones(len(trials), bool))
        done = Calibration(seconds=card.preprocessing.window_s + (n_kept - 1) * stride_s, labelled=False)
        self.model, self._n_to_calibrate = Model(card.model_copy(update={"calibration": done}), network), 0
        self._kept.clear()
        return "calibrating: done"

    def _cue(self) -> str:
        settings, per_cue = self.model.card.preprocessing, self._n_to_calibrate // len(self._cues)
        cue, n_kept = divmod(len(self._kept), per_cue)
        seconds = (per_cue - n_kept) * settings.stride_samples / settings.rate
        return f"calibrating: {self._cues[cue]} for {seconds:g} s more"

    def _rehearse(self, electrodes: list[str]) -> None:
        """The first pass through the filters and the network takes up to seconds, so it is spent on noise."""
        card = self.model.card
        buffer = Buffer(card.model_copy(update={"bandwidth": None}), electrodes, self.sfreq, self._rest)
        noise = np.random.default_rng(0).normal(0, card.swing_microvolts or 1, (len(electrodes), buffer.n_kept))
        buffer.add(noise, np.arange(buffer.n_kept) / self.sfreq)
        if window := buffer.latest().window:
            self.model.network.probabilities(self.model.network.inputs(window))


def require_streamable(model: Model, updates_per_s: float, calibrate_s: float) -> None:
    card, settings = model.card, model.card.preprocessing
    card.require_classes()
    if card.takes_ready_made_de:
        raise UserError("This model takes a dataset's ready-made DE features, which no stream gives. Train on signals.")
    if not 0.01 <= updates_per_s <= min(MOST_UPDATES_PER_S, settings.rate / 2):
        raise UserError(f"Choose from 0.01 to {min(MOST_UPDATES_PER_S, settings.rate / 2):g} updates a second.")
    if card.adapts and not card.calibration and not calibrate_s:
        raise UserError(
            "This model adapts to a person, so it has to be calibrated first: on the stream's first seconds, with "
            "--calibrate SECONDS (calibrate_s=), or on recordings, with python -m emo_ssl.calibrate."
        )
    if not calibrate_s:
        return
    if not card.adapts:
        raise UserError(
            "This model has no statistics of a person to fix. Leave out --calibrate (calibrate_s=), "
            "or train with alignment=embedding."
        )
    require_calibratable(card.method.stages())
    least_s = settings.window_s + (FEWEST_WINDOWS - 1) * settings.stride_samples / settings.rate
    if not least_s <= calibrate_s <= LONGEST_CALIBRATION_S:
        raise UserError(f"Calibrate this model on {least_s:g} to {LONGEST_CALIBRATION_S:,} s, not {calibrate_s:g}.")


def _resting_fields(model: Model, baseline: Any, reading: Reading) -> dict[str, Any]:
    if (kind := model.card.preprocessing.baseline) == "none":
        return {}
    rests = [] if baseline is None else resting_trials(baseline, model.card, reading)
    if len(rests) != 1:
        raise UserError(f"This model was trained with a baseline ({kind}). Give one resting recording with --baseline.")
    return rests[0].as_baseline()


def _microvolts(unit: str) -> float:
    if (gain := microvolts_in(unit)) is None:
        raise UserError(f"The stream's unit, '{unit}', is no voltage. Give the true one with --unit: V, mV, uV or nV.")
    return gain
