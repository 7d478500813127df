"""Faster forms of ordinary layers. The tests hold each network that uses one equal to its twin in tests/plain."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LONGEST_ALONG_WIDTH = 11  # taps; beyond, oneDNN's weight gradient is three times faster along the height
SIDE_BY_SIDE = 8  # windows that share the width in bf16, where every kernel is then faster along the height
CPU_CHUNK_VALUES = 2**19  # filter outputs at a time: few enough to be pooled while they are still in the cache


class TimeFirstConv(nn.Conv2d):
    """A convolution of (batch, planes, time, electrodes). Its kernel and stride are given as (electrodes, time).

    A CPU vectorises along the width, where the deep stages' two or four time steps would leave it half idle.
    """

    def __init__(self, n_in: int, n_out: int, kernel: tuple[int, int], stride: tuple[int, int]) -> None:
        super().__init__(n_in, n_out, kernel, stride, (kernel[0] // 2, kernel[1] // 2), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        joins = x.is_cpu and x.dtype == torch.bfloat16 and not torch.compiler.is_compiling()  # that has no fixed n
        if joins and self.kernel_size[1] == self.stride[1] == 1:
            n, planes, steps, rows = x.shape
            joined = x.permute(0, 2, 3, 1).reshape(n // math.gcd(n, SIDE_BY_SIDE), -1, rows, planes)
            y = transposed(super().forward(transposed(joined.permute(0, 3, 1, 2))))
            return y.permute(0, 2, 3, 1).view(n, steps, -1, self.out_channels).permute(0, 3, 1, 2)
        if x.is_cpu and self.kernel_size[0] > LONGEST_ALONG_WIDTH:
            return transposed(super().forward(transposed(x)))
        return F.conv2d(x, transposed(self.weight), None, self.stride[::-1], self.padding[::-1])


def transposed(x: Tensor) -> Tensor:
    """Height for width, with channels last. `reshape` resets the strides of axes of size 1, which decide the format."""
    n, planes, height, width = x.shape
    return x.permute(0, 3, 2, 1).reshape(-1).view(n, width, height, planes).permute(0, 3, 1, 2)


def filter_elu_pool(signals: Tensor, filters: nn.Conv1d, pool: int) -> Tensor:
    """`avg_pool1d(elu(filters(zero-padded signals)), pool)`, from (n, samples) to (n, samples // pool, filters).

    A convolution of one plane is slow, above all backwards. So the signal is folded into blocks of `pool` samples,
    which serve as planes, and a banded kernel gives a whole block of outputs at once.
    """
    weight, (taps,), n_samples = filters.weight[:, 0], filters.kernel_size, signals.shape[1]
    assert filters.bias is not None
    span = pool * math.ceil((pool + taps - 1) / pool)
    delayed = F.pad(weight, (pool - 1, span - taps)).unfold(1, span, 1).flip(1)  # (filters, pool delays, span)
    kernel = delayed.transpose(0, 1).reshape(pool * len(weight), 1, -1, pool).permute(0, 3, 1, 2)
    bias, n_pools, before = filters.bias.repeat(pool), n_samples // pool, (taps - 1) // 2
    padded = F.pad(signals, (before, (n_pools - 1) * pool + span - before - n_samples))
    means = []
    for chunk in padded.split(max(1, CPU_CHUNK_VALUES // (n_pools * len(kernel)))) if padded.is_cpu else [padded]:
        blocks = chunk.view(len(chunk), 1, -1, pool).permute(0, 3, 1, 2)  # channels-last as it lies in memory
        x = F.conv2d(blocks, kernel, bias).permute(0, 2, 3, 1).reshape(len(chunk), n_pools, pool, -1)
        means.append(_CpuMeanELU.apply(x.float()) if x.is_cpu else F.elu(x).mean(dim=-2))
    return torch.cat(means)


class _CpuMeanELU(torch.autograd.Function):
    """ELU(x) = max(x, 0) + slope - 1, where slope = exp(min(x, 0)) is also its derivative.

    On a CPU exp2 is several times faster than ELU's expm1. It takes float32: in bf16 the subtraction would cost
    too many digits.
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


def uniform_weights(*shape: int, fan_in: int) -> nn.Parameter:
    """Drawn as torch.nn's linear and convolutional layers draw theirs."""
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))


class RegionLinear(nn.Module):
    """`copies` linear layers on (regions, batch, ..., n_in) in one product: one for each region, or one for all."""

    def __init__(self, copies: int, n_in: int, n_out: int) -> None:
        super().__init__()
        self.weight = uniform_weights(copies, n_in, n_out, fan_in=n_in)
        self.bias = uniform_weights(copies, 1, n_out, fan_in=n_in)

    def forward(self, x: Tensor) -> Tensor:
        return _region_linear(x, self.weight, self.bias)


def _region_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    copies, n_in, n_out = weight.shape
    return torch.baddbmm(bias, x.reshape(copies, -1, n_in), weight).view(*x.shape[:-1], n_out)


def separable_convolution(x: Tensor, embedding: Tensor, depthwise: Sequence[Tensor], pointwise: RegionLinear) -> Tensor:
    """`pointwise(cat(convolve(x @ embedding, kernel) for kernel in depthwise))` on (regions, batch, slots, bands).

    All three steps are linear, so they are multiplied into one filter on the few bands.
    """
    taps = max(kernel.shape[1] for kernel in depthwise)
    kernels = [_pad_slots(kernel, (taps - kernel.shape[1]) // 2) for kernel in depthwise]
    scales = [embedding[:, :, None] * kernel[:, None] for kernel in kernels]  # (copies, bands, taps, width)
    combined = torch.cat(scales, dim=-1).flatten(1, 2) @ pointwise.weight  # (copies, bands * taps, width)
    patches = _pad_slots(x, taps // 2).unfold(2, taps, 1).flatten(3)  # (regions, batch, slots, bands * taps)
    return _region_linear(patches, combined, pointwise.bias)


def _pad_slots(x: Tensor, each_side: int) -> Tensor:
    return F.pad(x, (0, 0, each_side, each_side))


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(regions, batch, slots, width) -> (regions, batch, heads, slots, width / heads)"""
    return x.unflatten(-1, (heads, -1)).transpose(2, 3).contiguous()


def attention_weights(queries: Tensor, keys: Tensor, mask: Tensor, heads: int) -> Tensor:
    """(regions, batch, heads, queries, keys) under an additive (regions, queries, keys) mask."""
    queries, keys = split_heads(queries, heads), split_heads(keys, heads)
    scores = torch.add(mask[:, None, None], queries @ keys.mT, alpha=keys.shape[-1] ** -0.5)
    # A dozen keys cannot fill a CPU's vector registers; with that axis first, softmax is several times faster.
    return scores.movedim(-1, 0).softmax(dim=0).movedim(0, -1).contiguous()
