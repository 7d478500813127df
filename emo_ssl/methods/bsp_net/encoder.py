"""Light-ResNet, which takes a window as a one-plane image, followed by L-BRCA."""

import torch
from torch import Tensor, nn

from emo_ssl.data.task import Task
from emo_ssl.methods.bsp_net.attention import RegionAttention
from emo_ssl.methods.bsp_net.regions import Regions
from emo_ssl.methods.bsp_net.settings import EncoderSettings
from emo_ssl.methods.layers import BatchNorm2d, Shortcut, Standardize
from emo_ssl.methods.modules import Encoder

SAMPLES_PER_STEP = 8  # three blocks halve time


class PlaneNorm(nn.LayerNorm):
    """LayerNorm over the planes of (batch, planes, rows, time). With channels last, the permutations are free."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ResidualBlock(nn.Module):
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
        return self.norm(self.residual(x).add_(self.shortcut(x))).relu_()


class RegionEncoder(Encoder):
    """Features are (batch, rows, steps, planes), where rows are the electrodes in region order."""

    def __init__(self, task: Task, settings: EncoderSettings) -> None:
        super().__init__()
        (n_electrodes, n_samples), width = task.shape, settings.width
        self.standardize = Standardize((n_electrodes, 1))
        self.regions = Regions(task.electrodes, settings.shuffled_regions)
        self.planes = 8 * width
        self.feature_shape = (n_electrodes, -(-n_samples // SAMPLES_PER_STEP), self.planes)
        self.n_features = len(self.regions) * self.planes
        self.resnet = nn.Sequential(
            nn.Conv2d(1, width, 3, padding=1, bias=False),
            BatchNorm2d(width),
            nn.ReLU(inplace=True),
            ResidualBlock(width, width, stride=1),
            ResidualBlock(width, 2 * width, stride=2),
            ResidualBlock(2 * width, 4 * width, stride=2),
            ResidualBlock(4 * width, self.planes, stride=2, last=True),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.attention = RegionAttention(len(self.regions), self.planes) if settings.attention else None

    def prepare(self, x: Tensor) -> Tensor:
        """(batch, electrodes, samples) in microvolts -> (batch, rows, samples) z-scores, ready to augment."""
        return self.standardize(x)[:, self.regions.order]

    def forward(self, prepared: Tensor) -> Tensor:
        """(batch, rows, samples) -> features"""
        features = self._unweighted(prepared)
        if self.attention is None:
            return features
        return features * self.regions.spread(self.attention(self.region_means(features))).unsqueeze(2)

    def region_means(self, features: Tensor) -> Tensor:
        """(batch, regions, planes)"""
        return self.regions.pool(features.mean(dim=2), torch.mean)

    def region_summaries(self, features: Tensor) -> Tensor:
        """(batch, regions, 2 * planes): each plane's mean, then its maximum."""
        return torch.cat([self.region_means(features), self.regions.pool(features.amax(dim=2), torch.amax)], dim=2)

    def embed(self, x: Tensor) -> Tensor:
        return self.region_means(self(self.prepare(x))).flatten(1)

    def explain(self, x: Tensor) -> dict[str, Tensor]:
        """L-BRCA's weights, averaged over the planes: (batch, regions), and (batch, electrodes) in the cap's order."""
        if self.attention is None:
            return {}
        weights = self.attention(self.region_means(self._unweighted(self.prepare(x)))).mean(dim=2, keepdim=True)
        by_electrode = self.regions.spread(weights)[:, self.regions.order.argsort()]
        return {"region_weights": weights.squeeze(2), "electrode_weights": by_electrode.squeeze(2)}

    def _unweighted(self, prepared: Tensor) -> Tensor:
        return self.resnet(prepared.unsqueeze(1)).permute(0, 2, 3, 1)
