"""Temporal filters, spatial filters for each, a separable convolution, and a linear classifier."""

from typing import Any

import torch
from torch import Tensor, nn

from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.methods.base import Fitting
from emo_ssl.methods.eegnet.settings import NetworkSettings
from emo_ssl.methods.layers import BatchNorm2d, Standardize
from emo_ssl.methods.modules import Classifier

POOLED_SFREQ = 32  # Hz, after the first pooling
SEPARABLE_KERNEL, SECOND_POOL = 16, 8  # steps at that rate
SPATIAL_MAX_NORM, HEAD_MAX_NORM = 1.0, 0.25


def _along_time(n_in: int, n_out: int, kernel: int) -> nn.Sequential:
    """A depthwise convolution that keeps the length."""
    padding = nn.ZeroPad2d(((kernel - 1) // 2, kernel // 2, 0, 0))
    return nn.Sequential(padding, nn.Conv2d(n_in, n_out, (1, kernel), groups=n_in, bias=False))


def _activate_and_pool(planes: int, pool: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(BatchNorm2d(planes), nn.ELU(), nn.AvgPool2d((1, pool)), nn.Dropout(dropout))


class EEGNetClassifier(Classifier):
    def __init__(self, task: Task, previous: Any, settings: Fitting, network: NetworkSettings) -> None:
        super().__init__(task, previous, settings)
        n_electrodes, n_samples = task.shape
        first_pool = max(1, round(task.sfreq / POOLED_SFREQ))
        n_steps = n_samples // (first_pool * SECOND_POOL)
        if not n_steps:
            raise UserError(
                f"eegnet pools over {first_pool * SECOND_POOL} samples, but a window holds {n_samples}. "
                "Lengthen preprocessing.window_s."
            )
        filters, planes = network.temporal_filters, network.temporal_filters * network.spatial_filters

        self.standardize = Standardize((n_electrodes, 1))
        self.temporal = nn.Sequential(
            _along_time(1, filters, max(1, round(network.kernel_s * task.sfreq))), BatchNorm2d(filters)
        )
        self.spatial = nn.Conv2d(filters, planes, (n_electrodes, 1), groups=filters, bias=False)
        self.summary = nn.Sequential(
            _activate_and_pool(planes, first_pool, network.dropout),
            _along_time(planes, planes, SEPARABLE_KERNEL),
            nn.Conv2d(planes, planes, 1, bias=False),
            _activate_and_pool(planes, SECOND_POOL, network.dropout),
        )
        self.head = nn.Linear(planes * n_steps, len(task.classes))

    def embed(self, x: Tensor) -> Tensor:
        filtered = self.temporal(self.standardize(x).unsqueeze(1))  # (batch, filters, electrodes, samples)
        return self.summary(self.spatial(filtered)).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.embed(x))

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        with torch.no_grad():
            self.spatial.weight.renorm_(2, 0, SPATIAL_MAX_NORM)
            self.head.weight.renorm_(2, 0, HEAD_MAX_NORM)
