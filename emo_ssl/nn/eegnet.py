"""EEGNet (Lawhern et al., 2018): temporal filters, spatial filters for each, and a separable convolution."""

from torch import Tensor, nn

from emo_ssl.errors import UserError
from emo_ssl.nn.band_passes import start_as_band_passes
from emo_ssl.nn.layers import BatchNorm2d

POOLED_SFREQ = 32  # Hz, after the first pooling
SEPARABLE_KERNEL, SECOND_POOL = 16, 8  # steps at that rate


def _along_time(n_in: int, n_out: int, kernel: int) -> nn.Sequential:
    """A depthwise convolution that keeps the length."""
    padding = nn.ZeroPad2d(((kernel - 1) // 2, kernel // 2, 0, 0))
    return nn.Sequential(padding, nn.Conv2d(n_in, n_out, (1, kernel), groups=n_in, bias=False))


def _activate_and_pool(planes: int, pool: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(BatchNorm2d(planes), nn.ELU(), nn.AvgPool2d((1, pool)), nn.Dropout(dropout))


class EEGNetFeatures(nn.Module):
    """(batch, electrodes, samples) -> (batch, temporal_filters * spatial_filters * steps)"""

    def __init__(
        self,
        n_electrodes: int,
        n_samples: int,
        sfreq: float,
        temporal_filters: int = 8,
        spatial_filters: int = 2,
        kernel_s: float = 0.5,
        dropout: float = 0.25,
        band_passes: bool = False,
    ) -> None:
        super().__init__()
        first_pool, planes = max(1, round(sfreq / POOLED_SFREQ)), temporal_filters * spatial_filters
        if n_samples < first_pool * SECOND_POOL:
            raise UserError(
                f"eegnet pools over {first_pool * SECOND_POOL} samples, but a window holds {n_samples}. "
                "Lengthen preprocessing.window_s."
            )
        taps = max(1, round(kernel_s * sfreq))
        self.temporal = nn.Sequential(_along_time(1, temporal_filters, taps), BatchNorm2d(temporal_filters))
        if band_passes:
            start_as_band_passes(self.temporal.get_parameter("0.1.weight"), sfreq)
        self.spatial = nn.Conv2d(temporal_filters, planes, (n_electrodes, 1), groups=temporal_filters, bias=False)
        self.summary = nn.Sequential(
            _activate_and_pool(planes, first_pool, dropout),
            _along_time(planes, planes, SEPARABLE_KERNEL),
            nn.Conv2d(planes, planes, 1, bias=False),
            _activate_and_pool(planes, SECOND_POOL, dropout),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.summary(self.spatial(self.temporal(x.unsqueeze(1)))).flatten(1)
