"""Random masks for windows x of (batch, rows, samples). True hides a value, and each mask broadcasts to x.

Where there are two or more things to choose from, a mask hides at least one and leaves at least one.
"""

import torch
from torch import Tensor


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
