"""Random changes to windows. True in a mask hides a value. Where it can, a mask hides some and leaves some."""

from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GAIN_SD = 0.2  # of an electrode's log amplitude
PAIRS_WITH_A_REGION_MASK = 4 / 10  # of the pairs that five operators can form
Range = tuple[float, float]


def blur_subjects(x: Tensor, label: Tensor, kind: str) -> Tensor:
    """Blend each window with another of its class, and vary what differs from one fitting of a cap to the next.

    x: (batch, ...) of the `kind` "signals", "de" or "learned"; label: (batch,)
    """

    def uniform() -> Tensor:
        return torch.rand(len(x), *(x.ndim - 1) * [1], device=x.device)

    partner = x[((label[:, None] == label) * torch.rand(len(x), len(x), device=x.device)).argmax(dim=1)]
    share = torch.sin(uniform() * torch.pi / 2).square()
    if kind == "learned":
        return x.lerp(partner, share)
    log_gain = GAIN_SD * torch.randn_like(x[..., :1])
    if kind == "de":  # a logarithm, to which a gain adds
        return x.lerp(partner, share) + log_gain
    x = (1 - share).sqrt() * x + share.sqrt() * partner  # independent signals add in power
    x = torch.where(uniform() < 0.5, x, -x)
    return torch.where(uniform() < 0.5, x, x.flip(-1)) * log_gain.exp()


def crossover(groups: Tensor) -> Tensor:
    """Swap the first c samples within each pair of windows, with one random 1 < c < samples per clip.

    (clips, 2, members, electrodes, samples), where member m of one group is paired with member m of the other.
    """
    n_samples = groups.shape[-1]
    cut = torch.randint(2, n_samples, (len(groups), 1, 1, 1, 1), device=groups.device)
    return torch.where(torch.arange(n_samples, device=groups.device) < cut, groups.flip(1), groups)


def pair_at_random(x: Tensor) -> Tensor:
    """(clips, 2 * members, ...) -> (clips, 2, members, ...), dealt anew for each clip."""
    order = torch.rand(x.shape[:2], device=x.device).argsort(dim=1)
    return x[torch.arange(len(x), device=x.device)[:, None], order].unflatten(1, (2, -1))


