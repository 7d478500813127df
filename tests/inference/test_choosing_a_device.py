"""The decisions made for GPUs, on stand-ins for torch's builds and for the driver."""

import subprocess
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.torch_version import TorchVersion

from emo_ssl import UserError
from emo_ssl.inference import cuda
from emo_ssl.inference.network import choose_device
from emo_ssl.methods.layers import BatchNorm2d
from emo_ssl.runner.devices import device_for

TARGETS = {
    "13.0": ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"],
    "12.6": ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"],
    None: [],
}
CARDS = {"K80": (3, 7), "GTX 1080": (6, 1), "V100": (7, 0), "RTX 4090": (8, 9), "RTX 5090": (12, 0), "Next": (13, 0)}
PINNED = (Path(__file__).parents[2] / "constraints.txt").read_text("utf-8").strip()


def install(build):
    return f"-m pip install {PINNED}+{build} --index-url https://download.pytorch.org/whl/{build}\n"


@pytest.fixture
def machine(monkeypatch):
    def forget():
        cuda.ask_driver.cache_clear()
        cuda._say_once.cache_clear()

    def equip(build, driver, *cards):
        def is_available():
            if build and driver < {"13.0": 580, "12.6": 525}[build]:
                warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old", stacklevel=1)
                return False
            return bool(build and cards)

        def properties(index):
            return SimpleNamespace(name=cards[index], major=CARDS[cards[index]][0], minor=CARDS[cards[index]][1])

        def nvidia_smi(command, **_):
            field = command[1].removeprefix("--query-gpu=")
            if not cards or (field == "compute_cap" and driver < 500):
                raise subprocess.CalledProcessError(2, command)
            answers = {"name": cards[0], "driver_version": f"{driver}.10.01"}
            return SimpleNamespace(stdout=answers.get(field, "{}.{}".format(*CARDS[cards[0]])) + "\n")

        monkeypatch.setattr(torch.version, "cuda", build)
        monkeypatch.setattr(torch.cuda, "is_available", is_available)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(cards))
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: TARGETS[build])
        monkeypatch.setattr(torch.cuda, "get_device_properties", properties)
        monkeypatch.setattr(cuda, "subprocess", SimpleNamespace(**vars(subprocess) | {"run": nvidia_smi}))

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    forget()
    yield equip
    forget()


@pytest.mark.parametrize(
    ("build", "driver", "card"),
    [("13.0", 580, "RTX 4090"), ("13.0", 610, "Next"), ("12.6", 535, "V100"), ("12.6", 580, "GTX 1080")],
)
def test_a_gpu_that_the_build_serves_is_used(machine, build, driver, card):
    machine(build, driver, card)
    assert choose_device("auto").type == "cuda"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("build", "driver", "card", "cause", "remedy"),
    [
        ("13.0", 580, "V100", "no code for this machine's V100. Install", install("cu126")),
        ("13.0", 580, "GTX 1080", "no code for this machine's GTX 1080. Install", install("cu126")),
        ("12.6", 580, "RTX 5090", "no code for this machine's RTX 5090. Install", install("cu130")),
        ("13.0", 550, "RTX 4090", "driver 550 is too old for CUDA 13.0. Install", install("cu126")),
        ("13.0", 570, "RTX 5090", "Update the NVIDIA driver to 580", install("cu130")),
        ("13.0", 470, "V100", "Update the NVIDIA driver to 525", install("cu126")),
        ("13.0", 510, "K80", "No build of torch", "accelerator to cpu"),
    ],
)
def test_a_build_that_does_not_fit_is_refused_with_the_one_that_does(machine, build, driver, card, cause, remedy):
    machine(build, driver, card)
    with pytest.raises(UserError, match=cause) as caught:
        choose_device("auto")
    assert remedy in str(caught.value)
    assert choose_device("cpu").type == "cpu"


def test_the_refusal_comes_before_the_data_are_prepared(machine, run, tmp_path):
    machine("13.0", 580, "V100")
    with pytest.raises(UserError, match="cu126"):
        run("accelerator=auto")
    assert not (tmp_path / "cache" / "stores").exists()


def test_an_old_second_card_matters_only_if_it_would_be_used(machine, experiment):
    machine("13.0", 580, "RTX 4090", "GTX 1080")
    assert device_for(experiment("accelerator=auto")).type == "cuda"
    for setting in ("devices=2", "launcher=local"):
        with pytest.raises(UserError, match="GTX 1080"):
            device_for(experiment("accelerator=auto", setting))


def test_a_cpu_build_beside_a_gpu_says_once_what_to_install(machine, capsys):
    machine(None, 580, "RTX 4090")
    assert choose_device("auto").type == choose_device("auto").type == "cpu"
    assert capsys.readouterr().out.count(install("cu130")) == 1
    with pytest.raises(UserError, match="not a CUDA build"):
        choose_device("cuda")


@pytest.mark.parametrize(("cards", "visible"), [([], "0"), (["V100"], ""), (["V100"], "-1")])
def test_without_a_visible_gpu_the_cpu_is_used_in_silence(machine, monkeypatch, capsys, cards, visible):
    machine("13.0", 470, *cards)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert (choose_device("auto").type, capsys.readouterr().out) == ("cpu", "")


@pytest.mark.parametrize(("version", "chosen"), [("2.11.0", "cpu"), ("2.13.0", "cpu"), ("2.14.0", "mps")])
def test_apples_gpu_is_the_default_only_where_its_batch_norm_is_right(machine, monkeypatch, version, chosen):
    machine(None, 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    assert (choose_device("auto").type, choose_device("mps").type) == (chosen, "mps")


def test_batch_norm_gets_no_channels_last_input_on_apples_gpu():
    class OnMPS(torch.Tensor):
        is_mps = True

    x = torch.arange(120.0).view(2, 3, 4, 5).to(memory_format=torch.channels_last)
    on_cpu, on_mps = BatchNorm2d(3)(x), BatchNorm2d(3)(x.as_subclass(OnMPS))
    assert on_mps.is_contiguous() and not on_cpu.is_contiguous()  # its output has its input's layout
    torch.testing.assert_close(on_mps.as_subclass(torch.Tensor), on_cpu)
