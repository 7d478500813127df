"""The forecast of memory, recomputed activations, and what a run does where memory is short."""

import random
from contextlib import nullcontext
from copy import deepcopy
from itertools import accumulate
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from emo_ssl.errors import UserError
from emo_ssl.methods.baselines.modules import MLPClassifier
from emo_ssl.methods.modules import FineTuning, StageModule
from emo_ssl.runner import forecast as forecasting
from emo_ssl.runner import free_memory, memory
from emo_ssl.runner.forecast import forecast
from emo_ssl.runner.jobs import Run
from emo_ssl.runner.plan import Plan
from emo_ssl.training.recomputing import recomputing
from emo_ssl.training.tracing import take_step

CPU = torch.device("cpu")
GSCL = ["method=gscl", "folds=[0]", "precision=float32", "method.finetune.batch_size=128", "method.width=2"]


@pytest.fixture
def untraced(monkeypatch):
    """For tests that patch a module, which the cache of traces cannot see."""
    monkeypatch.setattr(forecasting, "_traces", {})


def weights(folder):
    return (folder / "models" / "seed0_fold0" / "weights.safetensors").read_bytes()


def recomputed(results):
    return [stage for stage, used in results["folds"][0]["training"].items() if used.get("recomputed")]


def have_free(monkeypatch, n_bytes):
    monkeypatch.setattr(free_memory, "free_bytes", lambda device: int(n_bytes))


def needs(experiment, *overrides):
    """The last stage's bytes, as it is and recomputing."""
    plan = Plan(experiment(*overrides))
    return [forecast(plan, CPU, recomputes=each).stages[-1].peak_bytes for each in (False, True)]


