"""The five brain regions: which electrodes form them, and pooling over them."""

import re
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from emo_ssl.dsp.electrodes import nearest_sites

CENTRE = "parieto-central"
REGIONS = ("left frontal", "right frontal", "left temporal", "right temporal", CENTRE)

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


def group_electrodes(electrodes: Sequence[str]) -> dict[str, list[str]]:
    """The electrodes of each region that has any, for canonical names and in the cap's order."""
    sites = nearest_sites(electrodes)
    # Where P7 and P8 are all that covers the parietal lobe, as on DREAMER's cap, they stand for it.
    covers_parietal = any(re.fullmatch(r"P[1-6z]h?", site) for site in sites)
    groups: dict[str, list[str]] = {region: [] for region in REGIONS}
    for name, site in zip(electrodes, sites, strict=True):
        groups[_region_of(site, covers_parietal)].append(name)
    return {region: names for region, names in groups.items() if names}


def _region_of(electrode: str, covers_parietal: bool) -> str:
    site = re.fullmatch(r"(\D+)(\d+)h?", electrode)  # the midline has no number
    if site is None or site[1] not in _LOBES or (site[1] == "P" and not covers_parietal):
        return CENTRE
    (lobe, lowest), number = _LOBES[site[1]], int(site[2])
    return f"{'left' if number % 2 else 'right'} {lobe}" if number >= lowest else CENTRE


class Regions(nn.Module):
    """Lays a cap's electrodes out as rows, region by region. `shuffled` deals them at random, keeping the sizes."""

    order: Tensor  # (rows,) the electrode in each row
    membership: Tensor  # (rows, regions), one-hot

    def __init__(self, electrodes: Sequence[str], shuffled: bool = False) -> None:
        super().__init__()
        groups = group_electrodes(electrodes)
        self.names, self.sizes = tuple(groups), [len(names) for names in groups.values()]
        order = torch.tensor([electrodes.index(name) for names in groups.values() for name in names])
        self.register_buffer("order", torch.randperm(len(order)) if shuffled else order)
        membership = torch.eye(len(groups)).repeat_interleave(torch.tensor(self.sizes), dim=0)
        self.register_buffer("membership", membership, persistent=False)

    def __len__(self) -> int:
        return len(self.sizes)

    def pool(self, values: Tensor, reduce: Callable[[Tensor, int], Tensor]) -> Tensor:
        """(batch, rows, features) -> (batch, regions, features)"""
        return torch.stack([reduce(rows, 1) for rows in values.split(self.sizes, dim=1)], dim=1)

    def spread(self, values: Tensor) -> Tensor:
        """(batch, regions, features) -> (batch, rows, features)"""
        return self.membership @ values
