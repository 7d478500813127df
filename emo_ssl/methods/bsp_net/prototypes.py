"""BRPC: each region's vector should lie near its own prototype, and far from the other prototypes."""

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F

SATURATED = 0.99  # of a batch's vectors are nearest to their own prototype


def projector(n_in: int, hidden: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, n_out))


class RegionPrototypes(nn.Module):
    """One prototype per region: a moving average of that region's unit vectors."""

    prototypes: Tensor  # (regions, features)
    unsaturated_steps: Tensor

    def __init__(self, n_regions: int, n_features: int, temperature: float, momentum: float) -> None:
        super().__init__()
        self.temperature, self.momentum = temperature, momentum
        # Only a prototype's direction counts, so starting from zero leaves no trace in the average.
        self.register_buffer("prototypes", torch.zeros(n_regions, n_features))
        self.register_buffer("unsaturated_steps", torch.tensor(0))

    def forward(self, projected: Tensor) -> dict[str, Tensor]:
        """The loss, "brpc", and how often the nearest prototype is the right one, for (views, regions, features)."""
        with torch.autocast(projected.device.type, enabled=False):
            z = F.normalize(projected.flatten(0, 1).float(), dim=1)  # (vectors, features)
            if self.training:
                self._update(z.detach())
            similarity = self._similarity(z)
            own = self._assign(similarity)
            accuracy = (similarity.argmax(dim=1) == own).float().mean()
            if self.training:
                self.unsaturated_steps.add_(accuracy < SATURATED)
            return {"brpc": F.cross_entropy(similarity / self.temperature, own), "prototype_accuracy": accuracy}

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

    def _update(self, z: Tensor) -> None:
        # The column of ones counts the members, so that one all-reduce carries sums and counts.
        totals = self._members(self._similarity(z)) @ F.pad(z, (0, 1), value=1)
        if distributed.is_available() and distributed.is_initialized():
            distributed.all_reduce(totals)
        self.prototypes.lerp_(totals[:, :-1] / totals[:, -1:], 1 - self.momentum)


class KMeansPrototypes(RegionPrototypes):
    """As many prototypes, found by online k-means: a vector belongs to the nearest, whatever its region."""

    def _assign(self, similarity: Tensor) -> Tensor:
        return similarity.argmax(dim=1)

    def _members(self, similarity: Tensor) -> Tensor:
        # Each cluster also gets one of the worst-fitted vectors, with a weight that matters only if it is empty.
        worst = similarity.amax(dim=1).argsort(stable=True)[: len(self.prototypes)]
        spare = worst[:, None] == torch.arange(len(similarity), device=similarity.device)
        return super()._members(similarity) + 1e-6 * spare
