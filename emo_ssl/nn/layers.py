"""Small layers that several networks share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class _AnyBatch(nn.modules.batchnorm._BatchNorm):
    """Batch norm that falls back on its running statistics when a batch holds one value per feature."""

    def forward(self, x: Tensor) -> Tensor:
        if x.is_mps:  # before torch 2.14 its gradients are wrong for any other layout, such as channels last
            x = x.contiguous()
        if self.training and x.numel() == x.shape[1]:
            return F.batch_norm(x, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        return super().forward(x)


class BatchNorm1d(_AnyBatch, nn.BatchNorm1d):
    pass


class BatchNorm2d(_AnyBatch, nn.BatchNorm2d):
    pass


class Shortcut(nn.Conv2d):
    """A strided 1x1 convolution, which subsamples first and then convolves.

    The plain form corrupts memory in oneDNN's backward pass on a CPU, with channels last and few planes:
    https://github.com/uxlfoundation/oneDNN/issues/6035
    """

    def __init__(self, n_in: int, n_out: int, stride: tuple[int, int]) -> None:
        super().__init__(n_in, n_out, kernel_size=1, bias=False)
        self.steps = stride

    def forward(self, x: Tensor) -> Tensor:
        # Pooling over one value is slicing, but its gradient keeps channels last, for every layer upstream too.
        return super().forward(F.avg_pool2d(x, 1, self.steps))


def mlp(widths: Sequence[int], dropout: float = 0.0) -> nn.Sequential:
    """Linear layers through `widths`, with batch norm, ReLU and dropout between them."""
    layers: list[nn.Module] = []
    for n_in, n_out in pairwise(widths[:-1]):
        layers += [nn.Linear(n_in, n_out), BatchNorm1d(n_out), nn.ReLU(inplace=True), nn.Dropout(dropout)]
    return nn.Sequential(*layers, nn.Linear(widths[-2], widths[-1]))


class GradientReversal(nn.Module):
    """The identity forwards; backwards, it multiplies the gradient by minus `factor`."""

    factor: Tensor  # a tensor, so that a compiled step is not compiled again whenever it changes

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("factor", torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        return x.detach() - self.factor * (x - x.detach())
