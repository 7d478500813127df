"""The two terms of the joint loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.data.windows import UNLABELLED


class InfoNCE(nn.Module):
    """Each window must pick out the other subject's window of the same clip, by distance, from all the others."""

    def __init__(self, geometry: nn.Module, temperature: float) -> None:
        super().__init__()
        self.geometry, self.temperature = geometry, temperature

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The loss for (2, clips, features), and how often a window's partner is its nearest."""
        with torch.autocast(features.device.type, enabled=False):  # the temperature magnifies every rounding error
            distances = self.geometry(features.flatten(0, 1).float())
        window = torch.arange(len(distances), device=features.device)
        partner = window.roll(features.shape[1])
        logits = (-distances / self.temperature).masked_fill(window[:, None] == window, -torch.inf)
        return F.cross_entropy(logits, partner), (logits.argmax(dim=1) == partner).float().mean()


def labelled_cross_entropy(logits: Tensor, label: Tensor) -> Tensor:
    """The mean over those of (n, classes) and (n,) that have a label; zero if none has."""
    total = F.cross_entropy(logits.float(), label, ignore_index=UNLABELLED, reduction="sum")
    return total / (label != UNLABELLED).sum().clamp(min=1)
