"""The region-aware CNN-Transformer the obvious way: standard layers, one region after another."""

import torch
from torch import nn
from torch.nn import functional as F


class PlainCNN(nn.Module):
    def __init__(self, n_bands, network):
        super().__init__()
        width = network.width
        self.embedding = nn.Linear(n_bands, width, bias=False)
        self.depthwise = nn.ModuleList(
            nn.Conv1d(width, width, size, padding=size // 2, groups=width, bias=False) for size in network.kernels
        )
        self.pointwise = nn.Conv1d(len(network.kernels) * width, width, 1)
        self.norm = nn.LayerNorm(width, elementwise_affine=False)

    def forward(self, x):
        embedded = self.embedding(x).transpose(1, 2)
        scales = torch.cat([convolution(embedded) for convolution in self.depthwise], dim=1)
        return F.relu(self.norm(self.pointwise(scales).transpose(1, 2)))


class PlainTransformer(nn.Module):
    def __init__(self, n_electrodes, n_bands, network):
        super().__init__()
        width = network.width
        self.embedding = nn.Linear(n_bands, width)
        self.positions = nn.Parameter(torch.randn(n_electrodes, width))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, network.heads, 2 * width, dropout=0, batch_first=True, norm_first=True)
            for _ in range(network.layers)
        )
        for layer in self.layers:  # the network's layer norms have no gain or shift to learn
            layer.norm1.requires_grad_(False)
            layer.norm2.requires_grad_(False)
        self.norm = nn.LayerNorm(width, elementwise_affine=False)

    def forward(self, x, forbidden):
        tokens = self.embedding(x) + self.positions[: x.shape[1]]
        for layer in self.layers:
            tokens = layer(tokens, src_mask=forbidden)
        return self.norm(tokens)


class PlainRegionModule(nn.Module):
    """(batch, electrodes, bands) -> (batch, width)"""

    def __init__(self, n_electrodes, n_bands, network):
        super().__init__()
        self.branches = network.branches
        if self.branches != "transformer":
            self.cnn = PlainCNN(n_bands, network)
        if self.branches != "cnn":
            self.transformer = PlainTransformer(n_electrodes, n_bands, network)
        if self.branches == "cross_attention":
            self.cross_attention = nn.MultiheadAttention(network.width, network.heads, batch_first=True)
        if self.branches == "concatenation":
            self.projection = nn.Linear(2 * network.width, network.width)
        self.norm = nn.LayerNorm(network.width, elementwise_affine=False)

    def forward(self, x, forbidden):
        tokens = self.cnn(x) if self.branches == "cnn" else self.transformer(x, forbidden)
        if self.branches == "cross_attention":
            local = self.cnn(x)
            tokens = tokens + self.cross_attention(tokens, local, local, need_weights=False)[0]
        if self.branches == "concatenation":
            tokens = self.projection(torch.cat([tokens, self.cnn(x)], dim=2))
        return self.norm(tokens.mean(dim=1))


class PlainRegionTransformer(nn.Module):
    """Takes standardised (batch, electrodes, bands).

    regions: each region's electrode indices
    forbidden: for each region, None or an (electrodes, electrodes) mask that is true where attention is barred
    """

    def __init__(self, regions, n_bands, n_classes, network, region_loss_weight, forbidden=None):
        super().__init__()
        self.regions, self.region_loss_weight = regions, region_loss_weight
        self.forbidden = forbidden or [None] * len(regions)
        width, sizes = network.width, [len(members) for members in regions]
        if network.shared_weights:
            modules = [PlainRegionModule(max(sizes), n_bands, network)] * len(regions)
        else:
            modules = [PlainRegionModule(size, n_bands, network) for size in sizes]
        self.region_modules = nn.ModuleList(modules)
        self.dropout = nn.Dropout(network.dropout)
        self.score = None
        if network.fusion == "attention" and len(regions) > 1:
            self.score = nn.Sequential(
                nn.Linear(len(regions) * width, width), nn.Tanh(), nn.Linear(width, len(regions))
            )
        self.head = nn.Linear(width, n_classes)
        self.region_heads = nn.ModuleList(nn.Linear(width, n_classes) for _ in regions)

    def forward(self, x):
        """The logits, each region's own logits, and the (batch, regions) weights."""
        vectors = [
            self.dropout(module(x[:, members], forbidden))
            for module, members, forbidden in zip(self.region_modules, self.regions, self.forbidden, strict=True)
        ]
        if self.score is None:
            weights = x.new_full((len(x), len(vectors)), 1 / len(vectors))
        else:
            weights = self.score(torch.cat(vectors, dim=1)).softmax(dim=1)
        fused = sum(weights[:, region, None] * vector for region, vector in enumerate(vectors))
        region_logits = [head(vector) for head, vector in zip(self.region_heads, vectors, strict=True)]
        return self.head(fused), region_logits, weights

    def loss(self, x, label):
        logits, region_logits, _ = self(x)
        region_losses = [F.cross_entropy(own, label) for own in region_logits]
        return F.cross_entropy(logits, label) + self.region_loss_weight * sum(region_losses) / len(region_losses)
