"""GSCL's encoder, after SGMC's: 17 layers whose 1-D kernels run along time and along electrodes in turn."""

import torch
from torch import Tensor, nn

from emo_ssl.nn.band_passes import odd_taps, start_as_band_passes
from emo_ssl.nn.fast import TimeFirstConv, transposed
from emo_ssl.nn.layers import BatchNorm2d, Shortcut


class ResidualBlock(nn.Module):
    """Kernels and strides are (electrodes, time)."""

    def __init__(self, n_in: int, n_out: int, kernel: int, stride: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            TimeFirstConv(n_in, n_out, (1, kernel), (1, stride[1])),
            BatchNorm2d(n_out),
            nn.ReLU(inplace=True),
            TimeFirstConv(n_out, n_out, (kernel, 1), (stride[0], 1)),
            BatchNorm2d(n_out),
        )
        self.shortcut: nn.Module = nn.Identity()
        if stride != (1, 1):
            self.shortcut = nn.Sequential(Shortcut(n_in, n_out, stride[::-1]), BatchNorm2d(n_out))

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x).add_(self.shortcut(x)).relu_()


class ResNet(nn.Module):
    """(batch, electrodes, samples) -> (batch, 8 * width). With `per_electrode`, no stride skips an electrode.

    With `stem_s`, the first layer's filters are that long at `sfreq`, and start as band-passes.
    """

    def __init__(
        self, width: int = 64, per_electrode: bool = False, stem_s: float | None = None, sfreq: float = 128
    ) -> None:
        super().__init__()
        rows = 1 if per_electrode else 2
        stem = TimeFirstConv(1, width, (1, odd_taps(stem_s, sfreq) if stem_s else 9), (1, 2))
        if stem_s:
            start_as_band_passes(stem.weight, sfreq)
        self.layers = nn.Sequential(
            stem,
            BatchNorm2d(width),
            nn.MaxPool2d((3, 1), (2, 1), (1, 0)),  # along time
            nn.ReLU(inplace=True),
            ResidualBlock(width, width, 15, (rows, 2)),
            ResidualBlock(width, width, 15),
            ResidualBlock(width, 2 * width, 11, (rows, 2)),
            ResidualBlock(2 * width, 2 * width, 11),
            ResidualBlock(2 * width, 4 * width, 7, (1, 2)),
            ResidualBlock(4 * width, 4 * width, 7),
            ResidualBlock(4 * width, 8 * width, 3, (1, 2)),
            ResidualBlock(8 * width, 8 * width, 3),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def feature_map(self, x: Tensor) -> Tensor:
        """(batch, rows, steps, planes)"""
        return self.layers(transposed(x.unsqueeze(1))).permute(0, 3, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(transposed(x.unsqueeze(1))).mean(dim=(2, 3))
