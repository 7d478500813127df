"""BSP-Net's encoder, Light-ResNet followed by L-BRCA, and the decoder that pretrains it."""

from collections.abc import Sequence
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.nn.band_passes import odd_taps, start_as_band_passes
from emo_ssl.nn.layers import BatchNorm2d, Shortcut
from emo_ssl.nn.regions import RegionRows

BOTTLENECK = 72 / 256  # of L-BRCA; gives the published parameter count


class PlaneNorm(nn.LayerNorm):
    """LayerNorm over the planes of (batch, planes, rows, time). With channels last, the permutations are free."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class LightBlock(nn.Module):
    """(batch, n_in, rows, time) -> (batch, n_out, rows, time / stride)

    The `last` block normalises its sum within each window, in place of its two branches across the batch.
    """

    def __init__(self, n_in: int, n_out: int, stride: int, last: bool = False) -> None:
        super().__init__()
        branch_norm = nn.Identity if last else BatchNorm2d
        self.residual = nn.Sequential(
            nn.Conv2d(n_in, n_out, 3, (1, stride), padding=1, bias=False),
            BatchNorm2d(n_out),
            nn.ReLU(inplace=True),
            nn.Conv2d(n_out, n_out, 3, padding=1, bias=False),
            branch_norm(n_out),
        )
        reshapes = n_in != n_out or stride != 1
        self.shortcut = (
            nn.Sequential(Shortcut(n_in, n_out, (1, stride)), branch_norm(n_out)) if reshapes else nn.Identity()
        )
        self.norm = PlaneNorm(n_out) if last else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        total = self.residual(x).add_(self.shortcut(x))
        # PlaneNorm returns a view, whose gradient an in-place ReLU would copy to another layout and back.
        return self.norm(total).relu() if isinstance(self.norm, PlaneNorm) else total.relu_()


class LightResNet(nn.Sequential):
    """It takes a window as a one-plane image, and halves time thrice.

    With `stem_s`, it begins with band-passes of that length in place of a 3 x 3 kernel, which halve time twice more.
    """

    def __init__(self, width: int, stem_s: float | None, sfreq: float) -> None:
        stem: list[nn.Module]
        if stem_s:
            taps = odd_taps(stem_s, sfreq)
            filters = nn.Conv2d(1, width, (1, taps), (1, 2), (0, taps // 2), bias=False)
            start_as_band_passes(filters.weight, sfreq)
            stem = [filters, BatchNorm2d(width), nn.MaxPool2d((1, 3), (1, 2), (0, 1))]
        else:
            stem = [nn.Conv2d(1, width, 3, padding=1, bias=False), BatchNorm2d(width)]
        super().__init__(
            *stem,
            nn.ReLU(inplace=True),
            LightBlock(width, width, stride=1),
            LightBlock(width, 2 * width, stride=2),
            LightBlock(2 * width, 4 * width, stride=2),
            LightBlock(4 * width, 8 * width, stride=2, last=True),
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def feature_map(self, x: Tensor) -> Tensor:
        """(batch, rows, samples) -> (batch, rows, steps, 8 * width)"""
        return self(x.unsqueeze(1)).permute(0, 2, 3, 1)


class GroupedLinear(nn.Module):
    """A linear layer per region, all in one product: (batch, regions, n_in) -> (batch, regions, n_out)"""

    def __init__(self, n_regions: int, n_in: int, n_out: int) -> None:
        super().__init__()
        bound = n_in**-0.5  # as nn.Linear
        self.weight = nn.Parameter(torch.empty(n_regions, n_out, n_in).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(n_regions, n_out).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return torch.einsum("bri,roi->bro", x, self.weight) + self.bias


class RegionAttention(nn.Sequential):
    """L-BRCA: (batch, regions, planes) means -> weights in (0, 1). A region sees nothing of the others."""

    def __init__(self, n_regions: int, planes: int) -> None:
        hidden = round(planes * BOTTLENECK)
        super().__init__(
            nn.Conv1d(n_regions, n_regions, kernel_size=3, padding=1, groups=n_regions, bias=False),
            GroupedLinear(n_regions, planes, hidden),
            nn.ReLU(),
            GroupedLinear(n_regions, hidden, planes),
            nn.Sigmoid(),
        )


class RegionNetwork(nn.Module):
    """Any `trunk` with a `feature_map` of `planes` for each electrode, weighted and pooled region by region.

    Feature maps are (batch, rows, steps, planes), where rows are the electrodes in region order. `present`,
    ([batch,] electrodes or rows), is False for masked sites, which stay out of the pooling.
    """

    def __init__(self, regions: RegionRows, trunk: nn.Module, planes: int, attention: bool) -> None:
        super().__init__()
        self.regions, self.trunk = regions, trunk
        self.attention = RegionAttention(len(regions), planes) if attention else None

    def forward(self, x: Tensor, present: Tensor | None = None) -> Tensor:
        """(batch, electrodes, samples) -> (batch, regions * planes)"""
        present = None if present is None else present[..., self.regions.order]
        return self.region_means(self.weighted_map(x[:, self.regions.order], present), present).flatten(1)

    def weighted_map(self, rows: Tensor, present: Tensor | None = None) -> Tensor:
        """(batch, rows, samples) -> a feature map"""
        features = self.trunk.feature_map(rows)  # type: ignore[operator]
        if self.attention is None:
            return features
        return features * self.regions.spread(self.attention(self.region_means(features, present))).unsqueeze(2)

    def region_means(self, features: Tensor, present: Tensor | None = None) -> Tensor:
        """(batch, regions, planes)"""
        return self.regions.mean(features.mean(dim=2), present)

    def region_summaries(self, features: Tensor, present: Tensor | None = None) -> Tensor:
        """(batch, regions, 2 * planes): each plane's mean, then its maximum."""
        return torch.cat([self.region_means(features, present), self.regions.max(_peaks(features), present)], dim=2)

    def explain(self, x: Tensor, present: Tensor | None = None) -> dict[str, Tensor]:
        """L-BRCA's weights, averaged over the planes: (batch, regions), and (batch, electrodes) in the cap's order."""
        if self.attention is None:
            return {}
        features = self.trunk.feature_map(x[:, self.regions.order])  # type: ignore[operator]
        present = None if present is None else present[..., self.regions.order]
        weights = self.attention(self.region_means(features, present)).mean(dim=2, keepdim=True)
        by_electrode = self.regions.spread(weights)[:, self.regions.order.argsort()]
        return {"region_weights": weights.squeeze(2), "electrode_weights": by_electrode.squeeze(2)}


