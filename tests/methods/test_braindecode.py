"""Against the real library, with weights saved here. Without the library, only the refusal is tested."""

import shutil
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from emo_ssl import Model
from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.prepare import prepare
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.runner.disclosure import disclose
from emo_ssl.runner.plan import Plan

needs_extra = pytest.mark.skipif(not find_spec("braindecode"), reason="needs the extra 'braindecode'")
SMALL = {"CBraMod": {"n_layer": 1, "dim_feedforward": 16}, "Labram": {"num_layers": 1, "mlp_ratio": 0.5}}
ONE_FOLD = ("protocol=subject_kfold", "protocol.n_folds=4", "folds=0")


def save(name, folder, seed=0, **data):
    """By default for another cap and a longer window than any test's, as the published weights are."""
    from braindecode import models

    torch.manual_seed(seed)
    model = getattr(models, name)(n_outputs=5, **SMALL.get(name, {}), **(data or {"n_chans": 128, "n_times": 600}))
    model.save_pretrained(folder)
    return model.eval()


def choose(name, folder):
    return "backbone=braindecode", f"backbone.model={name}", f"backbone.pretrained={folder}"


def encoder_for(composed, electrodes, n_samples=200):
    task = Task(electrodes, composed.preprocessing.sfreq, (len(electrodes), n_samples), ("a", "b"))
    return composed.method.stages()[0].build(task).encoder.eval()


def test_without_the_extra_the_error_gives_the_install_command(experiment, monkeypatch):
    monkeypatch.setitem(sys.modules, "braindecode", None)
    with pytest.raises(UserError, match=r'pip install "\.\[braindecode\]"'):
        experiment("backbone=braindecode", "backbone.model=CBraMod")


@needs_extra
@pytest.mark.parametrize("method", ["gscl", "simclr", "hyperbolic"])
def test_cbramod_gets_its_weights_rate_and_unit_under_any_method(experiment, tmp_path, method):
    original, x = save("CBraMod", tmp_path / "a, b"), 20 * torch.randn(2, 3, 200)
    composed = experiment(f"method={method}", *choose("CBraMod", tmp_path / "a, b"))
    assert (composed.preprocessing.sfreq, composed.preprocessing.normalize) == (200, "none")
    assert composed.preprocessing.band[0] > 0
    expected = original(x / 100, return_features=True)["features"].flatten(1)
    torch.testing.assert_close(encoder_for(composed, ("Fz", "Cz", "Pz"))(x), expected)


@needs_extra
def test_labram_gets_each_electrodes_own_embedding_and_a_shorter_window_the_first_seconds(experiment, tmp_path):
    original, x = save("Labram", tmp_path), 20 * torch.randn(2, 3, 200)
    original.temporal_embedding.data = original.temporal_embedding.data[:, :2]
    original.patch_embed[0].n_patchs = 1
    expected = original(x / 100, ch_names=["O2", "FP1", "CZ"], return_features=True)["features"].mean(dim=1)
    encoder = encoder_for(experiment(*choose("LaBraM", tmp_path)), ("O2", "Fp1", "E7@1,-8,100"))
    torch.testing.assert_close(encoder(x), expected)


@needs_extra
def test_another_model_gets_its_saved_channels_in_their_order(experiment, tmp_path):
    channels = [{"ch_name": name} for name in ("CZ", "T3")]
    original, x = save("EEGNet", tmp_path, chs_info=channels, n_times=100, sfreq=100), torch.randn(2, 3, 100)
    with pytest.raises(UserError, match=r"Set backbone\.unit_uv\."):
        experiment(*choose("EEGNet", tmp_path))
    composed = experiment(*choose("EEGNet", tmp_path), "backbone.unit_uv=1")
    assert composed.preprocessing.sfreq == 100
    features = encoder_for(composed, ("T7", "Fz", "Cz"), 100)(x)
    torch.testing.assert_close(original.final_layer(features.view(2, 16, 1, -1)), original(x[:, [2, 0]]))
    with pytest.raises(UserError, match="T3"):
        encoder_for(composed, ("Fz", "Cz"), 100)


@needs_extra
def test_a_hub_name_is_read_from_the_hubs_cache(experiment, tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub/models--lab--net", 40 * "a"
    original = save("CBraMod", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    loaded = encoder_for(experiment(*choose("CBraMod", "lab/net")), ("Fz",)).backbone.model
    assert torch.equal(loaded.proj_out[0].weight, original.proj_out[0].weight)
    with pytest.raises(UserError, match="lab/other is no folder here"):
        experiment(*choose("CBraMod", "lab/other"))


@needs_extra
def test_a_run_keeps_close_to_the_weights_says_whose_they_are_and_saves_a_whole_model(run, experiment, tmp_path):
    original = save("CBraMod", tmp_path / "weights")
    settings = (*choose("CBraMod", tmp_path / "weights"), *ONE_FOLD, "method.pretrain.epochs=0")
    prepare(experiment(*settings))
    stores = set((tmp_path / "cache").glob("stores/*/"))
    results, folder = run(*settings)
    assert len(stores) == 1 and set((tmp_path / "cache").glob("stores/*/")) == stores
    assert (results["external_weights"], results["pretraining_labels"]) == (str(tmp_path / "weights"), "unknown")
    assert "external weights" in [note.word for note in FinishedRun.load(folder).notes]
    assert disclose(Plan(experiment(*settings, f"encoder={folder}")))["external_weights"]

    shutil.rmtree(tmp_path / "weights")
    model = Model.load(folder, "cpu")
    moved = model.network.classifier.encoder.backbone.model.proj_out[0].weight - original.proj_out[0].weight
    assert 0 < moved.abs().max() < 5e-4  # four steps of Adam at 1e-4, and not at the method's 1e-3
    signals = 20 * np.random.default_rng(0).normal(size=(len(model.card.electrodes), 4 * 128))
    assert model(signals, electrodes=model.card.electrodes, sfreq=128).probabilities.shape[0] == 4


@needs_extra
def test_other_weights_in_the_same_folder_change_the_keys(experiment, tmp_path):
    keys = []
    for seed in (0, 0, 1):
        save("CBraMod", tmp_path / "weights", seed)
        plan = Plan(experiment(*choose("CBraMod", tmp_path / "weights"), *ONE_FOLD))
        keys.append(set(plan.keys(plan.folds[0])))
    assert keys[0] == keys[1] and not keys[0] & keys[2]


@needs_extra
@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("backbone.model=CBraMod", "no weights that fit"),
        ("+backbone.num_layers=2", r"no weights that fit blocks\.1"),
        ("preprocessing.window_s=4", "no weights that fit temporal_embedding"),
        ("preprocessing.window_s=1.5", "whole seconds"),
        ("preprocessing.sfreq=128", "works at 200 Hz"),
        ("alignment=zscore", "takes microvolts"),
        ("method.training=scratch", r"method\.pretrain\.epochs=0"),
        ("method.training=random_probe", "means random weights"),
        ("backbone.pretrained=./nowhere", "no model.safetensors"),
        ("backbone.pretrained=null backbone.model=CBraMad", "Did you mean 'CBraMod'"),
    ],
)
def test_what_would_waste_the_weights_is_refused(experiment, tmp_path, override, message):
    save("Labram", tmp_path / "weights")
    with pytest.raises(UserError, match=message):
        Plan(experiment(*choose("Labram", tmp_path / "weights"), *override.split()))
