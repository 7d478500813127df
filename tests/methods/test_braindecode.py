"""Against the real library, with weights saved here. Those tests skip where it is absent."""

import shutil
import sys
from argparse import Namespace
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from emo_ssl import Model, study
from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.nn.braindecode import by_hemisphere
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
    with pytest.raises(UserError, match=r'pip install -e "\.\[braindecode\]"'):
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


def test_tsception_gets_the_left_electrodes_and_then_their_mirror_images():
    assert by_hemisphere(["O2", "Fz", "F3", "T7", "Fp1", "O1", "F4", "Fp2", "Cz"]) == [
        "F3",
        "Fp1",
        "O1",
        "F4",
        "Fp2",
        "O2",
    ]
    deap = (
        "Fp1 AF3 F3 F7 FC5 FC1 C3 T7 CP5 CP1 P3 P7 PO3 O1 Oz Pz Fp2 AF4 Fz F4 F8 FC6 FC2 Cz C4 T8 CP6 CP2 P4 P8 PO4 O2"
    )
    assert by_hemisphere(deap.split()) == [name for name in deap.split() if not name.endswith("z")]
    with pytest.raises(UserError, match="left and right pairs"):
        by_hemisphere(["Fz", "F3", "Cz"])


@needs_extra
@pytest.mark.parametrize(
    ("method", "name", "options"), [("tsception", "TSception", {}), ("conformer", "EEGConformer", {"num_heads": 5})]
)
def test_a_baseline_is_the_librarys_whole_network(experiment, method, name, options):
    from braindecode import models

    original = getattr(models, name)(n_chans=2, n_times=256, sfreq=128, n_outputs=2, **options).eval()
    (stage,) = experiment(f"method={method}", "budget=paper").method.stages()
    ours = stage.build(Task(("F3", "F4"), 128, (2, 256), ("a", "b"))).eval()
    assert not ours.encoder.backbone.load_pretrained(original.state_dict())
    ours.head[0].load_state_dict(original.final_layer.state_dict())
    x = torch.randn(3, 2, 256)
    torch.testing.assert_close(ours(x), original(x - x.mean(dim=2, keepdim=True)))


@pytest.mark.slow
def test_a_study_without_the_extra_finishes_its_other_runs_and_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "braindecode.models.util", None)
    (tmp_path / "own.yaml").write_text("title: Own\naxes:\n  method: [tsception, conformer, de_linear]\n")
    overrides = ["data=synthetic", "data.n_subjects=8", "data.seconds=4", "budget=smoke", "logger=none", *ONE_FOLD]
    overrides += [f"cache_dir={tmp_path}", f"output_dir={tmp_path / 'study'}"]
    with pytest.raises(UserError, match=r'2 of 3 runs failed\.(\n.*pip install -e "\.\[braindecode\]"){2}'):
        study.main(
            Namespace(
                study=str(tmp_path / "own.yaml"), overrides=overrides, only=[], dry_run=False, metrics=[], select=[]
            )
        )
    assert len(list(tmp_path.glob("study/*/results.json"))) == 1 and (tmp_path / "study/report").is_dir()