def _peaks(features: Tensor) -> Tensor:
    """(batch, rows, planes) maxima over the steps. In bf16, amax's gradient takes ten times as long as pooling's."""
    if features.dtype != torch.bfloat16:
        return features.amax(dim=2)
    return F.max_pool2d(features.permute(0, 3, 1, 2), (1, features.shape[2])).squeeze(3).mT


class RegionCNN(RegionNetwork):
    def __init__(
        self,
        electrodes: Sequence[str],
        width: int = 32,
        attention: bool = True,
        shuffled_regions: bool = False,
        stem_s: float | None = None,
        sfreq: float = 128,
    ) -> None:
        trunk = LightResNet(width, stem_s, sfreq)
        super().__init__(RegionRows(electrodes, shuffled_regions), trunk, 8 * width, attention)


class _ConvTranspose2d(nn.ConvTranspose2d):
    """In bf16, oneDNN takes half as long again over the backward pass if the bias is part of it."""

    def forward(self, x: Tensor) -> Tensor:  # type: ignore[override]
        if not (x.is_cpu and x.dtype == torch.bfloat16 and self.bias is not None):
            return super().forward(x)
        y = F.conv_transpose2d(x, self.weight, None, self.stride, self.padding)  # type: ignore[arg-type]
        return y.add_(self.bias.to(y.dtype)[:, None, None])


class Decoder(nn.Module):
    """A (batch, rows, steps, planes) feature map -> (batch, rows, samples)"""

    def __init__(self, map_shape: Sequence[int], n_samples: int) -> None:
        super().__init__()
        n_rows, n_steps, planes = map_shape
        self.n_samples, narrow = n_samples, ceil(planes / 8)
        stride = 2 * ceil(n_samples / n_steps / 4)  # 4 after Light-ResNet
        hidden = max(narrow, planes * 4 // stride)
        # 1-D along time, with the same kernels on every row.
        self.upsample = nn.Sequential(
            _ConvTranspose2d(planes, hidden, (1, 2 * stride), stride=(1, stride), padding=(0, stride // 2)),
            nn.ReLU(inplace=True),
            _ConvTranspose2d(hidden, narrow, (1, 4), stride=(1, 2), padding=(0, 1)),
            nn.ReLU(inplace=True),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # The 1x1 convolution. It mixes rows, because the encoder sees only nine rows to each side: too few
        # to reach an unmasked electrode from deep inside a large region.
        self.mix = nn.Linear(n_rows * narrow, n_rows)

    def forward(self, features: Tensor) -> Tensor:
        upsampled = self.upsample(features.permute(0, 3, 1, 2))  # (batch, narrow, rows, samples or more)
        return self.mix(upsampled.permute(0, 3, 2, 1).flatten(2)).mT[..., : self.n_samples]
