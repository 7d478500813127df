"""The manual's examples, run as they are written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.commands import python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_examples(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)), names)
    return names


def test_the_api_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples("api.md")["prediction"].embeddings.shape == (20, 32)


def test_one_batch_goes_from_file_to_loss(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_examples("one-batch.md")["loss"].isfinite()


def written_out(name, folder):
    """Save the files that a page shows. Returns them, and the arguments of its commands that use them."""
    page = (ROOT / "docs" / name).read_text("utf-8")
    files = dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL))
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return files, [shlex.split(line) for line in re.findall(r"^    python (.*--config-dir.*)", page, re.MULTILINE)]


def test_an_objective_and_a_backbone_come_from_outside_the_package(tmp_path):
    files, (sweep, *_) = written_out("extending.md", tmp_path)
    assert (files["barlow.py"] + files["conf/method/barlow_twins.yaml"]).count("\n") <= 30
    written_out("backbones.md", tmp_path)
    small = ["backbone=tiny_cnn", "budget=smoke", "data.n_subjects=8", "data.seconds=2", "folds=[0]", "logger=none"]
    done = python(*sweep, *small, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for method in ("barlow_twins", "gscl"):
        (weights,) = map(load_file, tmp_path.glob(f"runs/{method}_*/models/*/weights.safetensors"))
        assert weights["classifier.encoder.backbone.0.weight"].shape == (32, 14, 15)


def test_a_method_and_a_dataset_come_from_outside_the_package(tmp_path):
    files, (_, method_command, data_command) = written_out("extending.md", tmp_path)
    assert (files["log_power.py"] + files["conf/method/log_power.yaml"]).count("\n") < 60

    (tmp_path / "recordings").mkdir()
    for subject in range(5):
        eeg = np.random.default_rng(subject).normal(0, 10, (4, 4, 5000))
        eeg[::2, 0] *= 2
        np.savez(tmp_path / "recordings" / f"p{subject}", eeg=eeg, emotion=2 * ["joy", "fear"])
    done = python(*method_command, data_command[-1], "folds=[0]", "logger=none", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "log_power on npz" in done.stdout and float(re.search(r"test: ([\d.]+)%", done.stdout)[1]) > 90


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_an_encoder_is_pretrained_and_gives_features(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len(run_examples("pretraining.md")["features"]) == 5
