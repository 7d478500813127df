"""The two views of a region. Each maps (regions, batch, slots, bands) to (regions, batch, slots, width)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.methods.region_transformer.layers import (
    RegionLinear,
    attention_weights,
    normalize,
    region_linear,
    split_heads,
    uniform_weights,
)

FEEDFORWARD_EXPANSION = 2


class CNNBranch(nn.Module):
    """An embedding, a depthwise convolution per kernel size, and one pointwise convolution over them all."""

    def __init__(self, copies: int, n_bands: int, width: int, kernels: Sequence[int]) -> None:
        super().__init__()
        self.taps = max(kernels)
        self.embedding = uniform_weights(copies, n_bands, width, fan_in=n_bands)
        self.depthwise = nn.ParameterList(uniform_weights(copies, size, width, fan_in=size) for size in kernels)
        self.pointwise = RegionLinear(copies, len(kernels) * width, width)

    def forward(self, x: Tensor) -> Tensor:
        # All three layers are linear, so they are multiplied into one filter on the few bands.
        kernels = [_pad_slots(kernel, (self.taps - kernel.shape[1]) // 2) for kernel in self.depthwise]
        scales = [self.embedding[:, :, None] * kernel[:, None] for kernel in kernels]  # (copies, bands, taps, width)
        combined = torch.cat(scales, dim=-1).flatten(1, 2) @ self.pointwise.weight  # (copies, bands * taps, width)

        patches = _pad_slots(x, self.taps // 2).unfold(2, self.taps, 1).flatten(3)  # (..., slots, bands * taps)
        return normalize(region_linear(patches, combined, self.pointwise.bias)).relu()


def _pad_slots(x: Tensor, each_side: int) -> Tensor:
    return F.pad(x, (0, 0, each_side, each_side))


class TransformerLayer(nn.Module):
    """A pre-norm encoder layer, which also returns its (regions, batch, heads, queries, keys) attention."""

    def __init__(self, copies: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = RegionLinear(copies, width, 3 * width)
        self.output = RegionLinear(copies, width, width)
        self.expand = RegionLinear(copies, width, FEEDFORWARD_EXPANSION * width)
        self.contract = RegionLinear(copies, FEEDFORWARD_EXPANSION * width, width)

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        queries, keys, values = self.query_key_value(normalize(tokens)).chunk(3, dim=-1)
        attention = attention_weights(queries, keys, mask, self.heads)
        tokens = tokens + self.output((attention @ split_heads(values, self.heads)).transpose(2, 3).flatten(3))
        return tokens + self.contract(self.expand(normalize(tokens)).relu()), attention


class TransformerBranch(nn.Module):
    """Electrodes are the tokens. Also returns the last layer's attention."""

    def __init__(self, copies: int, n_slots: int, n_bands: int, width: int, layers: int, heads: int) -> None:
        super().__init__()
        self.embedding = RegionLinear(copies, n_bands, width)
        self.positions = nn.Parameter(torch.randn(copies, n_slots, width))
        self.layers = nn.ModuleList(TransformerLayer(copies, width, heads) for _ in range(layers))

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        tokens = self.embedding(x) + self.positions[:, None]
        for layer in self.layers:
            tokens, attention = layer(tokens, mask)
        return normalize(tokens), attention
