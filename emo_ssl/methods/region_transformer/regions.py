"""The fixed prior: which electrodes form a region, and which are neighbours."""

import re
from collections.abc import Sequence

import numpy as np

from emo_ssl.dsp.electrodes import distances, nearest_sites, positions

REGIONS = ("frontal", "left temporal", "right temporal", "central", "parietal", "occipital")
# The 10-05 system's rows from front to back, each with the region of its middle.
_ROWS = {
    **dict.fromkeys(("Fp", "AFp", "AF", "AFF", "F", "FFC"), "frontal"),
    **dict.fromkeys(("FC", "FCC", "C", "CCP"), "central"),
    **dict.fromkeys(("CP", "CPP", "P", "PPO"), "parietal"),
    **dict.fromkeys(("PO", "POO", "O", "OI", "I"), "occipital"),
}
_POLAR_ROWS = ("Fp", "AFp", "AF", "PO", "POO", "O", "OI", "I")  # too short to reach the temples
_FIRST_TEMPORAL_NUMBER = 5


def anatomical_regions(electrodes: Sequence[str]) -> dict[str, list[int]]:
    """Each region that the cap reaches, with its electrodes' indices.

    They run front to back and left to right, so that a convolution does not depend on a file's row order.
    """
    sites, rightwards = nearest_sites(electrodes), positions(electrodes)[:, 0]
    backwards = np.array([list(_ROWS).index(_row(site)) for site in sites])
    regions: dict[str, list[int]] = {region: [] for region in REGIONS}
    for index in np.lexsort((rightwards, backwards)):
        regions[_region(sites[index])].append(int(index))
    return {region: members for region, members in regions.items() if members}


def scalp_neighbours(electrodes: Sequence[str], count: int) -> np.ndarray:
    """(electrodes, electrodes): true for an electrode and its `count` nearest, in both directions."""
    rank = distances(electrodes, electrodes).argsort(axis=1, kind="stable").argsort(axis=1)
    return (rank <= count) | (count >= rank.T)


def _row(name: str) -> str:
    letters = re.split(r"z|\d", name)[0]
    return "O" if letters == "CB" else letters.replace("T", "C")  # FT7 ends row FC, and T7 ends row C


def _region(name: str) -> str:
    number = int(re.sub(r"\D", "", name) or 0)
    if number >= _FIRST_TEMPORAL_NUMBER and _row(name) not in _POLAR_ROWS:
        return "left temporal" if number % 2 else "right temporal"
    return _ROWS[_row(name)]
