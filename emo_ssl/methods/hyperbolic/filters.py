"""The learned filter bank: every temporal filter applied to every spatial filter's output."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.data.task import Task
from emo_ssl.methods.hyperbolic.settings import FilterSettings

CPU_CHUNK_VALUES = 2**19  # filter outputs at a time: few enough to be pooled while they are still in the cache


class FilterBank(nn.Module):
    def __init__(self, task: Task, settings: FilterSettings) -> None:
        super().__init__()
        self.taps = max(1, round(settings.length_s * task.sfreq))
        self.spatial = nn.Linear(len(task.electrodes), settings.spatial)
        self.temporal = nn.Conv1d(1, settings.temporal, self.taps)

    def forward(self, x: Tensor) -> Tensor:
        """(batch, electrodes, samples) -> (batch, spatial, temporal, samples - taps + 1), with no padding."""
        return self.temporal(self._sources(x).unsqueeze(1)).unflatten(0, (len(x), -1))

    def pooled(self, x: Tensor, pool: int) -> Tensor:
        """The zero-padded filters, then ELU, then the mean of every `pool` samples.

        (batch, electrodes, samples) -> (batch, temporal, spatial, samples // pool)

        A convolution of one plane is slow, above all backwards. So the signal is folded into blocks of `pool`
        samples, which serve as planes, and a banded kernel gives a whole block of outputs at once.
        """
        kernel, bias = self._banded(pool)
        n_pools, before = x.shape[-1] // pool, (self.taps - 1) // 2
        after = (n_pools + kernel.shape[-1] - 1) * pool - before - x.shape[-1]
        sources = F.pad(self._sources(x), (before, after))
        chunks = sources.split(max(1, CPU_CHUNK_VALUES // (n_pools * len(kernel)))) if x.is_cpu else [sources]
        means = []
        for chunk in chunks:
            blocks = chunk.view(len(chunk), 1, -1, pool).permute(0, 3, 1, 2)  # channels-last as it lies in memory
            filtered = F.conv2d(blocks, kernel, bias).permute(0, 2, 3, 1)  # (sources, 1, pools, pool * temporal)
            means.append(_mean_elu(filtered.reshape(len(chunk), n_pools, pool, -1)))
        return torch.cat(means).unflatten(0, (len(x), -1)).permute(0, 3, 1, 2)

    def _sources(self, x: Tensor) -> Tensor:
        """(batch, electrodes, samples) -> (batch * spatial, samples), with no transposed copy of the input."""
        return torch.baddbmm(self.spatial.bias[:, None], self.spatial.weight.expand(len(x), -1, -1), x).flatten(0, 1)

    def _banded(self, pool: int) -> tuple[Tensor, Tensor]:
        """Each temporal filter at each of `pool` delays: a (pool * temporal, pool, 1, blocks) kernel and its bias."""
        weight, bias = self.temporal.weight[:, 0], self.temporal.bias
        assert bias is not None
        span = pool * math.ceil((pool + self.taps - 1) / pool)
        delayed = F.pad(weight, (pool - 1, span - self.taps)).unfold(1, span, 1).flip(1)  # (temporal, pool, span)
        return delayed.transpose(0, 1).reshape(pool * len(weight), 1, -1, pool).permute(0, 3, 1, 2), bias.repeat(pool)


def _mean_elu(x: Tensor) -> Tensor:
    """(..., pool, temporal) -> (..., temporal)"""
    return _CpuMeanELU.apply(x) if x.is_cpu and x.dtype == torch.float32 else F.elu(x).mean(dim=-2)


class _CpuMeanELU(torch.autograd.Function):
    """ELU(x) = max(x, 0) + slope - 1, where slope = exp(min(x, 0)) is also its derivative.

    On a CPU exp2 is several times faster than ELU's expm1. In bf16 the subtraction would cost too many digits.
    """

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        slope = x.clamp(max=0).mul_(math.log2(math.e)).exp2_()
        context.save_for_backward(slope)
        return x.relu().add_(slope).mean(dim=-2) - 1

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (slope,) = context.saved_tensors
        return slope * (gradient / slope.shape[-2]).unsqueeze(-2)
