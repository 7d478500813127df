"""Checking the hardware before any work, and naming the setting to change when it falls short."""

import gc
import os

import torch
from torch import distributed

from emo_ssl.errors import UserError
from emo_ssl.inference.cuda import require_kernels
from emo_ssl.inference.network import choose_device
from emo_ssl.runner.experiment import Experiment
from emo_ssl.training.precision import has_fast_bf16

MOST_PROCESSES_ON_FEW_CORES = 8


def device_for(experiment: Experiment) -> torch.device:
    device, devices = choose_device(experiment.accelerator), experiment.devices
    was_given_a_gpu = os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"
    if device.type == "cpu" and experiment.accelerator == "auto" and was_given_a_gpu:
        raise UserError(
            f"Slurm gave this job a GPU, but torch {torch.__version__} cannot use it. "
            "Install a CUDA build of torch that fits the node, as docs/install.md shows, or set accelerator=cpu."
        )
    if experiment.precision == "bf16" and not _has_bf16(device):
        raise UserError(
            "This GPU has no bf16, which needs an NVIDIA Ampere or newer, or macOS 14. Set precision=float32."
        )
    if devices > 1 and (device.type == "mps" or not distributed.is_available()):
        raise UserError(f"devices={devices} needs CUDA GPUs or CPUs, and torch.distributed. Set devices=1.")
    if device.type == "cuda" and devices > (present := torch.cuda.device_count()):
        raise UserError(f"devices={devices}, but torch finds {present} here. Lower it, or check CUDA_VISIBLE_DEVICES.")
    if device.type == "cuda":
        require_kernels(present if experiment.launcher.name() == "local" else devices)
    elif devices > (most := max(os.cpu_count() or 1, MOST_PROCESSES_ON_FEW_CORES)):
        raise UserError(
            f"devices={devices} would start as many processes, each with its own torch. Use {most} at most."
        )
    return device


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return has_fast_bf16(device)
    return device.type == "cpu" or torch.backends.mps.is_macos_or_newer(14, 0)


def release_gpu_memory() -> None:
    """A Trainer and its module refer to each other, so earlier folds and their data linger until collected."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()
