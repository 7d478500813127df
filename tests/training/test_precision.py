from dataclasses import replace

import pytest
import torch
from torch import nn

from emo_ssl import UserError
from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp import caps
from emo_ssl.methods.base import classifying
from emo_ssl.methods.fitting import Supervised
from emo_ssl.methods.modules import Classifier
from emo_ssl.recipes import recipe
from emo_ssl.runner.plan import Plan
from emo_ssl.training import precision, stage
from emo_ssl.training.settings import TrainerSettings

CPU = torch.device("cpu")
GSCL = ["method=gscl", "folds=[0]"]


def precisions(results):
    return {name: used.get("precision") for name, used in results["folds"][0]["training"].items()}


def set_cpu(monkeypatch, **capabilities):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)


@pytest.fixture(autouse=True)
def bf16_cpu(monkeypatch):
    """Any CPU can emulate it, so these tests hold on all."""
    set_cpu(monkeypatch, avx512_bf16=True)
    for name in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"):
        monkeypatch.delenv(name, raising=False)


def test_results_say_what_each_stage_used_also_if_it_came_from_the_cache(run, monkeypatch):
    expected = {"pretrain": None, "classify": "bf16"}
    assert precisions(run(*GSCL, "precision=bf16", "method.pretrain.epochs=0")[0]) == expected
    monkeypatch.delattr(stage, "fit")
    assert precisions(run(*GSCL, "precision=bf16", "method.pretrain.epochs=0")[0]) == expected


def test_only_a_cpu_on_which_onednn_may_use_bf16_counts(monkeypatch):
    for limit, expected in {"ALL": True, "avx512_core_amx": True, "AVX512_CORE_VNNI": False, "AVX2": False}.items():
        monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", limit)
        assert precision.has_fast_bf16(CPU) == expected
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA")
    assert not precision.has_fast_bf16(torch.device("mps"))
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    assert not precision.has_fast_bf16(CPU)
    set_cpu(monkeypatch, avx512_f=True, bf16=True)  # the second is ARM's
    assert not precision.has_fast_bf16(CPU)


@pytest.mark.parametrize(
    ("method", "budget", "batch_shape", "expected"),
    [
        ("gscl", "quick", (8, 4, 32, 256), "bf16"),
        ("region_transformer", "paper", (32, 62, 5), "bf16"),
        ("region_transformer", "quick", (64, 32, 5), "float32"),
        ("dann", "paper", (64, 62, 5), "float32"),
    ],
)
def test_the_size_of_a_stages_products_decides_and_choosing_changes_nothing(method, budget, batch_shape, expected):
    shape = batch_shape[-2:]
    task = Task({32: caps.DEAP, 62: caps.SEED}[shape[0]], 128, shape, ("a", "b"), "de" if shape[1] == 5 else "signals")
    module = recipe(method, budget).method.stages()[0].build(task)
    batch = Batch(torch.randn(batch_shape), torch.randint(2, batch_shape[:-2]))
    before = [value.clone() for value in (torch.get_rng_state(), *module.state_dict().values())]
    assert precision.faster_precision(module, batch, CPU) == expected
    assert all(map(torch.equal, before, (torch.get_rng_state(), *module.state_dict().values())))


class Own(Classifier):
    """`trouble(module, logits)` runs in every step under a Trainer."""

    trouble = staticmethod(lambda module, logits: None)

    def __init__(self, task, previous, settings):
        super().__init__(task, previous, settings)
        self.layer, self.scale = nn.Linear(task.shape[0], len(task.classes)), 1.0

    def forward(self, x):
        logits = self.layer(x.std(dim=2).log()) * self.scale
        if self._trainer:
            self.trouble(self, logits)
        return logits


@pytest.fixture
def fit(experiment, tmp_path, monkeypatch):
    """Fits `Own` in a folder, as a stage that gains from bf16. Returns the precision on record and the weights."""
    monkeypatch.setitem(precision.BREAK_EVEN_FLOPS, "cpu", 1)
    monkeypatch.setattr(precision, "FEWEST_STEPS", 6)
    plan = Plan(experiment("method=mlp", "folds=[0]"))

    def fit_it(folder, asked="auto", epochs=3):
        own = replace(classifying(Own, Supervised(epochs=epochs, batch_size=8, max_steps=2)), validates=False)
        torch.manual_seed(0)
        module, data = own.build(plan.task(own)), own.datamodule(plan.folds[0].split)
        settings = TrainerSettings(precision=asked)
        fitted = stage.fit_stage(own, module, data, tmp_path / folder, settings, CPU, lambda *_: None)
        assert [row["epoch"] for row in fitted.history] == list(range(epochs))
        return fitted.used["precision"], module.layer.weight.tolist()

    return fit_it


def test_auto_trains_as_the_precision_that_it_records(fit, monkeypatch):
    assert fit("auto") == fit("bf16", "bf16")
    assert fit("auto")[1] != fit("float32", "float32")[1]
    assert fit("short", epochs=2)[0] == "float32"
    monkeypatch.setattr(Own, "allows_bf16", False)
    assert fit("opted out", "bf16") == fit("float32", "float32")


def overflow(module, logits):
    if logits.dtype == torch.bfloat16 and module.current_epoch == 1:
        module.scale = torch.nan  # no weight or buffer


@pytest.mark.parametrize(
    "trouble", [lambda _, logits: logits.detach().numpy(), overflow], ids=["unsupported", "diverges"]
)
def test_a_stage_that_fails_in_bf16_gives_what_float32_gives(fit, monkeypatch, capsys, trouble):
    monkeypatch.setattr(Own, "trouble", staticmethod(trouble))
    assert fit("auto") == fit("float32", "float32")
    assert "in bf16" in capsys.readouterr().out
    with pytest.raises((TypeError, UserError), match=r"BFloat16|diverged"):
        fit("asked for", "bf16")


def interrupt(fit, monkeypatch, folder, error=KeyboardInterrupt):
    def trouble(module, logits):
        if module.current_epoch == 1:
            raise error

    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(Own, "trouble", staticmethod(trouble))
        fit(folder)


@pytest.mark.parametrize("error", [KeyboardInterrupt, torch.OutOfMemoryError, RuntimeError])
def test_a_stage_that_stops_for_another_reason_goes_on_in_bf16(fit, monkeypatch, capsys, error):
    interrupt(fit, monkeypatch, "resumed", error)
    capsys.readouterr()
    assert fit("resumed") == fit("whole", "bf16")
    assert "continuing after epoch 1" in capsys.readouterr().out


def test_a_stage_that_moves_to_another_machine_keeps_its_precision_where_it_can(fit, monkeypatch):
    interrupt(fit, monkeypatch, "began in bf16")
    set_cpu(monkeypatch)
    interrupt(fit, monkeypatch, "began in float32")
    assert fit("began in bf16")[0] == "bf16, then float32"
    set_cpu(monkeypatch, amx_bf16=True)
    assert fit("began in float32") == fit("whole", "float32")
