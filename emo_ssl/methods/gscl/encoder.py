"""The 17-layer residual encoder, whose 1-D kernels run along time and along electrodes in turn."""

import torch
from torch import Tensor, nn

from emo_ssl.methods.layers import BatchNorm2d, Shortcut
from emo_ssl.methods.modules import Encoder

# Per stage of two blocks: (width multiplier, kernel, stride along electrodes). Every stage halves time.
STAGES = ((1, 15, 2), (2, 11, 2), (4, 7, 1), (8, 3, 1))


def _conv_norm(n_in: int, n_out: int, kernel: tuple[int, int], stride: tuple[int, int]) -> list[nn.Module]:
    padding = (kernel[0] // 2, kernel[1] // 2)
    return [nn.Conv2d(n_in, n_out, kernel, stride, padding, bias=False), BatchNorm2d(n_out)]


class ResidualBlock(nn.Module):
    """(batch, n_in, electrodes, time) -> (batch, n_out, electrodes / stride[0], time / stride[1])"""

    def __init__(self, n_in: int, n_out: int, kernel: int, stride: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.residual = nn.Sequential(
            *_conv_norm(n_in, n_out, (1, kernel), (1, stride[1])),
            nn.ReLU(inplace=True),
            *_conv_norm(n_out, n_out, (kernel, 1), (stride[0], 1)),
        )
        reshapes = n_in != n_out or stride != (1, 1)
        self.shortcut = nn.Sequential(Shortcut(n_in, n_out, stride), BatchNorm2d(n_out)) if reshapes else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.residual(x) + self.shortcut(x)).relu_()


class ResNetEncoder(Encoder):
    def __init__(self, width: int) -> None:
        super().__init__()
        layers = [
            *_conv_norm(1, width, (1, 9), (1, 2)),
            nn.ReLU(inplace=True),
            nn.MaxPool2d((1, 3), (1, 2), (0, 1)),
        ]
        self.n_features = width
        for multiplier, kernel, electrode_stride in STAGES:
            n_in, self.n_features = self.n_features, width * multiplier
            layers.append(ResidualBlock(n_in, self.n_features, kernel, (electrode_stride, 2)))
            layers.append(ResidualBlock(self.n_features, self.n_features, kernel))
        self.layers = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def embed(self, x: Tensor) -> Tensor:
        return self.layers(x.unsqueeze(1)).mean(dim=(2, 3))
