"""L-BRCA: each region weights its own feature planes, and sees nothing of the other regions."""

import torch
from torch import Tensor, nn

BOTTLENECK = 72 / 256  # gives the published parameter count


class RegionLinear(nn.Module):
    """A linear layer per region, all in one product: (batch, regions, n_in) -> (batch, regions, n_out)"""

    def __init__(self, n_regions: int, n_in: int, n_out: int) -> None:
        super().__init__()
        bound = n_in**-0.5  # as nn.Linear
        self.weight = nn.Parameter(torch.empty(n_regions, n_out, n_in).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(n_regions, n_out).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return torch.einsum("bri,roi->bro", x, self.weight) + self.bias


class RegionAttention(nn.Sequential):
    """(batch, regions, planes) means -> weights in (0, 1) of the same shape"""

    def __init__(self, n_regions: int, planes: int) -> None:
        hidden = round(planes * BOTTLENECK)
        super().__init__(
            nn.Conv1d(n_regions, n_regions, kernel_size=3, padding=1, groups=n_regions, bias=False),
            RegionLinear(n_regions, planes, hidden),
            nn.ReLU(),
            RegionLinear(n_regions, hidden, planes),
            nn.Sigmoid(),
        )
