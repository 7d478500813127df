"""The five augmentations, and the two views that they make of each window. Windows are (batch, rows, samples)."""

from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.data.task import Task
from emo_ssl.methods.bsp_net.masks import choose, region_mask
from emo_ssl.methods.bsp_net.regions import Regions
from emo_ssl.methods.bsp_net.settings import AugmentSettings

PAIRS_WITH_A_REGION_MASK = 4 / 10  # of the pairs that five operators can form


class Views(NamedTuple):
    x: Tensor  # (2, batch, rows, samples)
    region_mask: Tensor  # (batch, rows, 1), drawn for every window
    n_masked: int  # x[0, :n_masked] are the windows under that mask


class Augmentation(nn.Module):
    """Two different operators per window, each with its own random strength."""

    membership: Tensor
    band_of_bin: Tensor

    def __init__(self, task: Task, regions: Regions, settings: AugmentSettings) -> None:
        super().__init__()
        self.settings = settings
        hz = torch.arange(task.shape[1] // 2 + 1) * task.sfreq / task.shape[1]
        # 0 lies below the first band, and len(band_edges) above the last.
        band_of_bin = torch.bucketize(hz, torch.tensor(settings.band_edges), right=True)
        self.register_buffer("band_of_bin", band_of_bin, persistent=False)
        self.register_buffer("membership", regions.membership.clone(), persistent=False)

    def forward(self, x: Tensor) -> Views:
        # Batches are shuffled, so masking a fixed share at the front is as random as a draw for each window,
        # and no shape in the step depends on chance.
        n_masked = len(x) if self.settings.always_mask_first else round(PAIRS_WITH_A_REGION_MASK * len(x))
        mask = region_mask(x, self.settings.mask_rate, self.membership)
        candidates = torch.stack([self.crop(x), self.scale_bands(x), self.drop_electrodes(x), self.add_noise(x)])
        operators = torch.rand(candidates.shape[:2], device=x.device).argsort(dim=0)[:2]  # (2, batch)
        views = candidates[operators, torch.arange(len(x), device=x.device)]
        views[0, :n_masked] = x.masked_fill(mask, 0)[:n_masked]
        return Views(views, mask, n_masked)

    def crop(self, x: Tensor) -> Tensor:
        """A stretch of each window, interpolated linearly back to full length."""
        n_samples = x.shape[2]
        shortest = ceil(self.settings.shortest_crop * n_samples)
        length = torch.randint(shortest, n_samples + 1, (len(x), 1, 1), device=x.device)
        start = (_uniform(x, 0, 1) * (n_samples - length + 1)).floor()
        position = start + (length - 1) * torch.linspace(0, 1, n_samples, device=x.device)
        before = position.long().clamp(max=n_samples - 2)
        left, right = (x.gather(2, index.expand_as(x)) for index in (before, before + 1))
        return left.lerp(right, position - before)

    def scale_bands(self, x: Tensor) -> Tensor:
        """One gain per window and band, shared by the electrodes. Frequencies outside the bands keep theirs."""
        gains = _uniform(x, *self.settings.band_gain, n=len(self.settings.band_edges) - 1)
        return torch.fft.irfft(torch.fft.rfft(x) * F.pad(gains, (1, 1), value=1)[..., self.band_of_bin], x.shape[2])

    def drop_electrodes(self, x: Tensor) -> Tensor:
        count = (_uniform(x, *self.settings.dropped_electrodes) * x.shape[1]).round()
        return x.masked_fill(choose(count[:, 0], x.shape[1]).unsqueeze(2), 0)

    def add_noise(self, x: Tensor) -> Tensor:
        """White noise at one signal-to-noise ratio per window, measured against each electrode's own power."""
        amplitude = x.square().mean(dim=2, keepdim=True).sqrt()
        return x + torch.randn_like(x) * amplitude * 10 ** (-_uniform(x, *self.settings.snr_db) / 20)


def _uniform(x: Tensor, low: float, high: float, n: int = 1) -> Tensor:
    """(batch, 1, n)"""
    return low + (high - low) * torch.rand(len(x), 1, n, device=x.device)
