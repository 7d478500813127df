import json
import pickle
import runpy
import shutil
import sys
from dataclasses import replace
from io import BytesIO

import mne
import numpy as np
import pandas as pd
import pytest
import torch

from emo_ssl import Model, Stream, UserError, compose_experiment, pretrain_encoder
from emo_ssl.data.building import open_store
from emo_ssl.data.loader import gather
from emo_ssl.dsp.caps import DREAMER
from emo_ssl.inference.model import _checksum
from emo_ssl.prepare import prepare
from emo_ssl.readers.synthetic import Synthetic
from emo_ssl.runner.plan import Plan
from emo_ssl.training.ddp import _StoresByPath

SMALL = ["data=synthetic", "data.n_subjects=5", "data.n_stimuli=6", "data.seconds=6"]


def source(name, cap, sfreq, seed):
    keys = {"cap": cap, "sfreq": sfreq, "seed": seed, "n_subjects": 4, "n_stimuli": 3, "seconds": 6}
    return [f"+data@sources.{name}=synthetic", *(f"sources.{name}.{key}={value}" for key, value in keys.items())]


TWO_MORE = [*source("wide", "10-20", 200, 11), *source("back", "[O1,Oz,O2,POz]", 256, 12)]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Six people with six files each. partly.csv has no label for anyone's last file, nor for any of subject 06."""
    folder, rows = tmp_path_factory.mktemp("study"), []
    reader = Synthetic(n_subjects=6, n_stimuli=6, n_classes=2, seconds=4, seed=7)
    catalog = reader.catalog()
    for trial in (trial for each in catalog.sources for trial in reader.read(each, catalog)):
        file = f"{trial.subject}_{trial.number}_raw.fif"
        raw = mne.io.RawArray(1e-6 * trial.signal, mne.create_info(list(DREAMER), 128, "eeg"), verbose="error")
        raw.save(folder / file, verbose="error")
        label = "" if trial.number == 6 or trial.subject == "06" else "ab"[trial.annotations["emotion"]]
        rows.append({"file": file, "subject": trial.subject, "label": label})
    table = pd.DataFrame(rows)
    table.to_csv(folder / "partly.csv", index=False)
    table.query("subject != '01'")[["file", "subject"]].to_csv(folder / "unlabelled.csv", index=False)
    return folder


@pytest.fixture
def settings(tmp_path):
    folders = [f"cache_dir={tmp_path / 'cache'}", f"output_dir={tmp_path / 'encoder'}"]
    return ["budget=smoke", "logger=none", "accelerator=cpu", *folders]


def command(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_module(f"emo_ssl.{name}", run_name="__main__")


def subjects_behind(model, composed):
    """Those whose labelled trials, and those whose unlabelled trials, its card names."""
    trials = open_store(composed.data, composed.preprocessing, composed.cache_dir).trials
    seen = trials[trials["signature"].isin(model.card.trained_on)]
    is_blank = seen["source"].str.contains("^06|_6_")
    return set(seen["subject"][~is_blank]), set(seen["subject"][is_blank])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "also"),
    [("method=simclr", {"06"}), ("method=simclr protocol.transductive=true", None), ("method=de_linear", set())],
)
def test_a_run_pretrains_on_unlabelled_trials_under_the_guard(run, experiment, study, change, also):
    keys = ["data=manifest", f"data.root={study / 'partly.csv'}", "protocol=loso", "folds=[0]", *change.split()]
    results, folder = run(*keys)
    labelled, unlabelled = subjects_behind(Model.load(folder), experiment(*keys))
    assert results["data"]["unlabelled"] == {
        "subjects": 6,
        "trials": 11,
        "windows": 11 * results["data"]["windows"] // 25,
    }
    assert len(Plan(experiment(*keys)).data.splits) == 5
    if also is None:
        assert results["adaptation"] == "unlabelled" and len(unlabelled) == 6
    else:
        assert results["adaptation"] == "none" and labelled == {"02", "03", "04", "05"}
        assert unlabelled - labelled == also and len(unlabelled) == 4 * len(also)  # one of the four validates


