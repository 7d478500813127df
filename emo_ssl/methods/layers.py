"""The layers between a window in microvolts and a network."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from emo_ssl.nn.layers import BatchNorm2d
from emo_ssl.nn.region_cnn import RegionNetwork

__all__ = ["BatchNorm2d", "Encoder", "Standardize", "output_shape"]


class Standardize(nn.Module):
    """Z-scores a network's raw input with training statistics. A StageModule fits it when training starts.

    `shape` is the input's without the batch, with 1 on each axis to pool: (electrodes, 1) for signals.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(tuple(shape)))
        self.register_buffer("std", torch.ones(tuple(shape)))

    def fit(self, batches: Iterable[Tensor]) -> None:
        """NaN marks a masked site. It counts for nothing, and the 0 that stands for it in training stays 0."""
        pooled = [0, *(axis + 1 for axis, size in enumerate(self.mean.shape) if size == 1)]
        count, sums = 0, torch.zeros(3, *self.mean.shape, dtype=torch.float64)
        for batch in batches:
            x = batch.cpu().double()
            count += x.numel() // self.mean.numel()
            sums += torch.cat([values.nansum(pooled, keepdim=True) for values in (x, x.square(), x.isnan())])
        mean, mean_square = sums[:2] / (count - sums[2]).clamp(min=1)
        mean = torch.where(sums[2] > 0, 0, mean)
        std = (mean_square - mean**2).clamp(min=0).sqrt()
        self.mean.copy_(mean.float())
        self.std.copy_(torch.where(std > 1e-5, std, 1).float())  # a flat input stays flat

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class StandardizeCentred(Standardize):
    """Removes each window's mean first. Otherwise the offsets of unfiltered recordings would set the scale."""

    def fit(self, batches: Iterable[Tensor]) -> None:
        super().fit(map(_centred, batches))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(_centred(x))


def _centred(x: Tensor) -> Tensor:
    return x - x.mean(dim=-1, keepdim=True)


def present_in(x: Tensor) -> Tensor:
    """(batch, electrodes) False for the masked sites. Only they are all 0, since a flat electrode is interpolated."""
    return x.any(dim=-1)


class Encoder(nn.Module):
    """What pretraining hands to fine-tuning: (batch, electrodes, samples) -> (batch, n_features)"""

    def __init__(self, backbone: nn.Module, window_shape: Sequence[int], scaling: str) -> None:
        super().__init__()
        layer = {"centred": StandardizeCentred, "zscore": Standardize, "none": nn.Identity}[scaling]
        self.standardize, self.backbone = layer((window_shape[0], 1)), backbone
        (self.n_features,) = output_shape(self, window_shape)

    def features(self, standardized: Tensor, present: Tensor | None = None) -> Tensor:
        """For an objective that augments its windows after `standardize`. `present` is the batch's."""
        features = self.backbone(standardized, present) if self._pools_regions else self.backbone(standardized)
        if not isinstance(features, Tensor):
            raise TypeError(f"it returns a {type(features).__name__}, not a tensor")
        if features.ndim < 2 or features.shape[0] != standardized.shape[0]:
            raise ValueError(f"it returns {tuple(features.shape)} for a batch of {len(standardized)}, not (batch, ...)")
        return features.flatten(1)

    @property
    def _pools_regions(self) -> bool:
        return isinstance(self.backbone, RegionNetwork)

    def forward(self, x: Tensor) -> Tensor:
        return self.features(self.standardize(x), present_in(x) if self._pools_regions else None)

    def explain(self, x: Tensor) -> dict[str, Tensor]:
        if isinstance(self.backbone, RegionNetwork):
            return self.backbone.explain(self.standardize(x), present_in(x))
        explain = getattr(self.backbone, "explain", None)
        return explain(self.standardize(x)) if explain else {}


@torch.no_grad()
def output_shape(module: nn.Module, input_shape: Sequence[int], method: str = "forward") -> torch.Size:
    """What `module` makes of one input, without the batch. Its statistics and the random state stay as they are."""
    modes = {layer: layer.training for layer in module.modules()}
    device = next((tensor.device for tensor in (*module.parameters(), *module.buffers())), None)
    shape = getattr(module.eval(), method)(torch.zeros(1, *input_shape, device=device)).shape[1:]
    for layer, was_training in modes.items():
        layer.training = was_training
    return shape
