"""Whether this build of torch can use the machine's NVIDIA GPUs, and which build to install if it cannot."""

import math
import os
import re
import subprocess
import sys
import warnings
from functools import cache

import torch

from emo_ssl.console import say
from emo_ssl.errors import UserError

TORCH = "2.13.0"  # as in constraints.txt; CUDA 12 builds end with 2.14
OLDEST_DRIVER = {"12": 525, "13": 580}  # by CUDA's major version
# PyTorch's builds, newest first, with the lowest and highest compute capability that each serves.
BUILDS = {"cu130": ((7, 5), (12, 9)), "cu126": ((5, 0), (9, 0))}


def has_usable_cuda(*, required: bool) -> bool:
    """Refuses a CUDA build that does not fit the GPU, which would fail in mid-run or leave the GPU idle unnoticed."""
    with warnings.catch_warnings(action="ignore"):  # torch's own account of an old driver
        available = torch.cuda.is_available()
    if available:
        require_kernels(1)
        return True
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")  # the last is Slurm's
    if is_hidden or (driver := _driver()) is None:
        return False
    build, gpu = torch.version.cuda, ask_driver("name")
    problem = f"torch {torch.__version__} cannot use this machine's {gpu}"
    driver_is_old = build is not None and driver < OLDEST_DRIVER.get(build.partition(".")[0], 0)
    if build and not driver_is_old:
        problem += ". Check CUDA_VISIBLE_DEVICES, or restart the machine if its driver was just updated."
    else:
        cause = f"driver {driver} is too old for CUDA {build}" if build else "it is not a CUDA build"
        capability = tuple(map(int, re.findall(r"\d+", ask_driver("compute_cap"))))
        problem += f": {cause}. {_remedy(capability)}"
    if driver_is_old or required:
        raise UserError(f"{problem}\nOr set the accelerator to cpu.")
    _say_once(f"Using the CPU. {problem}")  # a CPU build may well be the user's choice
    return False


def require_kernels(n_gpus: int) -> None:
    """torch calls a GPU available even if the build has no code for it."""
    if torch.version.cuda is None:  # ROCm
        return
    with warnings.catch_warnings(action="ignore"):
        targets = torch.cuda.get_arch_list()
        gpus = [torch.cuda.get_device_properties(index) for index in range(n_gpus)]
    for gpu in gpus:
        capability = (gpu.major, gpu.minor)
        if targets and not any(_runs_on(target, capability) for target in targets):
            raise UserError(
                f"torch {torch.__version__} has no code for this machine's {gpu.name}. {_remedy(capability)}\n"
                "Or pick another card with CUDA_VISIBLE_DEVICES, or set the accelerator to cpu."
            )


def _runs_on(target: str, capability: tuple[int, int]) -> bool:
    """Machine code (sm_86) serves the rest of its generation, and PTX (compute_90) all later ones too."""
    major, minor = divmod(int(re.findall(r"\d+", target)[0]), 10)
    return (major, minor) <= capability and (major == capability[0] or target.startswith("compute"))


def _remedy(capability: tuple[int, ...]) -> str:
    """A driver too old to tell the card's capability leaves it empty."""
    fitting = [name for name, (lowest, highest) in BUILDS.items() if not capability or lowest <= capability <= highest]
    if not fitting:
        return f"No build of torch {TORCH} supports this card."
    driver = _driver() or math.inf  # without nvidia-smi, torch has shown that the driver works
    build = next((name for name in fitting if driver >= OLDEST_DRIVER[name[2:4]]), fitting[-1])
    needed = OLDEST_DRIVER[build[2:4]]
    first = "Install" if driver >= needed else f"Update the NVIDIA driver to {needed} or newer, and install"
    # Without the build in the version, pip would find torch installed already.
    pip = [sys.executable, "-m", "pip", "install", f"torch=={TORCH}+{build}"]
    command = subprocess.list2cmdline([*pip, "--index-url", f"https://download.pytorch.org/whl/{build}"])
    return f"{first} the build that fits:\n  {command}"


def _driver() -> int | None:
    major = ask_driver("driver_version").partition(".")[0]
    return int(major) if major.isdigit() else None


@cache
def ask_driver(field: str) -> str:
    """What nvidia-smi says of the first GPU; nothing if there is none."""
    command = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return answer.stdout.partition("\n")[0].strip()


@cache
def _say_once(message: str) -> None:
    say(message, style="yellow")
