"""The hyperbolic pipeline's CNN, after CLISA's and MSHCL's: learned filters, and their differential entropy (DE)."""

import math

import torch
from torch import Tensor, nn

from emo_ssl.dsp.entropy import VARIANCE_FLOOR
from emo_ssl.errors import UserError
from emo_ssl.nn.fast import filter_elu_pool

DEPTHWISE_TAPS = 6
STD_OFFSET = 1e-3


class FilterBank(nn.Module):
    """Every temporal filter on every spatial one: (batch, electrodes, samples) -> (batch, spatial * temporal) DE."""

    def __init__(
        self, n_electrodes: int, sfreq: float, spatial: int = 16, temporal: int = 16, length_s: float = 0.3
    ) -> None:
        super().__init__()
        self.spatial = nn.Linear(n_electrodes, spatial)
        self.temporal = nn.Conv1d(1, temporal, max(1, round(length_s * sfreq)))

    def sources(self, x: Tensor) -> Tensor:
        """`self.spatial` along the electrodes: (batch * spatial, samples)"""
        return torch.baddbmm(self.spatial.bias[:, None], self.spatial.weight.expand(len(x), -1, -1), x).flatten(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] <= self.temporal.kernel_size[0]:
            raise UserError("preprocessing.window_s must be longer than the filters' length_s. Lengthen it.")
        filtered = self.temporal(self.sources(x).unsqueeze(1)).float()  # (batch * spatial, temporal, samples)
        variance = (filtered - filtered.mean(dim=-1, keepdim=True)).square().mean(dim=-1)
        return 0.5 * (2 * math.pi * math.e * variance.clamp(min=VARIANCE_FLOOR)).log().view(len(x), -1)

    def pooled(self, x: Tensor, pool: int) -> Tensor:
        """What pretraining takes in place of DE: ELU, then means over time. (batch, temporal, spatial, steps)"""
        return filter_elu_pool(self.sources(x), self.temporal, pool).unflatten(0, (len(x), -1)).permute(0, 3, 1, 2)


def depthwise_projector(bank: FilterBank) -> nn.Sequential:
    """From `bank.pooled` to (batch, 4 * temporal, 1, steps - 5)."""
    width = bank.temporal.out_channels
    return nn.Sequential(
        nn.Conv2d(width, 2 * width, (bank.spatial.out_features, 1), groups=width),
        nn.ELU(),
        nn.Conv2d(2 * width, 4 * width, (1, DEPTHWISE_TAPS), groups=2 * width),
        nn.ELU(),
    )


def stratified_norm(x: Tensor) -> Tensor:
    """Standardise each feature over one subject's clips and time steps. x is (subjects, clips, ..., time)."""
    x = x.float()
    centred = x - x.mean(dim=-1, keepdim=True).mean(dim=1, keepdim=True)
    # Unlike the root of a variance, a norm has a finite gradient where a feature is flat.
    norm = torch.linalg.vector_norm(torch.linalg.vector_norm(centred, dim=-1, keepdim=True), dim=1, keepdim=True)
    return centred / (norm / math.sqrt(x.shape[1] * x.shape[-1]) + STD_OFFSET)
