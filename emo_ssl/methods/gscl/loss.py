"""The soft contrastive loss: clips whose signals are alike are pushed apart less."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SoftContrastiveLoss(nn.Module):
    def __init__(
        self,
        temperature: float,
        alpha: float,
        sharpness: float,
        *,
        resist_outliers: bool = False,
        constant_weights: bool = False,
    ) -> None:
        super().__init__()
        self.temperature, self.alpha, self.sharpness = temperature, alpha, sharpness
        self.resist_outliers, self.constant_weights = resist_outliers, constant_weights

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
        """(clips, clips): alpha for the nearest two clips, less for the others, zero on the diagonal.

        With `constant_weights` every pair gets their mean: as much smoothing, but nothing of which clips are alike.
        """
        same = torch.eye(len(distances), dtype=torch.bool, device=distances.device)
        n_pairs = len(distances) * (len(distances) - 1)
        ranked = distances.masked_fill(same, torch.inf).flatten().sort().values
        nearest, median, farthest = ranked[0], ranked[n_pairs // 2], ranked[n_pairs - 1]
        if self.resist_outliers:  # or one artefact makes all other clips look equally near
            farthest = farthest.minimum(2 * median - nearest)
        scaled = (distances - nearest) / (farthest - nearest).clamp(min=1e-12)
        weights = (2 * self.alpha * torch.sigmoid(-self.sharpness * scaled)).masked_fill(same, 0)
        return torch.where(same, 0, weights.sum() / n_pairs) if self.constant_weights else weights
