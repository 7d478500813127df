"""Brain regions as each paper draws them, and the layouts in which the networks work on them."""

import re
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.dsp.electrodes import distances, nearest_sites, positions

# Softmax turns this into exactly 0, as it does -inf, but a spare slot that sees nothing gives no NaN.
HIDDEN = -1e9
Partition = Literal["anatomical", "shuffled", "flat"]

# BSP-Net's five regions.
CENTRE = "parieto-central"
FIVE_REGIONS = ("left frontal", "right frontal", "left temporal", "right temporal", CENTRE)
# For each row of the 10-05 system: its lobe, and the lowest electrode number that belongs to it.
# Whatever lies nearer the midline, or in a row further back, is parieto-central.
_LOBES = {
    **dict.fromkeys(("Fp", "AFp", "AF", "AFF", "F", "FFC", "FFT"), ("frontal", 1)),
    "FC": ("frontal", 3),
    **dict.fromkeys(("FT", "FTT", "T", "TTP", "TP", "TPP"), ("temporal", 1)),
    **dict.fromkeys(("FCC", "C", "CCP"), ("temporal", 3)),
    **dict.fromkeys(("CP", "CPP"), ("temporal", 5)),
    "P": ("temporal", 7),
}


# The region-aware CNN-Transformer's six.
SIX_REGIONS = ("frontal", "left temporal", "right temporal", "central", "parietal", "occipital")
# The 10-05 system's rows from front to back, each with the region of its middle.
_ROWS = {
    **dict.fromkeys(("Fp", "AFp", "AF", "AFF", "F", "FFC"), "frontal"),
    **dict.fromkeys(("FC", "FCC", "C", "CCP"), "central"),
    **dict.fromkeys(("CP", "CPP", "P", "PPO"), "parietal"),
    **dict.fromkeys(("PO", "POO", "O", "OI", "I"), "occipital"),
}
_POLAR_ROWS = ("Fp", "AFp", "AF", "PO", "POO", "O", "OI", "I")  # too short to reach the temples
_FIRST_TEMPORAL_NUMBER = 5


def five_regions(electrodes: Sequence[str]) -> dict[str, list[str]]:
    """The electrodes of each region that has any, for canonical names and in the cap's order."""
    sites = nearest_sites(electrodes)
    # Where P7 and P8 are all that covers the parietal lobe, as on DREAMER's cap, they stand for it.
    covers_parietal = any(re.fullmatch(r"P[1-6z]h?", site) for site in sites)
    groups: dict[str, list[str]] = {region: [] for region in FIVE_REGIONS}
    for name, site in zip(electrodes, sites, strict=True):
        groups[_of_five(site, covers_parietal)].append(name)
    return {region: names for region, names in groups.items() if names}


def _of_five(electrode: str, covers_parietal: bool) -> str:
    site = re.fullmatch(r"(\D+)(\d+)h?", electrode)  # the midline has no number
    if site is None or site[1] not in _LOBES or (site[1] == "P" and not covers_parietal):
        return CENTRE
    (lobe, lowest), number = _LOBES[site[1]], int(site[2])
    return f"{'left' if number % 2 else 'right'} {lobe}" if number >= lowest else CENTRE


class RegionRows(nn.Module):
    """Lays a cap's electrodes out as rows, region by region. `shuffled` deals them at random, keeping the sizes."""

    order: Tensor  # (rows,) the electrode in each row
    membership: Tensor  # (rows, regions), one-hot

    def __init__(self, electrodes: Sequence[str], shuffled: bool = False) -> None:
        super().__init__()
        groups = five_regions(electrodes)
        self.names, self.sizes = tuple(groups), [len(names) for names in groups.values()]
        order = torch.tensor([electrodes.index(name) for names in groups.values() for name in names])
        self.register_buffer("order", torch.randperm(len(order)) if shuffled else order)
        membership = torch.eye(len(groups)).repeat_interleave(torch.tensor(self.sizes), dim=0)
        self.register_buffer("membership", membership, persistent=False)

    def __len__(self) -> int:
        return len(self.sizes)

    def mean(self, values: Tensor, present: Tensor | None = None) -> Tensor:
        """(batch, rows, features) -> (batch, regions, features). `present`, ([batch,] rows), is False where masked."""
        if present is None:
            return self._pool(values, torch.mean)
        counted = self._counted(present)
        return self._pool(values * counted, torch.mean) / self._pool(counted.to(values.dtype), torch.mean)

    def max(self, values: Tensor, present: Tensor | None = None) -> Tensor:
        """Like `mean`."""
        return self._pool(values if present is None else values.where(self._counted(present), -torch.inf), torch.amax)

    def _counted(self, present: Tensor) -> Tensor:
        """(batch or 1, rows, 1) the rows that are present, and those of a region that has no others."""
        present = present.view(-1, len(self.order), 1)
        return present | (self.spread(self._pool(present, torch.any).float()) == 0)

    def _pool(self, values: Tensor, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
        return torch.stack([reduce(rows, 1) for rows in values.split(self.sizes, dim=1)], dim=1)

    def spread(self, values: Tensor) -> Tensor:
        """(batch, regions, features) -> (batch, rows, features)"""
        return self.membership @ values


def six_regions(electrodes: Sequence[str]) -> dict[str, list[int]]:
    """Each region that the cap reaches, with its electrodes' indices.

    They run front to back and left to right, so that a convolution does not depend on a file's row order.
    """
    sites, rightwards = nearest_sites(electrodes), positions(electrodes)[:, 0]
    backwards = np.array([list(_ROWS).index(_row(site)) for site in sites])
    regions: dict[str, list[int]] = {region: [] for region in SIX_REGIONS}
    for index in np.lexsort((rightwards, backwards)):
        regions[_of_six(sites[index])].append(int(index))
    return {region: members for region, members in regions.items() if members}


def scalp_neighbours(electrodes: Sequence[str], count: int) -> np.ndarray:
    """(electrodes, electrodes): true for an electrode and its `count` nearest, in both directions."""
    rank = distances(electrodes, electrodes).argsort(axis=1, kind="stable").argsort(axis=1)
    return (rank <= count) | (count >= rank.T)


def _row(name: str) -> str:
    letters = re.split(r"z|\d", name)[0]
    return "O" if letters == "CB" else letters.replace("T", "C")  # FT7 ends row FC, and T7 ends row C


def _of_six(name: str) -> str:
    number = int(re.sub(r"\D", "", name) or 0)
    if number >= _FIRST_TEMPORAL_NUMBER and _row(name) not in _POLAR_ROWS:
        return "left temporal" if number % 2 else "right temporal"
    return _ROWS[_row(name)]


class RegionSlots(nn.Module):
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
    regions = six_regions(electrodes)
    match partition:
        case "flat":
            return {"scalp": [index for members in regions.values() for index in members]}
        case "shuffled":
            dealt = torch.randperm(len(electrodes)).split([len(members) for members in regions.values()])
            return {f"random {number}": members.tolist() for number, members in enumerate(dealt, start=1)}
    return regions