@pytest.mark.slow
def test_prepare_counts_unlabelled_trials(experiment, study, capsys):
    for name, expected in (("partly", "Unlabelled: 11 trials"), ("unlabelled", "5 subjects (5 with no label at all)")):
        prepare(experiment("data=manifest", f"data.root={study / name}.csv"))
        assert expected in " ".join(capsys.readouterr().out.split())


def test_the_command_trains_an_encoder_without_labels(monkeypatch, settings, study, run, tmp_path, capsys):
    keys = ["method=bsp_net", "data=manifest", f"data.root={study / 'unlabelled.csv'}", *settings, "logger=csv"]
    command(monkeypatch, "pretrain", *keys)
    encoder, file = tmp_path / "encoder", study / "01_1_raw.fif"
    assert "mbrm" in (encoder / "logs" / "seed0_fold0.csv").read_text()
    command(monkeypatch, "pretrain", *keys)
    assert "already trained" in capsys.readouterr().out

    model = Model.load(encoder)
    command(monkeypatch, "predict", encoder, file, "--embeddings", tmp_path / "e.npy", "--out", tmp_path / "e.csv")
    embeddings = model(file, embeddings=True).embeddings
    np.testing.assert_array_equal(np.load(tmp_path / "e.npy"), embeddings)
    assert len(pd.read_csv(tmp_path / "e.csv")) == len(embeddings) and embeddings.std(axis=0).any()
    for ask in (model, model.calibrate, lambda file: Stream(model, DREAMER, 128)):
        with pytest.raises(UserError, match="is an encoder, so it has no classes"):
            ask(file)
    with pytest.raises(UserError, match="has no classes"):
        _ = model(file, embeddings=True).probabilities

    later = [
        "method=bsp_net",
        "data=manifest",
        f"data.root={study / 'partly.csv'}",
        "protocol=loso",
        f"encoder={encoder}",
    ]
    results, folder = run(*later, "folds=[0]", "method.training=probe", "label_fraction=0.5")
    assert (results["pretraining_labels"], results["extra_labels"]) == ("none", False)
    probe = Model.load(folder)
    assert set(probe.card.trained_on) >= set(model.card.trained_on)
    kept = probe.network.transforms[0].encoder.backbone.state_dict()
    torch.testing.assert_close(kept, model.network.classifier.encoder.backbone.state_dict())
    with pytest.raises(UserError, match="test it on the same subject"):
        run(*later, "folds=[1]")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bsp_net", "gscl", "hyperbolic"])
def test_an_encoder_from_three_caps_embeds_each_as_in_training_and_is_fine_tuned(
    settings, experiment, tmp_path, method
):
    keys = [f"method={method}", *SMALL, *TWO_MORE, *settings]
    model = pretrain_encoder(*keys)
    composed = compose_experiment(*keys, config_name="pretrain")
    windows = Plan(composed).data.dataset.windows
    assert len(model.card.trained_on) == 30 + 12 + 12

    reader = composed.sources["back"]
    *_, trial = reader.read(reader.catalog().sources[-1], reader.catalog())
    prediction = model(trial.signal, electrodes=reader.cap, sfreq=256, embeddings=True)
    expected = model.network.embeddings(windows[windows.trial == windows.trial[-1]])
    np.testing.assert_allclose(prediction.embeddings, expected, atol=1e-3)
    assert any("are masked" in note for note in prediction.notes)

    later = [f"method={method}", f"encoder={tmp_path / 'encoder'}"]
    assert Plan(experiment(*later, "data.seed=3", "data.cap=deap")).data.saved
    with pytest.raises(UserError, match="saved encoder was trained on"):
        Plan(experiment(*later, *SMALL, "data.seed=11", "data.cap=10-20", "data.sfreq=200"))


def test_sources_that_were_aligned_reach_another_rank(settings, tmp_path):
    composed = compose_experiment(
        "method=bsp_net", *SMALL, *TWO_MORE, *settings, "alignment=zscore", config_name="pretrain"
    )
    windows = Plan(composed).data.dataset.windows
    _StoresByPath(file := BytesIO(), tmp_path).dump(windows)
    last = np.array([len(windows) - 1])
    assert len(list(tmp_path.glob("*.float32"))) == 3
    assert torch.equal(gather(pickle.loads(file.getvalue()), last), gather(windows, last))


