"""The region-aware CNN-Transformer: a dual-branch module (DB-CTFEM) for each region, and their fusion.

All regions pass at once, as (regions, batch, slots, features). A layer holds `copies` sets of weights: one for each
region, or a single one that they share.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.nn.fast import RegionLinear, attention_weights, separable_convolution, split_heads, uniform_weights
from emo_ssl.nn.regions import RegionSlots

FEEDFORWARD_EXPANSION = 2


def layer_norm(x: Tensor) -> Tensor:
    """Layer norm with no gain or shift: the layers around it learn those, and all regions share one call."""
    return F.layer_norm(x, x.shape[-1:])


class CNNBranch(nn.Module):
    """An embedding, a depthwise convolution per kernel size, and one pointwise convolution over them all."""

    def __init__(self, copies: int, n_bands: int, width: int, kernels: Sequence[int]) -> None:
        super().__init__()
        self.embedding = uniform_weights(copies, n_bands, width, fan_in=n_bands)
        self.depthwise = nn.ParameterList(uniform_weights(copies, size, width, fan_in=size) for size in kernels)
        self.pointwise = RegionLinear(copies, len(kernels) * width, width)

    def forward(self, x: Tensor) -> Tensor:
        return layer_norm(separable_convolution(x, self.embedding, list(self.depthwise), self.pointwise)).relu()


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
        queries, keys, values = self.query_key_value(layer_norm(tokens)).chunk(3, dim=-1)
        attention = attention_weights(queries, keys, mask, self.heads)
        tokens = tokens + self.output((attention @ split_heads(values, self.heads)).transpose(2, 3).flatten(3))
        return tokens + self.contract(self.expand(layer_norm(tokens)).relu()), attention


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
        return layer_norm(tokens), attention


class PooledCrossAttention(nn.Module):
    """Cross-attention with a residual, averaged over the queries.

    The average commutes with the linear steps after the softmax, so it is taken before them.
    """

    def __init__(self, copies: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = RegionLinear(copies, width, width)
        self.key_value = RegionLinear(copies, width, 2 * width)
        self.output = RegionLinear(copies, width, width)

    def forward(self, tokens: Tensor, context: Tensor, layout: RegionSlots) -> tuple[Tensor, Tensor]:
        """(regions, batch, width), and the (regions, batch, slots) attention that the context receives."""
        keys, values = self.key_value(context).chunk(2, dim=-1)
        attention = attention_weights(self.query(tokens), keys, layout.padding_mask, self.heads)
        received = layout.shares[:, None, None, None] @ attention  # (regions, batch, heads, 1, slots)
        attended = (received @ split_heads(values, self.heads)).flatten(2)
        return layout.average(tokens) + self.output(attended), received.mean(dim=(2, 3))


class DualBranch(nn.Module):
    def __init__(
        self,
        layout: RegionSlots,
        n_bands: int,
        *,
        branches: Literal["cross_attention", "concatenation", "cnn", "transformer"],
        shared_weights: bool,
        width: int,
        kernels: Sequence[int],
        layers: int,
        heads: int,
    ) -> None:
        super().__init__()
        self.layout, self.branches = layout, branches
        copies = 1 if shared_weights else len(layout.names)
        if self.branches != "transformer":
            self.cnn = CNNBranch(copies, n_bands, width, kernels)
        if self.branches != "cnn":
            self.transformer = TransformerBranch(copies, layout.n_slots, n_bands, width, layers, heads)
        if self.branches == "cross_attention":
            self.cross_attention = PooledCrossAttention(copies, width, heads)
        if self.branches == "concatenation":
            self.projection = RegionLinear(copies, 2 * width, width)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, electrodes, bands) -> (regions, batch, width), and the (regions, batch, slots) attention received."""
        layout = self.layout
        x = layout.to_slots(x)
        if self.branches == "cnn":
            vectors, received = layout.average(self.cnn(x)), layout.shares[:, None].expand(x.shape[:3])
        elif self.branches == "cross_attention":
            tokens, _ = self.transformer(x, layout.neighbour_mask)
            vectors, received = self.cross_attention(tokens, self.cnn(x), layout)
        else:
            tokens, attention = self.transformer(x, layout.neighbour_mask)
            vectors, received = layout.average(tokens), layout.average(attention.mean(dim=2))
            if self.branches == "concatenation":
                vectors = self.projection(torch.cat([vectors, layout.average(self.cnn(x))], dim=-1))
        # At equal length, a region's say in the fusion is its weight and nothing else.
        return layer_norm(vectors), received


class RegionFusion(nn.Module):
    """(regions, batch, width) -> their weighted sum (batch, width), and its weights (batch, regions)."""

    def __init__(self, n_regions: int, width: int, *, learned: bool) -> None:
        super().__init__()
        self.score = None
        if learned and n_regions > 1:
            self.score = nn.Sequential(nn.Linear(n_regions * width, width), nn.Tanh(), nn.Linear(width, n_regions))

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        vectors = vectors.transpose(0, 1)
        scores = vectors.new_zeros(vectors.shape[:2]) if self.score is None else self.score(vectors.flatten(1))
        weights = scores.softmax(dim=1)
        return (weights[..., None] * vectors).sum(dim=1), weights
