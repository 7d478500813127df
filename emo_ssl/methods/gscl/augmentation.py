"""Crossover and the learnable shuffle, which turn one clip's windows into a positive pair of groups."""

import torch
from torch import Tensor, nn


def crossover(groups: Tensor) -> Tensor:
    """Swap the first c samples within each pair of windows, with one random 1 < c < samples per clip.

    (clips, 2, members, electrodes, samples), where member m of one group is paired with member m of the other.
    """
    n_samples = groups.shape[-1]
    cut = torch.randint(2, n_samples, (len(groups), 1, 1, 1, 1), device=groups.device)
    return torch.where(torch.arange(n_samples, device=groups.device) < cut, groups.flip(1), groups)


def pair_at_random(x: Tensor) -> Tensor:
    """(clips, 2 * members, ...) -> (clips, 2, members, ...), dealt anew for each clip."""
    order = torch.rand(x.shape[:2], device=x.device).argsort(dim=1)
    return x[torch.arange(len(x), device=x.device)[:, None], order].unflatten(1, (2, -1))


class LearnableShuffle(nn.Module):
    """Reorder a window's segments by a learnt priority, highest first, and blend that with the original."""

    def __init__(self, n_segments: int) -> None:
        super().__init__()
        # Rising priorities reverse the segments: the shuffle starts as far from the identity as it can.
        self.priority = nn.Parameter(torch.linspace(0, 0.1, n_segments))
        # A kernel-1 convolution over the two planes (original, shuffled).
        # Equal weights would average the segments: a comb filter that erases most of theta and alpha.
        self.fusion = nn.Parameter(torch.tensor([0.9, 0.1]))

    def permutation(self) -> Tensor:
        """(segments, segments): exact going forward, with the gradient of a relaxed sort (SoftSort)."""
        # Detached, or a misplaced segment and the one in its place pull each other into a lasting tie.
        ranked, order = self.priority.detach().sort(descending=True, stable=True)
        soft = (-(ranked[:, None] - self.priority).abs()).softmax(dim=1)
        hard = torch.eye(len(order), device=order.device)[order]
        return hard + (soft - soft.detach())

    def forward(self, x: Tensor) -> Tensor:
        """(..., samples). Samples that do not fill a segment stay at the end."""
        n_segments = len(self.priority)
        head, tail = x.tensor_split([x.shape[-1] // n_segments * n_segments], dim=-1)
        shuffled = (self.permutation() @ head.unflatten(-1, (n_segments, -1))).flatten(-2)
        return self.fusion[0] * x + self.fusion[1] * torch.cat([shuffled, tail], dim=-1)
