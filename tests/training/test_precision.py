from dataclasses import replace

import pytest
import torch
from submitit.core.utils import UncompletedJobError
from torch import nn

from emo_ssl import UserError
from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp import caps
from emo_ssl.methods.base import classifying
from emo_ssl.methods.fitting import Supervised
from emo_ssl.methods.modules import Classifier
from emo_ssl.nn.capsules import CapsuleHead, route
from emo_ssl.nn.dtw import clip_distances
from emo_ssl.nn.fast import TimeFirstConv
from emo_ssl.nn.filter_bank import FilterBank
from emo_ssl.nn.geometry import FreeRadiusBall
from emo_ssl.nn.losses import InfoNCE, RegionPrototypes, SoftContrastiveLoss
from emo_ssl.nn.region_cnn import Decoder, RegionCNN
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


def test_signals_that_ride_on_an_offset_stay_in_float32():
    module = recipe("mlp").method.stages()[0].build(Task(caps.DEAP, 128, (32, 256), ("a", "b")))
    x, label = 20 * torch.randn(64, 32, 256), torch.randint(2, (64,))
    chosen = [precision.faster_precision(module, Batch(x + offset, label), CPU) for offset in (50, 4000)]
    assert chosen == ["bf16", "float32"]


DELICATE = {
    "DE": (lambda: FilterBank(4, 128, 3, 2), (4, 4, 64)),
    "whitened DE": (lambda: FilterBank(4, 128, 3, 2, band_passes=True, whitened=True), (4, 4, 64)),
    "ball": (lambda: InfoNCE(FreeRadiusBall(0.1, 2), 0.07), (2, 4, 16)),
    "similarities": (lambda: SoftContrastiveLoss(0.1), (4, 2, 16)),
    "prototypes": (lambda: RegionPrototypes(3, 16, 0.1, 0.99), (4, 3, 16)),
    "DTW": (lambda: clip_distances, (3, 2, 4, 16)),
}


@pytest.mark.parametrize("part", DELICATE)
def test_delicate_parts_compute_in_float32_inside_a_bf16_stage(part):
    def output(bf16):
        torch.manual_seed(0)
        layer, x = DELICATE[part][0](), torch.randn(DELICATE[part][1])
        with torch.autocast("cpu", enabled=bf16):
            return layer(x)

    torch.testing.assert_close(output(True), output(False), atol=0, rtol=0)


def test_capsules_are_routed_in_float32_inside_a_bf16_stage():
    head, features = CapsuleHead((4, 4, 8), 3, planes=8), torch.randn(2, 4, 4, 8)
    with torch.autocast("cpu"):
        capsules, primary = head(features), head.primary_capsules(features)
    torch.testing.assert_close(capsules, route(torch.einsum("bpi,pcoi->bcpo", primary, head.weight), 3))


@pytest.mark.parametrize("n_windows", [3, 12])
def test_the_forms_that_only_bf16_takes_give_the_same_values_and_gradients(n_windows):
    """Small whole numbers are exact in bf16."""
    convolution, network = TimeFirstConv(2, 3, (5, 1), (2, 1)), RegionCNN(caps.DEAP, width=2)
    upsampling = Decoder((4, 7, 2), 56).upsample[0]
    for weight in (convolution.weight, *upsampling.parameters()):
        weight.data.random_(-2, 3)
    distinct = torch.rand(n_windows, 32, 4, 2).argsort(dim=2).float()  # (batch, rows, steps, planes)
    distinct += 4 * torch.arange(32)[:, None, None]
    cases = [
        (lambda x: convolution.to(x.dtype)(x), torch.randint(-3, 4, (n_windows, 2, 4, 7)).float()),
        (lambda x: upsampling.to(x.dtype)(x), torch.randint(-3, 4, (n_windows, 2, 4, 7)).float()),
        (lambda x: network.region_summaries(x)[..., 2:], distinct),
    ]
    for function, x in cases:
        found = []
        for each in (x.requires_grad_(), x.detach().bfloat16().requires_grad_()):
            y = function(each)
            found.append([y.float(), torch.autograd.grad(y, each, y.detach().sign())[0].float()])
        torch.testing.assert_close(*found, atol=0, rtol=0)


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


@pytest.mark.parametrize("error", [KeyboardInterrupt, torch.OutOfMemoryError, UncompletedJobError, RuntimeError])
def test_a_stage_that_stops_for_another_reason_goes_on_in_bf16(fit, monkeypatch, capsys, error):
    interrupt(fit, monkeypatch, "resumed", error)
    assert ("in float32" in capsys.readouterr().out) == (error is RuntimeError)  # which then fails alike
    assert fit("resumed") == fit("whole", "bf16")
    assert "continuing after epoch 1" in capsys.readouterr().out


def test_a_stage_that_moves_to_another_machine_keeps_its_precision_where_it_can(fit, monkeypatch):
    interrupt(fit, monkeypatch, "began in bf16")
    set_cpu(monkeypatch)
    interrupt(fit, monkeypatch, "began in float32")
    assert fit("began in bf16")[0] == "bf16, then float32"
    set_cpu(monkeypatch, amx_bf16=True)
    assert fit("began in float32") == fit("whole", "float32")
