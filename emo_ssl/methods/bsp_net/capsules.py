"""The capsule head, with the dynamic routing and margin loss of Sabour et al. (2017)."""

from math import ceil

import torch
from torch import Tensor, nn

from emo_ssl.methods.bsp_net.settings import CapsuleSettings
from emo_ssl.methods.layers import BatchNorm2d


def squash(s: Tensor) -> Tensor:
    """Keep the direction along the last axis, and map the length l to l² / (1 + l²)."""
    length = torch.linalg.vector_norm(s, dim=-1, keepdim=True)
    return s * (length / (1 + length.square()))


def route(votes: Tensor, rounds: int) -> Tensor:
    """Routing by agreement: (batch, classes, primary capsules, size) -> (batch, classes, size)"""
    agreement = votes.new_zeros(*votes.shape[:3], 1)
    for remaining in reversed(range(rounds)):
        capsules = squash(agreement.softmax(dim=1).mT @ votes)  # (batch, classes, 1, size)
        if remaining:
            agreement = agreement + votes @ capsules.mT
    return capsules.squeeze(2)


def margin_loss(lengths: Tensor, label: Tensor, margins: tuple[float, float], absent_weight: float) -> Tensor:
    """For (batch, classes): the true class's capsule should pass the upper margin, the others stay below the lower."""
    present = label[:, None] == torch.arange(lengths.shape[1], device=label.device)
    too_long, too_short = (lengths - margins[0]).relu(), (margins[1] - lengths).relu()
    return torch.where(present, too_short.square(), absent_weight * too_long.square()).sum(dim=1).mean()


class CapsuleHead(nn.Module):
    """(batch, rows, steps, planes) features -> (batch, classes, class_size) capsules, each shorter than 1"""

    def __init__(self, feature_shape: tuple[int, int, int], n_classes: int, settings: CapsuleSettings) -> None:
        super().__init__()
        self.settings = settings
        n_rows, n_steps, planes = feature_shape
        self.convolutions = nn.Sequential(
            nn.Conv2d(planes, settings.planes, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(settings.planes, settings.planes, 3, stride=2, padding=1),
            # The features share a large mean, under which the class signal takes over 100 steps to surface.
            BatchNorm2d(settings.planes, affine=False) if settings.batch_norm else nn.Identity(),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        n_primary = ceil(n_rows / 4) * ceil(n_steps / 4) * settings.planes // settings.primary_size
        # At this scale the summed votes start as long as one primary capsule, on any cap and for any classes.
        scale = n_classes / (n_primary * settings.class_size) ** 0.5
        self.weight = nn.Parameter(
            scale * torch.randn(n_primary, n_classes, settings.class_size, settings.primary_size)
        )

    def primary_capsules(self, features: Tensor) -> Tensor:
        """(batch, primary capsules, primary_size): neighbouring planes at one position form a capsule."""
        planes_last = self.convolutions(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return squash(planes_last.reshape(len(features), -1, self.settings.primary_size).float())

    def forward(self, features: Tensor) -> Tensor:
        primary = self.primary_capsules(features)
        with torch.autocast(features.device.type, enabled=False):  # bf16 is too coarse for lengths near the margins
            votes = torch.einsum("bpi,pcoi->bcpo", primary, self.weight).contiguous()
            return route(votes, self.settings.routing_rounds)