class LearnableShuffle(nn.Module):
    """Reorder a window's segments by a learnt priority, highest first, and blend that with the original."""

    def __init__(self, n_segments: int) -> None:
        super().__init__()
        # Rising priorities reverse the segments: the shuffle starts as far from the identity as it can.
        self.priority = nn.Parameter(torch.linspace(0, 0.1, n_segments))
        # A kernel-1 convolution over the two planes (original, shuffled).
        # Equal weights would average the segments: a comb filter that erases most of theta and alpha.
        self.fusion = nn.Parameter(torch.tensor([0.9, 0.1]))

    def permutation(self) -> Tensor:
        """(segments, segments): exact going forward, with the gradient of a relaxed sort (SoftSort)."""
        # Detached, or a misplaced segment and the one in its place pull each other into a lasting tie.
        ranked, order = self.priority.detach().sort(descending=True, stable=True)
        soft = (-(ranked[:, None] - self.priority).abs()).softmax(dim=1)
        hard = torch.eye(len(order), device=order.device)[order]
        return hard + (soft - soft.detach())

    def forward(self, x: Tensor) -> Tensor:
        """(..., samples). Samples that do not fill a segment stay at the end."""
        n_segments = len(self.priority)
        head, tail = x.tensor_split([x.shape[-1] // n_segments * n_segments], dim=-1)
        shuffled = (self.permutation() @ head.unflatten(-1, (n_segments, -1))).flatten(-2)
        return self.fusion[0] * x + self.fusion[1] * torch.cat([shuffled, tail], dim=-1)


class Views(NamedTuple):
    x: Tensor  # (2, batch, rows, samples)
    region_mask: Tensor  # (batch, rows, 1), drawn for every window
    n_masked: int  # x[0, :n_masked] are the windows under that mask


class TwoViews(nn.Module):
    """BSP-Net's views of (batch, rows, samples): two of five operators per window, each at a random strength.

    `membership` is one-hot, (rows, regions). A pair of numbers is a range to draw from.
    """

    membership: Tensor
    band_of_bin: Tensor

    def __init__(
        self,
        membership: Tensor,
        n_samples: int,
        sfreq: float,
        *,
        shortest_crop: float = 0.8,
        band_edges: Sequence[float] = (4, 8, 14, 31, 50),
        band_gain: Range = (0.8, 1.2),
        dropped_electrodes: Range = (0.1, 0.2),
        mask_rate: float = 0.5,
        snr_db: Range = (20, 25),
        always_mask_first: bool = False,
    ) -> None:
        super().__init__()
        self.shortest_crop, self.band_gain, self.n_bands = shortest_crop, band_gain, len(band_edges) - 1
        self.dropped_electrodes, self.snr_db = dropped_electrodes, snr_db
        self.mask_rate, self.always_mask_first = mask_rate, always_mask_first
        hz = torch.arange(n_samples // 2 + 1) * sfreq / n_samples
        # 0 lies below the first band, and len(band_edges) above the last.
        band_of_bin = torch.bucketize(hz, torch.tensor(band_edges), right=True)
        self.register_buffer("band_of_bin", band_of_bin, persistent=False)
        self.register_buffer("membership", membership.clone(), persistent=False)

    def forward(self, x: Tensor) -> Views:
        # Batches are shuffled, so masking a fixed share at the front is as random as a draw for each window,
        # and no shape in the step depends on chance.
        n_masked = len(x) if self.always_mask_first else round(PAIRS_WITH_A_REGION_MASK * len(x))
        mask = region_mask(x, self.mask_rate, self.membership)
        candidates = torch.stack([self.crop(x), self.scale_bands(x), self.drop_electrodes(x), self.add_noise(x)])
        operators = torch.rand(candidates.shape[:2], device=x.device).argsort(dim=0)[:2]  # (2, batch)
        views = candidates[operators, torch.arange(len(x), device=x.device)]
        views[0, :n_masked] = x.masked_fill(mask, 0)[:n_masked]
        return Views(views, mask, n_masked)

    def crop(self, x: Tensor) -> Tensor:
        """A stretch of each window, interpolated linearly back to full length."""
        n_samples = x.shape[2]
        shortest = ceil(self.shortest_crop * n_samples)
        length = torch.randint(shortest, n_samples + 1, (len(x), 1, 1), device=x.device)
        start = (_uniform(x, 0, 1) * (n_samples - length + 1)).floor()
        position = start + (length - 1) * torch.linspace(0, 1, n_samples, device=x.device)
        before = position.long().clamp(max=n_samples - 2)
        left, right = (x.gather(2, index.expand_as(x)) for index in (before, before + 1))
        return left.lerp(right, position - before)

    def scale_bands(self, x: Tensor) -> Tensor:
        """One gain per window and band, shared by the electrodes. Frequencies outside the bands keep theirs."""
        gains = _uniform(x, *self.band_gain, n=self.n_bands)
        return torch.fft.irfft(torch.fft.rfft(x) * F.pad(gains, (1, 1), value=1)[..., self.band_of_bin], x.shape[2])

    def drop_electrodes(self, x: Tensor) -> Tensor:
        count = (_uniform(x, *self.dropped_electrodes) * x.shape[1]).round()
        return x.masked_fill(choose(count[:, 0], x.shape[1]).unsqueeze(2), 0)

    def add_noise(self, x: Tensor) -> Tensor:
        """White noise at one signal-to-noise ratio per window, measured against each electrode's own power."""
        amplitude = x.square().mean(dim=2, keepdim=True).sqrt()
        return x + torch.randn_like(x) * amplitude * 10 ** (-_uniform(x, *self.snr_db) / 20)


def _uniform(x: Tensor, low: float, high: float, n: int = 1) -> Tensor:
    """(batch, 1, n)"""
    return low + (high - low) * torch.rand(len(x), 1, n, device=x.device)


def region_mask(x: Tensor, rate: float, membership: Tensor) -> Tensor:
    """(batch, rows, 1): whole regions, for a one-hot `membership` of (rows, regions)."""
    n_regions = membership.shape[1]
    return choose(_random_count(x, rate, n_regions), n_regions)[:, membership.argmax(dim=1), None]


def electrode_mask(x: Tensor, rate: float) -> Tensor:
    """(batch, rows, 1): single electrodes, whatever their region."""
    return choose(_random_count(x, rate, x.shape[1]), x.shape[1]).unsqueeze(2)


def time_block_mask(x: Tensor, rate: float) -> Tensor:
    """(batch, 1, samples): one stretch of time, on all electrodes."""
    n_samples = x.shape[2]
    length = min(max(round(rate * n_samples), 1), n_samples - 1)
    start = torch.randint(n_samples - length + 1, (len(x), 1, 1), device=x.device)
    sample = torch.arange(n_samples, device=x.device)
    return (start <= sample) & (sample < start + length)


def choose(count: Tensor, n: int) -> Tensor:
    """(batch, n), True in `count` (batch, 1) random places of each row."""
    return torch.rand(len(count), n, device=count.device).argsort(dim=1) < count.clamp(min=1).clamp(max=n - 1)


def _random_count(x: Tensor, rate: float, n: int) -> Tensor:
    """(batch, 1): rate * n on average, so that half of five is two or three."""
    return (rate * n + torch.rand(len(x), 1, device=x.device)).floor()
