"""A start for temporal filters. From random weights, a short training does not find the rhythms of EEG."""

import torch
from torch import Tensor, nn

LOWEST_HZ, HIGHEST_HZ = 2.0, 40.0
KNEE_HZ = 20.0  # the centres are evenly spaced well below this frequency, and in equal ratios well above it


def centres_hz(n_filters: int, sfreq: float) -> Tensor:
    highest = min(HIGHEST_HZ, 0.4 * sfreq)
    lowest = min(LOWEST_HZ, highest / 2)
    return (lowest + KNEE_HZ) * ((highest + KNEE_HZ) / (lowest + KNEE_HZ)) ** torch.linspace(0, 1, n_filters) - KNEE_HZ


@torch.no_grad()
def start_as_band_passes(weight: Tensor, sfreq: float) -> None:
    """Fill a (filters, 1, ..., taps) kernel with tapered cosines of norm 1, each about 1 / its duration wide."""
    n_filters, taps = len(weight), weight.shape[-1]
    from_middle = torch.arange(taps) - (taps - 1) / 2
    waves = torch.cos(2 * torch.pi * centres_hz(n_filters, sfreq)[:, None] * from_middle / sfreq)
    kernels = waves * torch.cos(torch.pi * from_middle / (taps + 1))
    weight.copy_(nn.functional.normalize(kernels, dim=1).view(weight.shape))


def odd_taps(length_s: float, sfreq: float) -> int:
    """So that a filter has a middle sample."""
    return 2 * max(1, round(length_s * sfreq / 2)) + 1
