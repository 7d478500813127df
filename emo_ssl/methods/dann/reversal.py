"""The gradient reversal layer and its schedule."""

import math

import torch
from torch import Tensor, nn

from emo_ssl.methods.dann.settings import ReversalSettings


class GradientReversal(nn.Module):
    """The identity forwards; backwards, it multiplies the gradient by minus `factor`."""

    factor: Tensor  # a tensor, so that a compiled step is not compiled again whenever it changes

    def __init__(self, settings: ReversalSettings) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("factor", torch.zeros(()))

    def set_progress(self, progress: float) -> None:
        """`progress` runs from 0 to 1 over the training."""
        self.factor.fill_(self.settings.strength * (2 / (1 + math.exp(-self.settings.steepness * progress)) - 1))

    def forward(self, x: Tensor) -> Tensor:
        return x.detach() - self.factor * (x - x.detach())