@pytest.mark.parametrize(("precision", "recomputes"), [("float32", False), ("bf16", False), ("float32", True)])
def test_the_forecast_agrees_with_the_allocator_and_the_flop_counter_on_a_whole_batch(
    experiment, precision, recomputes
):
    plan = Plan(experiment(*GSCL, "method.training=scratch", f"precision={precision}"))
    (stage,) = forecast(plan, CPU, recomputes=recomputes).stages
    module = stage.stage.build(plan.task(stage.stage))
    batch = next(iter(plan.loaders(stage.stage, plan.folds[0].split, 0)[0]))
    assert len(batch.x) == stage.n_windows > 50
    with recomputing(module) if recomputes else nullcontext():
        with torch.profiler.profile(profile_memory=True) as profile:
            take_step(module, batch, precision)
        with FlopCounterMode(display=False) as counter:
            take_step(module, batch, precision)
    events = sorted(profile.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    allocated = max(accumulate(event.nbytes() for event in events if event.name() == "[memory]"))
    state = 3 * sum(weight.nbytes for weight in module.parameters())
    assert stage.peak_bytes == pytest.approx(allocated + state + batch.x.nbytes, rel=0.15)
    assert stage.flops == pytest.approx(counter.get_total_flops(), rel=0.01)


def test_stages_after_a_transform_are_forecast_with_the_steps_that_they_take(experiment, run, monkeypatch):
    settings, taken, step = ["method=hyperbolic", "folds=[0]", "method.classify.patience=null"], [], StageModule._step
    stages = forecast(Plan(experiment(*settings)), CPU).stages
    monkeypatch.setattr(StageModule, "_step", lambda *given: taken.append(given[:2]) or step(*given))
    run(*settings)
    counted = [taken.count((module, "train")) for module in dict.fromkeys(module for module, _ in taken)]
    assert [stage.steps for stage in stages] == counted and all(stage.peak_bytes and stage.flops for stage in stages)


def test_forecasting_draws_no_random_number(experiment, untraced, monkeypatch):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    plan, forward = Plan(experiment("method=mlp")), MLPClassifier.forward
    monkeypatch.setattr(MLPClassifier, "forward", lambda self, x: forward(self, x) * random.random() + np.random.rand())  # noqa: NPY002
    before = states()
    assert forecast(plan, CPU).peak_bytes and states() == before


def test_a_module_that_needs_its_trainer_is_trained_unchecked(run, untraced, monkeypatch):
    losses = MLPClassifier.losses
    monkeypatch.setattr(MLPClassifier, "losses", lambda self, batch: self.trainer and losses(self, batch))
    have_free(monkeypatch, 1)
    assert run("method=mlp", "folds=[0]")[0]["metrics"]


@pytest.mark.slow
@pytest.mark.parametrize(("method", "precision"), [("bsp_net", "bf16"), ("region_transformer", "float32")])
def test_recomputing_gives_the_same_weights_to_the_bit(run, tmp_path, method, precision):
    settings = [f"method={method}", f"precision={precision}", "folds=[0]"]
    (plain, first), (ours, second) = run(*settings), run(*settings, "recompute=true", f"cache_dir={tmp_path / 'other'}")
    assert weights(first) == weights(second)
    assert not recomputed(plain) and recomputed(ours) == list(ours["folds"][0]["training"])


def test_only_the_stage_that_does_not_fit_recomputes_and_the_run_stays_the_same(run, experiment, monkeypatch, tmp_path):
    _, folder = run(*GSCL, f"cache_dir={tmp_path / 'other'}")
    have_free(monkeypatch, needs(experiment, *GSCL)[0])
    ours, our_folder = run(*GSCL)
    assert recomputed(ours) == ["classify"] and weights(folder) == weights(our_folder)
    stages = [sorted(path.name for path in (tmp_path / cache / "stages").iterdir()) for cache in ("cache", "other")]
    assert stages[0] == stages[1] and experiment(*GSCL, "recompute=true").identity == experiment(*GSCL).identity


def test_a_last_stage_that_cannot_fit_is_refused_before_the_first_with_a_size_that_does(
    run, experiment, monkeypatch, tmp_path
):
    have_free(monkeypatch, needs(experiment, *GSCL)[1] / 1.5)
    message = (
        r"Stage classify needs \d+ MiB of CPU memory, even if .* MiB are free. Set (method.finetune.batch_size=\d+) "
    )
    with pytest.raises(UserError, match=message) as refusal:
        run(*GSCL)
    assert not (tmp_path / "cache" / "stages").exists()
    assert run(*GSCL, str(refusal.value).split("Set ")[1].split()[0])[0]["metrics"]


def test_a_later_fold_that_cannot_fit_is_refused_before_the_first(run, experiment, monkeypatch, tmp_path):
    settings = ["method=eegnet", "protocol=subject_kfold", "protocol.n_folds=3", "method.train.batch_size=999"]
    plan = Plan(experiment(*settings))
    first, *others = (forecast(plan, CPU, fold).peak_bytes for fold in plan.folds)
    assert max(others) > memory.CLEARLY_PAST * first
    have_free(monkeypatch, first)
    with pytest.raises(UserError, match="Stage classify needs"):
        run(*settings, "recompute=false")
    assert not (tmp_path / "cache" / "stages").exists()


def test_a_slurm_job_checks_its_own_node_before_its_first_stage(experiment, monkeypatch, tmp_path):
    have_free(monkeypatch, needs(experiment, *GSCL)[1] / 1.5)
    (job,) = Run(experiment(*GSCL, "launcher=slurm"))().jobs
    with pytest.raises(UserError, match=r"Stage classify needs .* raise launcher.memory_gb"):
        job()
    assert not (tmp_path / "cache" / "stages").exists()


def test_a_finished_stage_needs_no_room(run, monkeypatch):
    first, _ = run("method=mlp", "folds=[0]")
    have_free(monkeypatch, 1)
    assert run("method=mlp", "folds=[0]")[0]["metrics"] == first["metrics"]


def test_a_search_is_refused_before_its_first_trial_if_a_later_one_cannot_fit(run, experiment, monkeypatch, tmp_path):
    have_free(monkeypatch, needs(experiment, *GSCL)[1] / 1.5)
    (tmp_path / "space.yaml").write_text("space: {method.finetune.batch_size: [8, 128]}")
    with pytest.raises(UserError, match=r"Stage classify needs .* \(now 128\)"):
        run(*GSCL[:-2], GSCL[-1], f"++search.file={tmp_path / 'space.yaml'}")
    assert not (tmp_path / "cache" / "stages").exists()


def test_running_out_of_memory_all_the_same_goes_on_with_recomputing(run, monkeypatch, tmp_path):
    _, folder = run(*GSCL, "logger=csv", f"cache_dir={tmp_path / 'other'}")
    step = FineTuning.training_step

    def short_of_memory(self, batch):
        loss = step(self, batch)
        if self.current_epoch == 1 and "forward" not in vars(self.encoder.backbone.layers):
            raise torch.OutOfMemoryError
        return loss

    monkeypatch.setattr(FineTuning, "training_step", short_of_memory)
    results, retried = run(*GSCL, "logger=csv")
    assert recomputed(results) == ["classify"] and weights(retried) == weights(folder)
    logs = [(each / "logs" / "seed0_fold0.csv").read_text() for each in (folder, retried)]
    assert logs[0] == logs[1]


class Block(nn.Module):
    def __init__(self, quirk):
        super().__init__()
        self.conv = nn.utils.parametrizations.spectral_norm(nn.Conv1d(14, 14, 3, padding=1))
        self.norm, self.dropout, self.quirk = (
            nn.BatchNorm1d(14, momentum=None if quirk == "average" else 0.1),
            nn.Dropout(),
            quirk,
        )

    def forward(self, x):
        x = x.mul_(2) if self.quirk == "overwrites" else x
        y = self.dropout(self.norm(self.conv(x)).relu_())
        return x + (y * (1 + random.random()) if self.quirk == "draws" else y).tanh()


class Own(nn.Module):
    def __init__(self, quirk=None):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv1d(14, 14, 1), nn.BatchNorm1d(14), nn.ReLU(inplace=True), nn.Dropout())
        self.blocks = nn.ModuleList(Block(quirk) for _ in range(3))

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return x.mean(dim=2)


