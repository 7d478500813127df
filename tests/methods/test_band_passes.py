import numpy as np
import pytest
import torch
from scipy import signal

from emo_ssl.dsp.caps import SEED
from emo_ssl.nn.band_passes import centres_hz
from emo_ssl.nn.eegnet import EEGNetFeatures
from emo_ssl.nn.filter_bank import FilterBank, whiten
from emo_ssl.nn.region_cnn import RegionCNN
from emo_ssl.nn.resnet import ResNet

FIRST_FILTERS = {
    "resnet": lambda sfreq: ResNet(8, stem_s=1, sfreq=sfreq).layers[0],
    "region_cnn": lambda sfreq: RegionCNN(SEED, 8, stem_s=1, sfreq=sfreq).trunk[0],
    "eegnet": lambda sfreq: EEGNetFeatures(4, 512, sfreq, kernel_s=1, band_passes=True).temporal[0][1],
    "filter_bank": lambda sfreq: FilterBank(4, sfreq, temporal=8, length_s=1, band_passes=True).temporal,
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("sfreq", "highest"), [(64, 25.6), (128, 40), (250, 40)])
@pytest.mark.parametrize("backbone", FIRST_FILTERS)
def test_each_filter_starts_by_passing_its_own_band(backbone, sfreq, highest):
    centres = centres_hz(8, sfreq).numpy()
    assert centres[[0, -1]] == pytest.approx([2, highest], rel=1e-4)
    for centre, kernel in zip(centres, FIRST_FILTERS[backbone](sfreq).weight.detach().flatten(1), strict=True):
        hz, response = signal.freqz(kernel.numpy(), fs=sfreq)
        power = np.abs(response) ** 2
        assert power[np.abs(hz - centre) < 1.5].sum() > 0.98 * power.sum()


@pytest.mark.parametrize("n_samples", [256, 255])
def test_entropy_from_the_spectrum_is_that_of_the_filtered_signal(n_samples):
    bank = FilterBank(3, 128, spatial=None, temporal=6, length_s=1, band_passes=True)
    x = torch.randn(2, 3, n_samples)
    taper = signal.windows.tukey(2 * n_samples + 1, 0.25)[1::2]
    tapered = np.tile(x.numpy() * taper, 2)  # twice over, for a circular convolution
    filtered = signal.convolve(tapered[:, :, None], bank.temporal.weight.detach().numpy()[None, None, :, 0])
    variance = filtered[..., n_samples : 2 * n_samples].var(axis=-1) / np.mean(taper**2)
    np.testing.assert_allclose(bank(x).detach(), 0.5 * np.log(2 * np.pi * np.e * variance).reshape(2, -1), atol=1e-3)


def test_whitening_lifts_a_weak_source_and_ignores_the_gain():
    x = torch.randn(1, 2, 4096) * torch.tensor([[3.0], [1.0]])
    # The steps' variances are 18 and 2, and shrinkage adds a tenth of their mean to each.
    torch.testing.assert_close(whiten(x).var(dim=-1), torch.tensor([[9 / 19, 1 / 3]]), atol=0.03, rtol=0)
    torch.testing.assert_close(whiten(50 * x), whiten(x), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("bf16", [False, True])
def test_flat_and_average_referenced_windows_train_the_whitened_bank(bf16):
    bank, x = FilterBank(4, 128, None, 5, 1, band_passes=True, whitened=True), torch.randn(3, 4, 128)
    x -= x.mean(dim=1, keepdim=True)
    x[0] = 0
    with torch.autocast("cpu", enabled=bf16):
        features = bank(x)
    (features * torch.randn(3, 4 * 5 + 5)).sum().backward()
    assert features.isfinite().all()
    assert all(layer.weight.grad.isfinite().all() for layer in (bank.spatial, bank.temporal))
