"""Layers that act on all regions at once: (regions, batch, ..., features) in and out.

A layer holds `copies` sets of weights: one for each region, or a single one that they share.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def uniform_weights(*shape: int, fan_in: int) -> nn.Parameter:
    """Drawn as torch.nn's linear and convolutional layers draw theirs."""
    return nn.Parameter(torch.empty(shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))


def normalize(x: Tensor) -> Tensor:
    """Layer norm with no gain or shift: the layers around it learn those, and all regions share one call."""
    return F.layer_norm(x, x.shape[-1:])


def region_linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """weight is (copies, n_in, n_out), and bias (copies, 1, n_out)."""
    copies, n_in, n_out = weight.shape
    return torch.baddbmm(bias, x.reshape(copies, -1, n_in), weight).view(*x.shape[:-1], n_out)


class RegionLinear(nn.Module):
    def __init__(self, copies: int, n_in: int, n_out: int) -> None:
        super().__init__()
        self.weight = uniform_weights(copies, n_in, n_out, fan_in=n_in)
        self.bias = uniform_weights(copies, 1, n_out, fan_in=n_in)

    def forward(self, x: Tensor) -> Tensor:
        return region_linear(x, self.weight, self.bias)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """(regions, batch, slots, width) -> (regions, batch, heads, slots, width / heads)"""
    return x.unflatten(-1, (heads, -1)).transpose(2, 3).contiguous()


def attention_weights(queries: Tensor, keys: Tensor, mask: Tensor, heads: int) -> Tensor:
    """(regions, batch, heads, queries, keys) under an additive (regions, queries, keys) mask."""
    queries, keys = split_heads(queries, heads), split_heads(keys, heads)
    scores = torch.add(mask[:, None, None], queries @ keys.mT, alpha=keys.shape[-1] ** -0.5)
    # A dozen keys cannot fill a CPU's vector registers; with that axis first, softmax is several times faster.
    return scores.movedim(-1, 0).softmax(dim=0).movedim(0, -1).contiguous()
