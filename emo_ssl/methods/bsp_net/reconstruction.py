"""MBRM: rebuild what a mask hid from what it left."""

import torch
from torch import Tensor, nn


class Decoder(nn.Module):
    """(batch, rows, steps, planes) features -> (batch, rows, samples)"""

    def __init__(self, n_rows: int, n_samples: int, planes: int) -> None:
        super().__init__()
        self.n_samples, narrow = n_samples, planes // 8
        # 1-D along time, with the same kernels on every row.
        self.upsample = nn.Sequential(
            nn.ConvTranspose2d(planes, planes, (1, 8), stride=(1, 4), padding=(0, 2)),
            nn.ReLU(inplace=True),
            nn.ConvTranspose2d(planes, narrow, (1, 4), stride=(1, 2), padding=(0, 1)),
            nn.ReLU(inplace=True),
        ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # The 1x1 convolution. It mixes rows, because the encoder sees only nine rows to each side: too few
        # to reach an unmasked electrode from deep inside a large region.
        self.mix = nn.Linear(n_rows * narrow, n_rows)

    def forward(self, features: Tensor) -> Tensor:
        upsampled = self.upsample(features.permute(0, 3, 1, 2))  # (batch, narrow, rows, 8 * steps)
        return self.mix(upsampled.permute(0, 3, 2, 1).flatten(2)).mT[..., : self.n_samples]


def masked_mse(rebuilt: Tensor, clean: Tensor, mask: Tensor) -> Tensor:
    """For (batch, rows, samples): each window's mean squared error where `mask` is True, averaged over windows."""
    error = (rebuilt.float() - clean).masked_fill(~mask, 0).square()
    return (error.mean(dim=(1, 2)) / mask.float().mean(dim=(1, 2))).mean()
