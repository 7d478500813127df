import itertools
from collections import Counter

import pytest
import torch
from torch.testing import assert_close

from emo_ssl.dsp.caps import DEAP
from emo_ssl.nn.augmentations import TwoViews, electrode_mask, region_mask, time_block_mask
from emo_ssl.nn.regions import RegionRows
from emo_ssl.runner.config import compose_experiment
from tests.plain import bsp_net as plain

SIZES = [5, 5, 4, 4, 14]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def augmentation():
    published = compose_experiment("method=bsp_net", "data=synthetic").method.pretrain.augment

    def build(n_samples=256, sfreq=128, **changes):
        return TwoViews(RegionRows(DEAP).membership, n_samples, sfreq, **dict(published) | changes)

    return build


def test_crops_are_stretched_back_linearly(augmentation):
    x = torch.randn(300, 32, 20)
    x[:, 0] = torch.arange(20)  # this row tells which samples were kept
    cropped, drawn = augmentation(20).crop(x), set()
    for window, view in zip(x, cropped, strict=True):
        start, last = view[0, [0, -1]].round().int().tolist()
        drawn.add((start, last - start + 1))
        assert_close(view, plain.crop(window, start, last - start + 1), atol=1e-4, rtol=0)
    assert drawn == {(start, length) for length in range(16, 21) for start in range(21 - length)}


@pytest.mark.parametrize(("n_samples", "sfreq"), [(256, 128), (125, 250)])
def test_each_band_gets_one_gain(augmentation, n_samples, sfreq):
    x = torch.randn(50, 32, n_samples)
    scaled = augmentation(n_samples, sfreq).scale_bands(x)
    inside_each_band = [hz * n_samples // sfreq for hz in (6, 10, 20, 40)]
    gains = (torch.fft.rfft(scaled).norm(dim=1) / torch.fft.rfft(x).norm(dim=1))[:, inside_each_band]
    assert 0.8 <= gains.min() < 0.82 and 1.18 < gains.max() <= 1.2
    assert (gains.std(dim=1) > 0.01).all()
    for window, view, its_gains in zip(x, scaled, gains, strict=True):
        assert_close(view, plain.scale_bands(window, sfreq, (4, 8, 14, 31, 50), its_gains))


def test_a_tenth_to_a_fifth_of_the_electrodes_drop(augmentation):
    view = augmentation(8).drop_electrodes(torch.ones(200, 32, 8))
    assert torch.equal(view.amin(dim=2), view.amax(dim=2))
    dropped = view[..., 0] == 0
    assert set(dropped.sum(dim=1).tolist()) == {3, 4, 5, 6}
    assert dropped.any(dim=0).all()


def test_noise_is_20_to_25_db_below_each_electrode(augmentation):
    x = torch.randn(60, 32, 256) * torch.logspace(-2, 2, 32)[:, None]
    noise = augmentation().add_noise(x) - x
    snr = -10 * (noise.square().mean(dim=2) / x.square().mean(dim=2)).mean(dim=1).log10()
    assert 19.8 < snr.min() < 20.5 and 24.5 < snr.max() < 25.2


@pytest.mark.parametrize(
    ("rate", "counts", "mean"), [(0.05, {1}, 1), (0.3, {1, 2}, 1.5), (0.5, {2, 3}, 2.5), (0.9, {4}, 4)]
)
def test_regions_are_masked_whole_and_never_all(rate, counts, mean):
    parts = region_mask(torch.empty(2000, 32, 1), rate, RegionRows(DEAP).membership).split(SIZES, dim=1)
    assert all((part == part[:, :1]).all() for part in parts)
    masked = torch.cat([part[:, 0] for part in parts], dim=1)
    assert set(masked.sum(dim=1).tolist()) == counts
    assert masked.float().mean(dim=0).tolist() == pytest.approx([mean / 5] * 5, abs=0.04)


def test_the_other_masks_hide_the_same_share():
    x = torch.empty(200, 32, 16)
    assert (electrode_mask(x, 0.5).sum(dim=1) == 16).all()
    blocks = {tuple(mask.nonzero()[:, 0].tolist()) for mask in time_block_mask(x, 0.5)[:, 0]}
    assert blocks == {tuple(range(start, start + 8)) for start in range(9)}


@pytest.mark.parametrize("always_mask_first", [False, True])
def test_views_come_from_two_different_operators_with_all_pairs_equally_likely(augmentation, always_mask_first):
    augment = augmentation(8, always_mask_first=always_mask_first)
    for code, operator in enumerate(("crop", "scale_bands", "drop_electrodes", "add_noise"), start=2):
        setattr(augment, operator, lambda x, code=code: code * x)
    views = augment(torch.ones(4000, 32, 8))  # the region mask leaves ones, which makes its code 1

    pairs = Counter(tuple(sorted(pair)) for pair in views.x.amax(dim=(2, 3)).T.tolist())
    expected = [pair for pair in itertools.combinations(range(1, 6), 2) if 1 in pair or not always_mask_first]
    assert pairs == pytest.approx(dict.fromkeys(expected, 4000 / len(expected)), rel=0.15)
    assert torch.equal(views.x[0, : views.n_masked, :, :1] == 0, views.region_mask[: views.n_masked])
