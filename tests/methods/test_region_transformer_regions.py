import numpy as np
import pytest
import torch

from emo_ssl.dsp.caps import DEAP, DREAMER, SEED
from emo_ssl.dsp.electrodes import _sites, positions
from emo_ssl.nn.regions import RegionSlots, scalp_neighbours, six_regions


def named_regions(electrodes):
    regions = six_regions(electrodes)
    return {region: " ".join(electrodes[index] for index in members) for region, members in regions.items()}


def test_seed_has_five_regions_of_ten_and_one_of_twelve():
    assert named_regions(SEED) == {
        "frontal": "Fp1 Fpz Fp2 AF3 AF4 F3 F1 Fz F2 F4",
        "left temporal": "F7 F5 FT7 FC5 T7 C5 TP7 CP5 P7 P5",
        "right temporal": "F6 F8 FC6 FT8 C6 T8 CP6 TP8 P6 P8",
        "central": "FC3 FC1 FCz FC2 FC4 C3 C1 Cz C2 C4",
        "parietal": "CP3 CP1 CPz CP2 CP4 P3 P1 Pz P2 P4",
        "occipital": "PO7 PO5 PO3 POz PO4 PO6 PO8 CB1 O1 Oz O2 CB2",
    }


def test_empty_regions_are_dropped():
    assert named_regions(DREAMER) == {
        "frontal": "AF3 AF4 F3 F4",
        "left temporal": "F7 FC5 T7 P7",
        "right temporal": "F8 FC6 T8 P8",
        "occipital": "O1 O2",
    }


def test_regions_ignore_the_order_of_a_files_rows():
    assert named_regions(DEAP) == named_regions(DEAP[::-1])


def test_every_known_electrode_lies_in_one_region_on_the_right_part_of_the_scalp():
    electrodes = tuple(_sites())
    regions = six_regions(electrodes)
    assert sorted(index for members in regions.values() for index in members) == list(range(len(electrodes)))
    rightwards, forwards, _ = positions(electrodes).T
    assert rightwards[regions["left temporal"]].max() < -0.04 < 0.04 < rightwards[regions["right temporal"]].min()
    centres = [forwards[regions[name]].mean() for name in ("occipital", "parietal", "central", "frontal")]
    assert centres == sorted(centres)


def test_neighbours_are_the_nearest_in_both_directions():
    # C4's nearest is T8, or without T8 it is C1, whose own nearest is C3.
    near = scalp_neighbours(["C3", "C1", "C4", "T8"], count=1)
    np.testing.assert_array_equal(near, [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1]])
    near = scalp_neighbours(["C3", "C1", "C4"], count=1)
    np.testing.assert_array_equal(near, [[1, 1, 0], [1, 1, 1], [0, 1, 1]])


@pytest.mark.parametrize(
    ("partition", "sizes"), [("anatomical", [7, 5, 5, 5, 5, 5]), ("shuffled", [7, 5, 5, 5, 5, 5]), ("flat", [32])]
)
def test_slots_hold_every_electrode_once(partition, sizes):
    torch.manual_seed(0)
    layout = RegionSlots(DEAP, partition, neighbours=None)
    x = torch.rand(2, len(DEAP), 1) + 1
    slots = layout.to_slots(x)[..., 0]
    assert (slots[:, 0] != 0).sum(dim=1).tolist() == sizes
    assert torch.equal(layout.to_electrodes(slots), x[..., 0])
