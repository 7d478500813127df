"""The 17-layer residual encoder, whose 1-D kernels run along time and along electrodes in turn."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.methods.layers import BatchNorm2d, Shortcut
from emo_ssl.methods.modules import Encoder

# Per stage of two blocks: (width multiplier, kernel, stride along electrodes). Every stage halves time.
STAGES = ((1, 15, 2), (2, 11, 2), (4, 7, 1), (8, 3, 1))
LONGEST_ALONG_WIDTH = 11  # taps; beyond, oneDNN's weight gradient is three times faster along the height


class AxisConv(nn.Conv2d):
    """A convolution of (batch, planes, time, electrodes). Its kernel and stride are given as (electrodes, time).

    A CPU vectorises along the width, where the deep stages' two or four time steps would leave it half idle.
    """

    def __init__(self, n_in: int, n_out: int, kernel: tuple[int, int], stride: tuple[int, int]) -> None:
        super().__init__(n_in, n_out, kernel, stride, (kernel[0] // 2, kernel[1] // 2), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu and self.kernel_size[0] > LONGEST_ALONG_WIDTH:
            return _transposed(super().forward(_transposed(x)))
        return F.conv2d(x, _transposed(self.weight), None, self.stride[::-1], self.padding[::-1])


def _transposed(x: Tensor) -> Tensor:
    """Height for width, with channels last. `reshape` resets the strides of axes of size 1, which decide the format."""
    n, planes, height, width = x.shape
    return x.permute(0, 3, 2, 1).reshape(-1).view(n, width, height, planes).permute(0, 3, 1, 2)


def _conv_norm(n_in: int, n_out: int, kernel: tuple[int, int], stride: tuple[int, int]) -> list[nn.Module]:
    return [AxisConv(n_in, n_out, kernel, stride), BatchNorm2d(n_out)]


class ResidualBlock(nn.Module):
    """(batch, n_in, time, electrodes) -> (batch, n_out, time / stride[1], electrodes / stride[0])"""

    def __init__(self, n_in: int, n_out: int, kernel: int, stride: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_conv_norm(n_in, n_out, (1, kernel), (1, stride[1])),
            nn.ReLU(inplace=True),
            *_conv_norm(n_out, n_out, (kernel, 1), (stride[0], 1)),
        )
        reshapes = n_in != n_out or stride != (1, 1)
        self.shortcut = (
            nn.Sequential(Shortcut(n_in, n_out, stride[::-1]), BatchNorm2d(n_out)) if reshapes else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x).add_(self.shortcut(x)).relu_()


class ResNetEncoder(Encoder):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers = [
            *_conv_norm(1, width, (1, 9), (1, 2)),
            nn.MaxPool2d((3, 1), (2, 1), (1, 0)),
            nn.ReLU(inplace=True),  # commutes with the pooling, and has half the values after it
        ]
        self.n_features = width
        for multiplier, kernel, electrode_stride in STAGES:
            n_in, self.n_features = self.n_features, width * multiplier
            layers.append(ResidualBlock(n_in, self.n_features, kernel, (electrode_stride, 2)))
            layers.append(ResidualBlock(self.n_features, self.n_features, kernel))
        self.layers = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def embed(self, x: Tensor) -> Tensor:
        return self.layers(_transposed(x.unsqueeze(1))).mean(dim=(2, 3))
