"""The cache is right both ways: an edit or damage that matters is noticed, and nothing else costs its contents."""

import importlib
import sys
from pathlib import Path

import pytest

from emo_ssl import fingerprint as code
from emo_ssl.fingerprint import code_digest
from emo_ssl.runner.plan import Plan
from emo_ssl.training import callbacks
from tests import layouts


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return layouts.write_manifest(tmp_path_factory.mktemp("eeg"), 4, 2, electrodes=["Cz", "Pz"])


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Have the keys see one of emo_ssl's modules with an edit."""

    def edit_it(module, old, new):
        source_of, name = code._source_of, f"emo_ssl.{module}"
        text = source_of(name).read_text("utf-8")
        assert old in text
        (tmp_path / "edited.py").write_text(text.replace(old, new), "utf-8")
        monkeypatch.setattr(
            code, "_source_of", lambda each: tmp_path / "edited.py" if each == name else source_of(each)
        )
        monkeypatch.setattr(code, "_modules", {each: read for each, read in code._modules.items() if each != name})

    return edit_it


@pytest.mark.parametrize(
    ("module", "old", "new", "outdated"),
    [
        ("readers.tables", "raise UserError(", 'raise UserError("Sorry. " + ', ""),
        ("dsp.pipeline", "Shorten the window", "Use a shorter window", ""),
        ("console", "refresh_per_second=2", "refresh_per_second=4", ""),
        ("training.callbacks", "CHECKPOINT_EVERY_S = 3.0", "CHECKPOINT_EVERY_S = 9.0", ""),
        ("nn.resnet", "17 layers", "seventeen layers", ""),
        ("nn.resnet", ".mean(dim=(2, 3))", ".amax(dim=(2, 3))", "pretrain classify"),
        ("methods.gscl.modules", "batch: Batch", 'batch: "Batch"', ""),
        ("nn.solvers", "max_iter=300", "max_iter=30", ""),
        ("dsp.filters", "butter(4,", "butter(5,", "store"),  # the stages follow once the signals differ
        ("methods.modules", "*hidden, len(task.classes)], dropout)", "*hidden, len(task.classes)])", "classify"),
        ("nn.dtw", "best = min(", "best = max(", "pretrain classify"),
        ("nn.losses", "import functional as F", "import init as F", "pretrain classify"),
        ("nn.layers", "x.numel() == x.shape[1]", "False", "pretrain classify"),
        ("methods.modules", "lr=fitting.lr,", "lr=2 * fitting.lr,", "pretrain classify"),
        ("data.samplers", "turn[clips] += len(turn)", "pass", "pretrain classify"),
    ],
)
def test_an_edit_outdates_just_what_it_can_change(experiment, table, edit, module, old, new, outdated):
    def keys():
        plan = Plan(experiment("method=gscl", "data=manifest", f"data.root={table}"))
        return dict(
            zip(("store", "pretrain", "classify"), [plan.data.store.file, *plan.keys(plan.folds[0])], strict=True)
        )

    before = keys()
    edit(module, old, new)
    assert [name for name, key in keys().items() if key != before[name]] == outdated.split()


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write a user's modules, and import them afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(code, "_modules", {})

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        forget()
        code._modules.clear()
        importlib.invalidate_caches()
        return importlib.import_module("their_method")

    def forget():
        for name in [name for name in sys.modules if name.startswith("their_")]:
            del sys.modules[name]

    yield write
    forget()


@pytest.mark.parametrize(
    ("imports", "edited"),
    [
        ("from their_loss import WEIGHT", "their_loss.py"),
        ("import their_loss as loss", "their_weights.py"),
        ("def later():\n    from their_loss import WEIGHT", "their_weights.py"),
        ("import importlib\nloss = importlib.import_module('their_loss')", "their_loss.py"),
        ("from their_lab import layers", "their_lab/layers.py"),
        ("from their_lab.layers import *", "their_lab/__init__.py"),
        ("import their_lab.layers", "their_lab/sizes.py"),
        ("from their_folder.loss import WEIGHT", "their_folder/loss.py"),
    ],
)
def test_all_of_a_users_own_code_counts_but_not_its_comments(project, imports, edited):
    files = {
        "their_method.py": f"import numpy\n{imports}\nclass Stage: ...\n",
        "their_loss.py": "from their_weights import WEIGHT\n",
        "their_weights.py": "WEIGHT = 1\n",
        "their_lab/__init__.py": "",
        "their_lab/layers.py": "from . import sizes\n",
        "their_lab/sizes.py": "",
        "their_folder/loss.py": "WEIGHT = 1\n",
    }
    plain, commented, changed = (
        code_digest(project(files | {edited: files[edited] + line}).Stage)
        for line in ("", '"""Why."""  # why', "X = 2")
    )
    assert plain == commented != changed


@pytest.mark.parametrize(
    "loading", ["importlib.import_module(f'their_lab.{name}')", "sys.path.append('their_lab'); import their_loss"]
)
def test_an_import_that_cannot_be_read_off_counts_the_whole_project(project, loading):
    method = f"import importlib, sys\nclass Stage:\n    def losses(self, name):\n        {loading}\n"
    stages = (project({"their_method.py": method, "their_lab/their_loss.py": f"W = {n}"}).Stage for n in (1, 1, 2))
    first, same, edited = map(code_digest, stages)
    assert first == same != edited


def test_the_digest_follows_the_code_that_is_loaded(project, tmp_path):
    method = project({"their_method.py": "import their_loss\nclass Stage: ...", "their_loss.py": "WEIGHT = 1"})
    before = code_digest(method.Stage)
    (tmp_path / "their_loss.py").write_text("WEIGHT = 20")
    assert code_digest(method.Stage) == before
    importlib.reload(method.their_loss)
    assert code_digest(method.Stage) != before


def test_a_notebooks_code_matches_no_past_run():
    stage = type("Stage", (), {"__module__": "a_notebook_cell"})
    assert code_digest(stage) != code_digest(stage)


def zero_the_middle(path: Path):
    content = path.read_bytes()
    third = len(content) // 3
    path.write_bytes(content[:third] + bytes(third) + content[2 * third :])


DAMAGE = [zero_the_middle, lambda path: path.write_bytes(b""), lambda path: path.write_bytes(path.read_bytes()[:-99])]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["weights.safetensors", "checkpoint.ckpt"])
def test_a_damaged_stage_is_trained_again(run, tmp_path, monkeypatch, capsys, name, damage):
    def interrupt(self, trainer, *_):
        if trainer.current_epoch == 1:
            raise KeyboardInterrupt

    settings = "method=mlp", "folds=[0]", "data.seconds=2"
    expected = (run(*settings)[1] / "predictions.csv").read_bytes()
    if name == "checkpoint.ckpt":
        next(tmp_path.glob("cache/stages/*/weights.safetensors")).unlink()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(callbacks.Epochs, "on_train_batch_end", interrupt)
            run(*settings)
    damage(next(tmp_path.glob(f"cache/stages/*/{name}")))
    assert (run(*settings)[1] / "predictions.csv").read_bytes() == expected
    assert f"{name} is damaged" in capsys.readouterr().out
