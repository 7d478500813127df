"""make gpu-check, on the CPU at smoke size. Its child is forked, and so takes over what a test has patched."""

import os
import re
import sys
import time
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.gpu_check import agreement, checks, command
from emo_ssl.inference.network import Network
from emo_ssl.methods.base import Training
from emo_ssl.runner.forecast import resized, stand_in_loader, untrained
from emo_ssl.runner.plan import Plan

pytestmark = pytest.mark.skipif(sys.platform != "linux" or torch.cuda.is_available(), reason="it forks")


@pytest.fixture
def check(tmp_path, capsys):
    def run(*arguments):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        try:
            code = command.main([*arguments, "--log", str(tmp_path / "log")], fork=True)
        finally:
            torch.set_num_threads(threads)
        said = capsys.readouterr().out
        return code, dict(re.findall(r"^\| (\S+) \| (\S+) \| \d+ \|", said, re.MULTILINE)), said

    return run


@pytest.mark.slow
def test_each_kind_of_check_passes(check):
    names = ["hyperbolic", "step:gscl", "bf16", "recompute", "resume", "predict", "side-by-side", "fall-back"]
    names += ["compile", "speed:region"]
    code, results, said = check("--cpu", *names)
    assert results == dict.fromkeys(names, "pass") and code == 0, said
    assert said.startswith("No GPU was tested") and f"torch {torch.__version__}" in said


def test_wrong_predictions_and_gradients_fail(check, monkeypatch):
    probabilities, take_step, errors = Network.probabilities, checks.take_step, iter(range(1000))

    def ever_steeper(*arguments):
        loss, gradient = take_step(*arguments)
        return loss, gradient * 1.1 ** next(errors)

    monkeypatch.setattr(Network, "probabilities", lambda *given: probabilities(*given) + 0.002 * next(errors))
    monkeypatch.setattr(checks, "take_step", ever_steeper)
    code, results, said = check("--cpu", "mlp", "step:region_transformer")
    assert (code, set(results.values())) == (1, {"FAIL"})
    assert "differ from the CPU's by 2e-03" in said and "gradient by 1e-01" in said


def test_a_failure_a_crash_and_a_hang_leave_the_next_check_a_clean_process(check, monkeypatch, tmp_path):
    errors = []

    def poison(rig):
        errors.append("CUDA error: an illegal | memory access\nand advice")
        raise RuntimeError(errors[0])

    own = {"poison": poison, "crash": lambda _: os._exit(1), "hang": lambda _: time.sleep(60)}
    monkeypatch.setattr(checks, "CHECKS", own | {"next": lambda _: f"{len(errors)} errors"})
    monkeypatch.setattr(command, "LONGEST_CHECK_S", 2)
    code, results, said = check("--cpu", "poison", "next", "crash", "hang")
    assert (code, results) == (1, dict.fromkeys(own, "FAIL") | {"next": "pass"})
    assert "| 0 errors |" in said and "illegal / memory access |" in said
    assert "Traceback" in (tmp_path / "log").read_text()


def test_the_time_limit_is_kept_and_says_what_it_skipped(check, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", {"slow": lambda _: time.sleep(60), "late": lambda _: "ran"})
    code, results, said = check("--cpu", "--minutes", "0.03")
    assert (code, results) == (3, {"slow": "skipped", "late": "skipped"}) and 'CHECKS="slow late"' in said


@pytest.mark.parametrize(("arguments", "message"), [([], "NVIDIA"), (["--cpu", "resum"], "Did you mean 'resume'")])
def test_without_a_gpu_or_with_a_typo_it_says_so_in_one_line(check, arguments, message):
    code, _, said = check(*arguments)
    assert code == 2 and message in said and said.count("\n") == 1


def test_a_peak_past_the_forecast_fails_and_nan_never_passes():
    assert checks.within_forecast(10 * 2**30, 9 * 2**30) == "peak 10.0 GiB, forecast 9.0 GiB"
    with pytest.raises(AssertionError, match="too low"):
        checks.within_forecast(13 * 2**30, 9 * 2**30)
    with pytest.raises(AssertionError):
        agreement.require_same_step("", (1.0, [1.0, torch.nan]), (1.0, [1.0, 1.0]), "bf16")


@pytest.mark.parametrize("method", checks.PAPERS)
def test_a_compared_step_draws_nothing_on_the_device(experiment, monkeypatch, method):
    class Draws(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **kwargs or {})
            if torch.Tag.nondeterministic_seeded in func.tags:
                devices.add((result[0] if isinstance(result, tuple) else result).device.type)
            return result

    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know the meta device
    plan, devices, meta = Plan(experiment(f"method={method}")), set(), torch.device("meta")
    for stage, module, _ in list(untrained(plan)):
        if isinstance(stage, Training):
            train, _ = plan.loaders(stage, plan.folds[0].split, 0)
            (batch,) = stand_in_loader(train, module, meta).batches([resized(train, 4)])
            with agreement.DrawnOnCpu(), Draws():
                module.to(meta).train().losses(batch)
    assert devices == {"cpu"}


def test_the_table_begins_with_the_card_and_its_driver(monkeypatch, tmp_path):
    monkeypatch.setattr(checks, "has_usable_cuda", lambda required: True)
    monkeypatch.setattr(checks, "ask_driver", {"driver_version": "580.65"}.get)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(name="A10", major=8, minor=6))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (20 * 2**30, 22 * 2**30))
    described = checks.Rig(False, tmp_path).describe()
    assert described.startswith("A10, compute capability 8.6, 20.0 GiB of 22.0 GiB free. Driver 580.65")
