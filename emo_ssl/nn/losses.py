"""The self-supervised losses."""

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F

SATURATED = 0.99  # of a batch's vectors are nearest to their own prototype


class SoftContrastiveLoss(nn.Module):
    """GSCL's loss, after SoftCLT's: clips whose signals are alike are pushed apart less."""

    def __init__(
        self,
        temperature: float,
        alpha: float = 0.0,
        sharpness: float = 1.0,
        *,
        resist_outliers: bool = False,
        constant_weights: bool = False,
    ) -> None:
        super().__init__()
        self.temperature, self.alpha, self.sharpness = temperature, alpha, sharpness
        self.resist_outliers, self.constant_weights = resist_outliers, constant_weights

    def forward(self, embeddings: Tensor, distances: Tensor | None = None) -> tuple[Tensor, Tensor]:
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


class InfoNCE(nn.Module):
    """Each window must pick out the other subject's window of the same clip, by distance, from all the others."""

    def __init__(self, geometry: nn.Module, temperature: float) -> None:
        super().__init__()
        self.geometry, self.temperature = geometry, temperature

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The loss for (2, clips, features), and how often a window's partner is its nearest."""
        with torch.autocast(features.device.type, enabled=False):  # the temperature magnifies every rounding error
            distances = self.geometry(features.flatten(0, 1).float())
        window = torch.arange(len(distances), device=features.device)
        partner = window.roll(features.shape[1])
        logits = (-distances / self.temperature).masked_fill(window[:, None] == window, -torch.inf)
        return F.cross_entropy(logits, partner), (logits.argmax(dim=1) == partner).float().mean()


def masked_mse(rebuilt: Tensor, clean: Tensor, mask: Tensor) -> Tensor:
    """MBRM: the mean over (batch, rows, samples) windows of each one's mean squared error where `mask` is True."""
    error = (rebuilt.float() - clean).masked_fill(~mask, 0).square()
    share = mask.float().mean(dim=(1, 2))  # 0 if all that was drawn is missing from the cap
    return (error.mean(dim=(1, 2)) / share.clamp(min=1e-12)).sum() / (share > 0).sum().clamp(min=1)


class RegionPrototypes(nn.Module):
    """BRPC: each region's vector should lie nearest its own prototype, a moving average of its unit vectors."""

    prototypes: Tensor  # (regions, features)
    unsaturated_steps: Tensor

    def __init__(self, n_regions: int, n_features: int, temperature: float, momentum: float) -> None:
        super().__init__()
        self.temperature, self.momentum = temperature, momentum
        # Only a prototype's direction counts, so starting from zero leaves no trace in the average.
        self.register_buffer("prototypes", torch.zeros(n_regions, n_features))
        self.register_buffer("unsaturated_steps", torch.tensor(0))

    def forward(self, projected: Tensor, present: Tensor | None = None) -> dict[str, Tensor]:
        """The loss, "brpc", and how often the nearest prototype is the right one, for (views, regions, features).

        present: (regions,) False for those that had no electrode, which then count for nothing
        """
        with torch.autocast(projected.device.type, enabled=False):
            z = F.normalize(projected.flatten(0, 1).float(), dim=1)  # (vectors, features)
            weight = z.new_ones(len(z)) if present is None else present.float().repeat(len(projected))
            if self.training:
                self._update(z.detach(), weight)
            similarity = self._similarity(z)
            own = self._assign(similarity)
            accuracy = (similarity.argmax(dim=1) == own).float() @ weight / weight.sum()
            if self.training:
                self.unsaturated_steps.add_(accuracy < SATURATED)
            losses = F.cross_entropy(similarity / self.temperature, own, reduction="none")
            return {"brpc": losses @ weight / weight.sum(), "prototype_accuracy": accuracy}

    def _similarity(self, z: Tensor) -> Tensor:
        """(vectors, prototypes) cosines"""
        return z @ F.normalize(self.prototypes, dim=1).T

    def _assign(self, similarity: Tensor) -> Tensor:
        """(vectors,) the prototype that each belongs to"""
        return torch.arange(len(similarity), device=similarity.device) % len(self.prototypes)

    def _members(self, similarity: Tensor) -> Tensor:
        """(prototypes, vectors) weights of the batch's vectors in each prototype's update"""
        prototype = torch.arange(len(self.prototypes), device=similarity.device)
        return (prototype[:, None] == self._assign(similarity)).float()

    def _update(self, z: Tensor, weight: Tensor) -> None:
        # The column of ones counts the members, so that one all-reduce carries sums and counts.
        totals = self._members(self._similarity(z)) * weight @ F.pad(z, (0, 1), value=1)
        if distributed.is_available() and distributed.is_initialized():
            distributed.all_reduce(totals)
        sums, counts = totals[:, :-1], totals[:, -1:]
        self.prototypes.lerp_(torch.where(counts > 0, sums / counts, self.prototypes), 1 - self.momentum)


class KMeansPrototypes(RegionPrototypes):
    """As many prototypes, found by online k-means: a vector belongs to the nearest, whatever its region."""

    def _assign(self, similarity: Tensor) -> Tensor:
        return similarity.argmax(dim=1)

    def _members(self, similarity: Tensor) -> Tensor:
        # Each cluster also gets one of the worst-fitted vectors, with a weight that matters only if it is empty.
        worst = similarity.amax(dim=1).argsort(stable=True)[: len(self.prototypes)]
        spare = worst[:, None] == torch.arange(len(similarity), device=similarity.device)
        return super()._members(similarity) + 1e-6 * spare