def test_cross_dataset_takes_several_sources_and_guards_them_all(run, experiment, study):
    keys = ["method=simclr", "protocol=cross_dataset", "folds=[0]", *SMALL, *TWO_MORE]
    results, folder = run(*keys, "data@source=manifest", f"source.root={study / 'unlabelled.csv'}")
    assert {name: each["trials"] for name, each in results["sources"].items()} == {"source": 30, "wide": 12, "back": 12}
    assert len(Model.load(folder).card.trained_on) == 30 + 12 + 12 + 4 * 6
    with pytest.raises(UserError, match="of the source same and"):
        Plan(experiment(*keys, *source("same", "dreamer", 128, 0)))


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ("method=eegnet", "Try method=simclr"),
        ("method.training=scratch", "Leave method.training out"),
        ("protocol=loso", "data.exclude_subjects"),
        ("label_fraction=0.1", "Give it to the later run"),
        ("search=standard", "search does not apply"),
    ],
)
def test_what_pretraining_cannot_do_is_refused(settings, change, remedy):
    with pytest.raises(UserError, match=remedy):
        pretrain_encoder(*SMALL, *settings, change)


def test_a_model_of_an_older_format_still_repeats_the_nearest_electrode(run, tmp_path):
    model = Model.load(run("method=eegnet", "protocol=train_all")[1])
    recorded = tuple(name if name != "O1" else "PO7" for name in DREAMER)
    files = replace(model, card=model.card.model_copy(update={"electrodes": recorded})).files()
    card = json.loads(files["model.json"])
    card = {key: value for key, value in card.items() if key not in ("other_sites", "checksum", "format_version")}
    (old := tmp_path / "old").mkdir()
    (old / "weights.safetensors").write_bytes(files["weights.safetensors"])
    stamp = {"format_version": 2, "checksum": _checksum(card, files["weights.safetensors"])}
    (old / "model.json").write_text(json.dumps(stamp | card))
    reader = Synthetic(cap=recorded)
    signal = next(reader.read(reader.catalog().sources[0], reader.catalog())).signal
    expected = model(signal, electrodes=DREAMER, sfreq=128).probabilities
    np.testing.assert_allclose(
        Model.load(old)(signal, electrodes=recorded, sfreq=128).probabilities, expected, atol=1e-6
    )


@pytest.mark.slow
def test_a_test_subjects_other_file_does_not_pass_unnoticed(study, settings, tmp_path):
    table = pd.read_csv(study / "partly.csv", dtype=str).assign(file=lambda rows: f"{study}/" + rows["file"])
    rest = table[table["label"].isna() & (table["subject"] != "01")].assign(subject=lambda rows: rows["subject"].str[1])
    rest[["file", "subject"]].to_csv(tmp_path / "rest.csv", index=False)
    labelled = table.dropna()
    labelled.to_csv(tmp_path / "same.csv", index=False)
    copies = tmp_path / "other"
    shutil.copytree(study, copies)
    for listed in (tmp_path / "beside.csv", copies / "apart.csv"):
        labelled.assign(file=labelled["file"].str.replace(str(study), str(copies))).to_csv(listed, index=False)
    pretrain_encoder("method=simclr", "data=manifest", f"data.root={tmp_path / 'rest.csv'}", *settings)
    card = (tmp_path / "encoder").rglob("model.json")
    assert study.name not in next(card).read_text()

    def notes(listed, *others):
        arguments = ["method=simclr", "data=manifest", f"data.root={tmp_path / listed}", *settings[:-1], *others]
        return " ".join(Plan(compose_experiment(*arguments)).data.dataset.notes)

    encoder = f"encoder={tmp_path / 'encoder'}"
    as_source = "protocol=cross_dataset", "data@source=manifest", f"source.root={tmp_path / 'rest.csv'}"
    for start in ([encoder], as_source):
        with pytest.raises(UserError, match="other recordings of subject 02, 03, 04, 05 in the same folder"):
            notes("same.csv", *start)
        assert "also has subject 02, 03, 04, 05" in notes("beside.csv", *start)
        assert "encoder" not in notes("other/apart.csv", *start)
    assert "encoder" not in notes("same.csv", encoder, "protocol=loso", "folds=[0]")
    assert "encoder" not in notes("same.csv", encoder, "protocol=trial_split")
