"""Settings that would take memory without bound are refused before any work."""

import pytest
import torch

from emo_ssl import UserError
from emo_ssl.cli.command import short_errors
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.readers.synthetic import Synthetic
from emo_ssl.runner.devices import device_for
from emo_ssl.runner.overrides import refuse_endless_sweep


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sfreq": 1e6}, "16 times the recordings' 128 Hz"),
        ({"sfreq": 1e-3, "window_s": 1e5}, "from 1 Hz"),
        ({"notch": 1e-6}, "below 10 Hz"),
        ({"band": (1e-9, 40)}, "below 0.001 Hz"),
        ({"features": "de", "bands": [(1e-6, 4)]}, "start at 0.01 Hz"),
        ({"features": "de", "bands": [(8, 8.000001)]}, "be as wide"),
        ({"features": "de", "band": (1, 31.000001)}, "be as wide"),
        ({"window_s": 1e308}, "1,000,000 at most"),
        ({"crop": (-1e308, None)}, "1,000,000 at most"),
    ],
)
def test_extreme_preprocessing_is_refused(settings, cause):
    with pytest.raises(UserError, match=cause):
        Preprocessing(**settings).for_signals(128, None)


def test_preprocessing_at_the_limits_is_accepted():
    settings = Preprocessing(sfreq=2048, notch=10, band=(0.001, 40), features="de", bands=[(0.01, 1), (8, 8.01)])
    assert settings.for_signals(128, None) == settings


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"seconds": 3600, "sfreq": 5000}, "18,000,000 samples"),
        ({"n_subjects": 1000, "n_stimuli": 1000}, "1,000,000 trials"),
        ({"n_subjects": 1000, "seconds": 3600}, "387 GB"),
    ],
)
def test_too_much_synthetic_eeg_is_refused(settings, cause):
    with pytest.raises(UserError, match=cause):
        Synthetic(**settings).catalog()


def test_more_processes_than_the_machine_can_serve_are_refused(experiment):
    with pytest.raises(UserError, match="devices=5000 would start as many processes"):
        device_for(experiment("devices=5000"))


def test_a_sweep_is_counted_without_listing_it():
    refuse_endless_sweep(["-m", "seeds=range(0,500)", "method=gscl,mlp", "folds=[0,1]"])
    for sweep in (["seeds=range(0,10000000000)"], ["seeds=range(0,501)", "method=gscl,mlp"]):
        with pytest.raises(UserError, match="over 1,000 runs"):
            refuse_endless_sweep(sweep)


@pytest.mark.parametrize("allocate", [bytearray, torch.empty])
def test_any_other_lack_of_memory_is_a_short_error(allocate):
    with pytest.raises(SystemExit, match="more memory than is free"), short_errors():
        allocate(2**60)


def test_a_bug_keeps_its_traceback():
    with pytest.raises(RuntimeError, match="size"), short_errors():
        torch.ones(2) + torch.ones(3)
