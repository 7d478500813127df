"""One vector per region, from its two branches: the paper's DB-CTFEM."""

import torch
from torch import Tensor, nn

from emo_ssl.methods.region_transformer.branches import CNNBranch, TransformerBranch
from emo_ssl.methods.region_transformer.layers import RegionLinear, attention_weights, normalize, split_heads
from emo_ssl.methods.region_transformer.layout import RegionLayout
from emo_ssl.methods.region_transformer.settings import NetworkSettings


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

    def forward(self, tokens: Tensor, context: Tensor, layout: RegionLayout) -> tuple[Tensor, Tensor]:
        """(regions, batch, width), and the (regions, batch, slots) attention that the context receives."""
        keys, values = self.key_value(context).chunk(2, dim=-1)
        attention = attention_weights(self.query(tokens), keys, layout.padding_mask, self.heads)
        received = layout.shares[:, None, None, None] @ attention  # (regions, batch, heads, 1, slots)
        attended = (received @ split_heads(values, self.heads)).flatten(2)
        return layout.average(tokens) + self.output(attended), received.mean(dim=(2, 3))


class RegionEncoder(nn.Module):
    def __init__(self, layout: RegionLayout, n_bands: int, network: NetworkSettings) -> None:
        super().__init__()
        self.layout, self.branches = layout, network.branches
        copies = 1 if network.shared_weights else len(layout.names)
        width = network.width
        if self.branches != "transformer":
            self.cnn = CNNBranch(copies, n_bands, width, network.kernels)
        if self.branches != "cnn":
            self.transformer = TransformerBranch(copies, layout.n_slots, n_bands, width, network.layers, network.heads)
        if self.branches == "cross_attention":
            self.cross_attention = PooledCrossAttention(copies, width, network.heads)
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
        return normalize(vectors), received
