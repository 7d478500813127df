"""From windows to the classifier's features: learned DE, running normalisation, LDS."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from emo_ssl.data.loader import gather
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.dsp.entropy import lds_filter
from emo_ssl.methods.batched import map_windows
from emo_ssl.methods.hyperbolic.modules import HyperbolicPretraining, choose_geometry
from emo_ssl.methods.hyperbolic.settings import LDSSettings
from emo_ssl.methods.layers import Encoder, Standardize
from emo_ssl.methods.modules import SessionScaling, Transform
from emo_ssl.nn.geometry import Ball

VARIANCE_OFFSET = 1e-5  # as a share of the training variance


class LearnedEntropy(Transform):
    """The pretrained encoder's features: for the filter bank, the DE of every filter's output."""

    def __init__(self, task: Task, previous: HyperbolicPretraining) -> None:
        super().__init__(task, previous)
        self.cnn = previous.cnn  # all of it, so that a saved model can place windows on the ball
        self.n_features = self.encoder.n_features

    @property
    def encoder(self) -> Encoder:
        return self.cnn.encoder

    def forward(self, windows: Windows) -> Tensor:
        return map_windows(self.encoder, windows, self)

    def ball_points(self, windows: Windows) -> np.ndarray:
        """(windows, features) in the unit ball, from the pretraining-length stretch around each window.

        The stratified norms need company: as in pretraining, a window is standardised together with a batch of
        others from all over its recording. A window whose stretch of good data is too short lies at the origin.
        """
        settings, length = self.cnn.settings, self.cnn.n_samples
        ball, device = choose_geometry(settings), next(self.parameters()).device
        assert isinstance(ball, Ball)
        first_row, stop_row = windows.store.good_around(windows.first_row).T
        stretches = replace(
            windows,
            start=windows.start - (windows.first_row + length - stop_row).clip(min=0),
            length=length,
            features=None,
        )
        points = np.zeros((len(windows), self.cnn.n_features), np.float32)
        recording = np.where(stop_row - first_row >= length, windows.code("session"), -1)
        for members in (np.flatnonzero(recording == each) for each in np.unique(recording[recording >= 0])):
            n_batches = max(1, len(members) // settings.clips)
            for index in (members[first::n_batches] for first in range(n_batches)):
                with torch.no_grad():
                    features = self.cnn(gather(stretches, index[None]).to(device))[0]
                    points[index] = ball.place(features)[0].cpu().numpy()
        return points * settings.curvature**0.5


class RunningNorm(SessionScaling):
    """Standardises with statistics that start as the training set's and drift to the recording's own so far.

    With `each_last`, every trial is taken as the recording's last, so that the trials' order changes nothing.
    """

    def __init__(self, task: Task, previous: nn.Module | None, decay: float, each_last: bool) -> None:
        super().__init__(task, previous)
        self.standardize = Standardize(task.shape)
        self.decay, self.each_last, self.n_features = decay, each_last, task.shape[0]
        self.adapts, self.typical_variance = decay < 1, None

    def unscaled(self, windows: Windows) -> Tensor:
        return map_windows(self.standardize, windows, self)

    def forward(self, windows: Windows) -> Tensor:
        standardized = self.unscaled(windows).numpy()
        streams = _runs(windows.code("session"))
        return _joined(self._adapt(standardized[stream], windows.trial[stream]) for stream in streams)

    def _adapt(self, stream: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """(steps, features), on a scale where the training mean is 0 and the training variance 1. trial: (steps,)"""
        stream = stream.astype(np.float64)
        n_seen, total, squares = (self._so_far(each, trial) for each in (np.ones((len(stream), 1)), stream, stream**2))
        own_mean = total / n_seen
        own_variance = squares / n_seen - np.square(own_mean)
        trust = self.decay ** (n_seen - 1)  # in the training statistics
        mean, variance = (1 - trust) * own_mean, trust + (1 - trust) * own_variance
        return (stream - mean) / np.sqrt(variance + VARIANCE_OFFSET)

    def _so_far(self, values: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """The sum of (steps, n) values up to each step."""
        sums = values.cumsum(axis=0)
        for steps in _runs(trial) if self.each_last else ():
            sums[steps] += sums[-1] - sums[steps.stop - 1]  # the later trials
        return sums


class LDS(Transform):
    """Smooths each trial on its own: a filter that ran on would carry one trial's label into the next."""

    smooths = True

    def __init__(self, task: Task, previous: nn.Module | None, settings: LDSSettings) -> None:
        super().__init__(task, previous)
        self.settings, self.n_features = settings, task.shape[0]

    def forward(self, windows: Windows) -> Tensor:
        assert windows.features is not None
        return _joined(self._smooth(windows.features[trial]) for trial in _runs(windows.trial))

    def _smooth(self, trial: np.ndarray) -> np.ndarray:
        settings = self.settings
        start_variance = None if settings.mode == "causal" else settings.start_variance
        return lds_filter(trial, settings.process_noise, settings.observation_noise, start_variance)


def _runs(code: np.ndarray) -> list[slice]:
    """The stretches over which the (windows,) code stays the same."""
    return [slice(*edges) for edges in pairwise([0, *np.flatnonzero(np.diff(code)) + 1, len(code)])]


def _joined(parts: Iterable[np.ndarray]) -> Tensor:
    return torch.cat([torch.from_numpy(part).float() for part in parts])
