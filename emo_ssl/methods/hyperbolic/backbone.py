"""The whole CNN, as pretraining runs it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.methods.hyperbolic.encoder import EntropyEncoder
from emo_ssl.methods.hyperbolic.settings import FilterSettings, PretrainSettings

DEPTHWISE_TAPS = 6
STD_OFFSET = 1e-3


def stratified_norm(x: Tensor) -> Tensor:
    """Standardise each feature over one subject's clips and time steps. x is (subjects, clips, ..., time)."""
    x = x.float()
    centred = x - x.mean(dim=-1, keepdim=True).mean(dim=1, keepdim=True)
    # Unlike the root of a variance, a norm has a finite gradient where a feature is flat.
    norm = torch.linalg.vector_norm(torch.linalg.vector_norm(centred, dim=-1, keepdim=True), dim=1, keepdim=True)
    return centred / (norm / math.sqrt(x.shape[1] * x.shape[-1]) + STD_OFFSET)


class Backbone(nn.Module):
    """(subjects, clips, electrodes, samples) -> (subjects, clips, n_features)"""

    def __init__(self, task: Task, filters: FilterSettings, settings: PretrainSettings) -> None:
        super().__init__()
        self.norms = settings.stratified_norms
        self.pool = max(1, round(settings.pool_s * task.sfreq))
        n_steps = task.shape[1] // self.pool - DEPTHWISE_TAPS + 1
        if n_steps < 1:
            raise UserError(
                f"method.pretrain.window_s must be at least {DEPTHWISE_TAPS} times method.pretrain.pool_s. Lengthen it."
            )
        width = filters.temporal
        self.encoder = EntropyEncoder(task, filters)
        self.spatial = nn.Conv2d(width, 2 * width, (filters.spatial, 1), groups=width)
        self.temporal = nn.Conv2d(2 * width, 4 * width, (1, DEPTHWISE_TAPS), groups=2 * width)
        self.n_features = 4 * width * n_steps

    def forward(self, x: Tensor) -> Tensor:
        subjects_and_clips = x.shape[:2]

        def normalized(place: str, values: Tensor) -> Tensor:
            if place not in self.norms:
                return values
            return stratified_norm(values.unflatten(0, subjects_and_clips)).flatten(0, 1)

        x = x.flatten(0, 1)
        x = normalized("input", x) if "input" in self.norms else self.encoder.standardize(x)
        x = normalized("pooled", self.encoder.filters.pooled(x, self.pool))  # (windows, temporal, spatial, time)
        x = normalized("output", F.elu(self.temporal(F.elu(self.spatial(x)))))  # (windows, 4 * temporal, 1, time)
        return x.flatten(1).unflatten(0, subjects_and_clips)
