"""Regions of unequal size as one padded tensor, so that a single operation serves them all."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.methods.region_transformer.regions import anatomical_regions, scalp_neighbours
from emo_ssl.methods.region_transformer.settings import Partition

# Softmax turns this into exactly 0, as it does -inf, but a spare slot that sees nothing gives no NaN.
HIDDEN = -1e9


class RegionLayout(nn.Module):
    """Every region has as many slots as the largest has electrodes; its spare slots hold zeros.

    The tables are buffers, so a saved model keeps its shuffled regions.
    """

    electrode_at: Tensor  # (regions, slots); a spare slot points one past the last electrode
    slot_of: Tensor  # (electrodes,) into the flattened (regions, slots)
    shares: Tensor  # (regions, slots) weights that average a region's electrodes
    padding_mask: Tensor  # (regions, 1, slots) added to attention scores: HIDDEN at spare slots, else 0
    neighbour_mask: Tensor  # (regions, slots, slots) the same, and HIDDEN between electrodes that are no neighbours

    def __init__(self, electrodes: Sequence[str], partition: Partition, neighbours: int | None) -> None:
        super().__init__()
        regions = _partition(electrodes, partition)
        self.names = tuple(regions)
        self.n_slots = max(map(len, regions.values()))

        electrode_at = torch.full((len(regions), self.n_slots), len(electrodes))
        visible = torch.zeros(len(regions), self.n_slots, self.n_slots, dtype=torch.bool)
        for region, members in enumerate(regions.values()):
            size = len(members)
            electrode_at[region, :size] = torch.tensor(members)
            near = scalp_neighbours([electrodes[index] for index in members], neighbours or size)
            visible[region, :size, :size] = torch.from_numpy(near)
        filled = electrode_at < len(electrodes)

        self.register_buffer("electrode_at", electrode_at)
        self.register_buffer("slot_of", electrode_at.flatten().argsort()[: len(electrodes)])
        self.register_buffer("shares", filled / filled.sum(dim=1, keepdim=True))
        self.register_buffer("padding_mask", torch.where(filled[:, None], 0.0, HIDDEN))
        self.register_buffer("neighbour_mask", torch.where(visible, 0.0, HIDDEN))

    def to_slots(self, x: Tensor) -> Tensor:
        """(batch, electrodes, bands) -> (regions, batch, slots, bands)"""
        return F.pad(x, (0, 0, 0, 1))[:, self.electrode_at].transpose(0, 1)

    def to_electrodes(self, values: Tensor) -> Tensor:
        """(regions, batch, slots) -> (batch, electrodes)"""
        return values.transpose(0, 1).flatten(1)[:, self.slot_of]

    def average(self, values: Tensor) -> Tensor:
        """(regions, batch, slots, features) -> (regions, batch, features), leaving out the spare slots."""
        return (values * self.shares[:, None, :, None]).sum(dim=2)


def _partition(electrodes: Sequence[str], partition: Partition) -> dict[str, list[int]]:
    regions = anatomical_regions(electrodes)
    match partition:
        case "flat":
            return {"scalp": [index for members in regions.values() for index in members]}
        case "shuffled":
            dealt = torch.randperm(len(electrodes)).split([len(members) for members in regions.values()])
            return {f"random {number}": members.tolist() for number, members in enumerate(dealt, start=1)}
    return regions