@pytest.mark.parametrize(("quirk", "compiles"), [("average", False), (None, True)])
def test_a_users_blocks_recompute_with_their_state_and_dropout(quirk, compiles):
    plain, x = Own(quirk), torch.randn(4, 14, 16)
    plain.blocks = plain.blocks[:1]
    ours = deepcopy(plain)
    with recomputing(ours):
        for network in (plain, torch.compile(ours, backend="eager") if compiles else ours):
            torch.manual_seed(0)
            for _ in range(2):
                network(x).square().sum().backward()
    torch.compiler.reset()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())
    torch.testing.assert_close(*([weight.grad for weight in each.parameters()] for each in (ours, plain)))


@pytest.mark.parametrize("quirk", [None, "overwrites", "draws"])
def test_blocks_that_would_compute_something_else_the_second_time_never_recompute(
    experiment, untraced, monkeypatch, quirk
):
    monkeypatch.setattr("emo_ssl.methods.backbone.Backbone._network", lambda *_: Own(quirk))
    plain, recomputing = needs(experiment, *GSCL, "method.training=scratch")
    assert plain and (recomputing == 0 if quirk else 0 < recomputing < 0.7 * plain)


def test_a_card_keeps_the_data_only_where_that_leaves_the_stages_room(experiment, monkeypatch):
    plan, card = Plan(experiment(*GSCL)), torch.device("cuda")
    on_cpu = forecast(plan, CPU)
    need = memory.HEADROOM * on_cpu.peak_bytes
    monkeypatch.setattr(memory, "forecast", lambda *_: forecasting.Forecast(card, on_cpu.stages, int(need / 4), 0))
    assert [memory.fit_into(int(need * share), plan, plan.folds[0], card).data_on_device for share in (1.2, 1.3)] == [
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("variables", "cgroup", "limit"),
    [
        ({}, None, 64),
        ({}, 20, 20),
        ({"MEM_PER_NODE": 1}, None, 64),  # a cluster that does not manage memory
        ({"MEM_PER_NODE": 16384}, 20, 16),
        ({"MEM_PER_CPU": 2048, "CPUS_ON_NODE": 4}, None, 8),
    ],
)
def test_free_memory_minds_the_limits_of_a_container_and_of_a_slurm_job(monkeypatch, variables, cgroup, limit):
    gib = 2**30
    monkeypatch.setattr(free_memory.os, "environ", {f"SLURM_{name}": str(value) for name, value in variables.items()})
    monkeypatch.setattr(free_memory.psutil, "virtual_memory", lambda: SimpleNamespace(available=63 * gib))
    monkeypatch.setattr(
        free_memory.psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=4 * gib, shared=3 * gib)
    )
    monkeypatch.setattr(
        free_memory.proclimits, "get_memory_budget", lambda: cgroup and SimpleNamespace(limit=cgroup * gib)
    )
    assert free_memory.free_bytes(CPU) == (limit - 1) * gib
