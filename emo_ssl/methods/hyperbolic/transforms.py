"""From windows to the classifier's features: learned DE, running normalisation, LDS."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.dsp.lds import lds_filter
from emo_ssl.methods.batched import map_windows
from emo_ssl.methods.hyperbolic.backbone import Backbone
from emo_ssl.methods.hyperbolic.encoder import EntropyEncoder
from emo_ssl.methods.hyperbolic.settings import LDSSettings
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import Transform

VARIANCE_OFFSET = 1e-5  # as a share of the training variance


class LearnedEntropy(Transform):
    """The DE of every pretrained filter's output."""

    def __init__(self, task: Task, previous: Any) -> None:
        super().__init__(task, previous)
        self.backbone: Backbone = previous.backbone  # all of it, so that a saved model can place windows on the ball
        self.n_features = self.encoder.n_features

    @property
    def encoder(self) -> EntropyEncoder:
        return self.backbone.encoder

    def forward(self, windows: Windows) -> Tensor:
        return map_windows(self.encoder.embed, windows, self)


class RunningNorm(Transform):
    """Standardises with statistics that start as the training set's and drift to the recording's own so far."""

    def __init__(self, task: Task, previous: Any, decay: float) -> None:
        super().__init__(task, previous)
        self.standardize = Standardize(task.shape)
        self.decay, self.n_features = decay, task.shape[0]

    def forward(self, windows: Windows) -> Tensor:
        standardized = map_windows(self.standardize, windows, self).numpy()
        return _map_runs(self._adapt, standardized, windows.code("recording"))

    def _adapt(self, stream: np.ndarray) -> np.ndarray:
        """(steps, features), on a scale where the training mean is 0 and the training variance 1."""
        stream = stream.astype(np.float64)
        step = np.arange(len(stream))[:, None]
        own_mean = stream.cumsum(axis=0) / (step + 1)
        own_variance = np.square(stream).cumsum(axis=0) / (step + 1) - np.square(own_mean)
        trust = self.decay**step  # in the training statistics
        mean, variance = (1 - trust) * own_mean, trust + (1 - trust) * own_variance
        return (stream - mean) / np.sqrt(variance + VARIANCE_OFFSET)


class LDS(Transform):
    """Smooths each trial on its own: a filter that ran on would carry one trial's label into the next."""

    def __init__(self, task: Task, previous: Any, settings: LDSSettings) -> None:
        super().__init__(task, previous)
        self.settings, self.n_features = settings, task.shape[0]

    def forward(self, windows: Windows) -> Tensor:
        assert windows.features is not None
        return _map_runs(self._smooth, windows.features, windows.trial)

    def _smooth(self, trial: np.ndarray) -> np.ndarray:
        settings = self.settings
        start_variance = None if settings.mode == "causal" else settings.start_variance
        return lds_filter(trial, settings.process_noise, settings.observation_noise, start_variance)


def _map_runs(function: Callable[[np.ndarray], np.ndarray], features: np.ndarray, code: np.ndarray) -> Tensor:
    """`function` on each run of (windows, features) over which the (windows,) code stays the same."""
    runs = np.split(features, np.flatnonzero(np.diff(code)) + 1)
    return torch.cat([torch.from_numpy(function(run)).float() for run in runs])
