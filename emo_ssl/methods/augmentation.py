"""Changes to a labelled batch that keep its classes and blur who was recorded."""

import torch
from torch import Tensor

from emo_ssl.data.task import Kind

GAIN_SD = 0.2  # of an electrode's log amplitude


def blur_subjects(x: Tensor, label: Tensor, kind: Kind) -> Tensor:
    """Blend each window with another of its class, and vary what differs from one fitting of a cap to the next.

    x: (batch, *task.shape); label: (batch,)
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
