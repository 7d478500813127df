"""The hyperbolic pipeline's CNN, after CLISA's and MSHCL's: learned filters, and their differential entropy (DE)."""

import math

import torch
from torch import Tensor, nn

from emo_ssl.dsp.entropy import VARIANCE_FLOOR
from emo_ssl.errors import UserError
from emo_ssl.nn.band_passes import start_as_band_passes
from emo_ssl.nn.fast import filter_elu_pool
from emo_ssl.nn.layers import BatchNorm1d

DEPTHWISE_TAPS = 6
STD_OFFSET = 1e-3
TAPERED_SHARE = 0.125  # of a window, at each end
SHRINKAGE = 0.1  # of the mean variance, added to a window's covariance before it is inverted


class FilterBank(nn.Module):
    """Every temporal filter on every spatial one: (batch, electrodes, samples) -> (batch, spatial * temporal) DE.

    With `band_passes`, the temporal filters start as such, and the variance of their output is read from the window's
    spectrum, which costs the same for filters of any length. `spatial=None` gives one filter for each electrode.
    `whitened` adds each temporal filter's DE on the whitened window, pooled over electrodes, and standardises all.
    """

    def __init__(
        self,
        n_electrodes: int,
        sfreq: float,
        spatial: int | None = 16,
        temporal: int = 16,
        length_s: float = 0.3,
        band_passes: bool = False,
        whitened: bool = False,
    ) -> None:
        super().__init__()
        self.band_passes, spatial = band_passes, spatial or n_electrodes
        self.spatial = nn.Linear(n_electrodes, spatial)
        self.temporal = nn.Conv1d(1, temporal, max(1, round(length_s * sfreq)))
        if band_passes:
            start_as_band_passes(self.temporal.weight, sfreq)
            nn.init.zeros_(self.spatial.bias)
            if spatial >= n_electrodes:
                nn.init.eye_(self.spatial.weight[:n_electrodes])
        self.norm = BatchNorm1d((spatial + 1) * temporal, affine=False) if whitened else None

    def sources(self, x: Tensor) -> Tensor:
        """`self.spatial` along the electrodes: (batch * spatial, samples)"""
        return torch.baddbmm(self.spatial.bias[:, None], self.spatial.weight.expand(len(x), -1, -1), x).flatten(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-1] < self.temporal.kernel_size[0] + (not self.band_passes):  # a variance takes two outputs
            raise UserError("preprocessing.window_s must be longer than the filters' length_s. Lengthen it.")
        with torch.autocast(x.device.type, enabled=False):  # bf16's rounding noise would drown the weak bands
            return self._entropies(x.float())

    def _entropies(self, x: Tensor) -> Tensor:
        variance = self._variance(self.sources(x)).view(len(x), -1)
        if self.norm is None:
            return _entropy(variance)
        relative = self._variance(whiten(x).flatten(0, 1)).unflatten(0, x.shape[:2]).mean(dim=1)  # (batch, temporal)
        features = self.norm(_entropy(torch.cat([variance, relative], dim=1)))
        many, few = features.tensor_split([variance.shape[1]], dim=1)
        return torch.cat([many, few * self.spatial.out_features**0.5], dim=1)  # both kinds get an equal say

    def _variance(self, signals: Tensor) -> Tensor:
        """Of each temporal filter's output: (n, samples) -> (n, temporal)"""
        if not self.band_passes:
            filtered = self.temporal(signals.unsqueeze(1))  # (n, temporal, samples)
            return (filtered - filtered.mean(dim=-1, keepdim=True)).square().mean(dim=-1)
        n_samples = signals.shape[1]
        from_edge = 0.5 - (torch.arange(0.5, n_samples, device=signals.device) / n_samples - 0.5).abs()
        taper = torch.sin(torch.pi / 2 * (from_edge / TAPERED_SHARE).clamp(max=1)).square()  # Tukey's
        spectrum, gain = (
            torch.view_as_real(torch.fft.rfft(each, n_samples)[:, 1:]).square().sum(dim=-1)
            for each in (signals * taper, self.temporal.weight[:, 0])
        )
        sides = 2 - (2 * torch.arange(1, gain.shape[1] + 1, device=gain.device) == n_samples).float()  # Nyquist has one
        return spectrum @ (sides * gain).T / (n_samples * taper.square().sum())

    def pooled(self, x: Tensor, pool: int) -> Tensor:
        """What pretraining takes in place of DE: ELU, then means over time. (batch, temporal, spatial, steps)"""
        return filter_elu_pool(self.sources(x), self.temporal, pool).unflatten(0, (len(x), -1)).permute(0, 3, 1, 2)


def _entropy(variance: Tensor) -> Tensor:
    return 0.5 * (2 * math.pi * math.e * variance.clamp(min=VARIANCE_FLOOR)).log()


def whiten(x: Tensor) -> Tensor:
    """Decorrelate the electrodes within each window, so that a weak source counts like a strong one."""
    steps = x.diff(dim=-1)  # or slow waves, which are far larger, would decide the covariance
    covariance = steps @ steps.mT / steps.shape[-1]
    ridge = SHRINKAGE * steps.square().mean(dim=(1, 2), keepdim=True) + VARIANCE_FLOOR
    root = torch.linalg.cholesky_ex(covariance + ridge * torch.eye(x.shape[1], device=x.device)).L
    return torch.linalg.solve_triangular(root, x, upper=False)


def depthwise_projector(bank: FilterBank) -> nn.Sequential:
    """From `bank.pooled` to (batch, 4 * temporal, 1, steps - 5)."""
    width = bank.temporal.out_channels
    return nn.Sequential(
        nn.Conv2d(width, 2 * width, (bank.spatial.out_features, 1), groups=width),
        nn.ELU(),
        nn.Conv2d(2 * width, 4 * width, (1, DEPTHWISE_TAPS), groups=2 * width),
        nn.ELU(),
    )


def stratified_norm(x: Tensor) -> Tensor:
    """Standardise each feature over one subject's clips and time steps. x is (subjects, clips, ..., time)."""
    x = x.float()
    centred = x - x.mean(dim=-1, keepdim=True).mean(dim=1, keepdim=True)
    # Unlike the root of a variance, a norm has a finite gradient where a feature is flat.
    norm = torch.linalg.vector_norm(torch.linalg.vector_norm(centred, dim=-1, keepdim=True), dim=1, keepdim=True)
    return centred / (norm / math.sqrt(x.shape[1] * x.shape[-1]) + STD_OFFSET)
