"""The capsule head, with the dynamic routing and margin loss of Sabour et al. (2017)."""

from collections.abc import Sequence
from math import ceil

import torch
from torch import Tensor, nn

from emo_ssl.nn.layers import BatchNorm2d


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

    def __init__(
        self,
        map_shape: Sequence[int],
        n_classes: int,
        planes: int = 128,
        primary_size: int = 8,
        class_size: int = 16,
        routing_rounds: int = 3,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        self.primary_size, self.routing_rounds = primary_size, routing_rounds
        n_rows, n_steps, n_in = map_shape
        self.convolutions = nn.Sequential(
            nn.Conv2d(n_in, planes, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(planes, planes, 3, stride=2, padding=1),
            BatchNorm2d(planes, affine=False) if batch_norm else nn.Identity(),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        n_primary = ceil(n_rows / 4) * ceil(n_steps / 4) * planes // primary_size
        # At this scale the summed votes start as long as one primary capsule, on any cap and for any classes.
        scale = n_classes / (n_primary * class_size) ** 0.5
        self.weight = nn.Parameter(scale * torch.randn(n_primary, n_classes, class_size, primary_size))

    @torch.no_grad()
    def initialise_on(self, features: Tensor) -> None:
        """Shift and scale each convolution, so that on this batch its planes have mean 0 and a pooled variance of 1.

        From torch's own start the class capsules are near length 0, and the loss wants about 0.6 before it wants
        anything else. Adam gets there by amplifying the mean that all windows share, which kills feature maps,
        saturates the squash and buries the class signal. After this they start at about that length.
        """
        x = features.permute(0, 3, 1, 2)
        for layer in self.convolutions[:3]:
            if isinstance(layer, nn.Conv2d):
                assert layer.bias is not None
                variance, mean = torch.var_mean(layer(x), dim=(0, 2, 3), correction=0)
                std = variance.mean().sqrt()
                std = torch.where(std > 1e-5, std, 1)  # as when the batch is one window that has shrunk to a point
                layer.weight.div_(std)
                layer.bias.sub_(mean).div_(std)
            x = layer(x)

    def primary_capsules(self, features: Tensor) -> Tensor:
        """(batch, primary capsules, primary_size): neighbouring planes at one position form a capsule."""
        planes_last = self.convolutions(features.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return squash(planes_last.reshape(len(features), -1, self.primary_size).float())

    def forward(self, features: Tensor) -> Tensor:
        primary = self.primary_capsules(features)
        with torch.autocast(features.device.type, enabled=False):  # bf16 is too coarse for lengths near the margins
            votes = torch.einsum("bpi,pcoi->bcpo", primary, self.weight).contiguous()
            return route(votes, self.routing_rounds)
