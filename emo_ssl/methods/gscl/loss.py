"""The soft contrastive loss: clips whose signals are alike are pushed apart less."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SoftContrastiveLoss(nn.Module):
    def __init__(self, temperature: float, alpha: float, sharpness: float) -> None:
        super().__init__()
        self.temperature, self.alpha, self.sharpness = temperature, alpha, sharpness

    def forward(self, embeddings: Tensor, distances: Tensor | None) -> tuple[Tensor, Tensor]:
        """The loss, and how often a group's partner is its nearest group.

        embeddings: (clips, 2, features), the two groups of each clip
        distances: (clips, clips) between the clips' signals; None makes this NT-Xent
        """
        z = F.normalize(embeddings.flatten(0, 1).float(), dim=1)
        group = torch.arange(len(z), device=z.device)
        itself, partner = group[:, None] == group, group ^ 1
        with torch.autocast(z.device.type, enabled=False):
            similarity = (z @ z.T / self.temperature).masked_fill(itself, -torch.inf)
        log_p = similarity.log_softmax(dim=1).masked_fill(itself, 0)  # (groups, groups)

        loss = -log_p[group, partner]
        if distances is not None:
            clip = group // 2
            loss = loss - (self.soft_weights(distances)[clip][:, clip] * log_p).sum(dim=1)
        return loss.mean(), (similarity.argmax(dim=1) == partner).float().mean()

    def soft_weights(self, distances: Tensor) -> Tensor:
        """(clips, clips): alpha for the nearest two clips, less for the others, zero on the diagonal."""
        same = torch.eye(len(distances), dtype=torch.bool, device=distances.device)
        nearest, farthest = (
            distances.masked_fill(same, torch.inf).min(),
            distances.masked_fill(same, -torch.inf).max(),
        )
        scaled = (distances - nearest) / (farthest - nearest).clamp(min=1e-12)
        return (2 * self.alpha * torch.sigmoid(-self.sharpness * scaled)).masked_fill(same, 0)
