"""The part of a method's stages that a prediction passes through."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import nn

from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.inference.cuda import has_usable_cuda
from emo_ssl.methods.base import Stage
from emo_ssl.methods.batched import each_batch, map_windows
from emo_ssl.methods.modules import Classifier, Transform


class Network(nn.Module):
    """The transforms among the stages' modules, then the last module."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        super().__init__()
        assert isinstance(modules[-1], Classifier), "a method's last stage must build a Classifier"
        self.transforms = nn.ModuleList(module for module in modules if isinstance(module, Transform))
        self.classifier = modules[-1]
        self.eval()

    @classmethod
    def untrained(cls, stages: Sequence[Stage], task: Task) -> "Network":
        modules: list[Any] = []
        for stage in stages:
            modules.append(stage.build(task, modules[-1] if modules else None))
            task = task_after(modules[-1], task)
        return cls(modules)

    def inputs(self, windows: Windows) -> Windows:
        """The windows as the classifier takes them."""
        for transform in self.transforms:
            windows = transformed(windows, transform)
        return windows

    def probabilities(self, inputs: Windows) -> np.ndarray:
        """(windows, classes)"""
        return map_windows(self.classifier.probabilities, inputs, self).numpy()

    def embeddings(self, inputs: Windows) -> np.ndarray:
        """(windows, features)"""
        return map_windows(self.classifier.embed, inputs, self).numpy()

    def explanations(self, inputs: Windows) -> dict[str, np.ndarray]:
        """The classifier's further outputs, each (windows, ...)."""
        names = next(each_batch(self.classifier.explain, inputs[:1], self))
        batches = list(each_batch(self.classifier.explain, inputs, self)) if names else []
        return {name: torch.cat([batch[name].cpu() for batch in batches]).numpy() for name in names}


def choose_device(accelerator: str) -> torch.device:
    if accelerator in ("auto", "cuda") and has_usable_cuda(required=accelerator == "cuda"):
        return torch.device("cuda")
    # Before 2.14, batch norm on MPS fails or gives wrong gradients: https://github.com/pytorch/pytorch/issues/175189
    wants_mps = accelerator == "mps" or (accelerator == "auto" and torch.__version__ >= "2.14")
    if wants_mps and torch.backends.mps.is_available():
        return torch.device("mps")
    if accelerator not in ("auto", "cpu"):
        raise UserError(f"torch {torch.__version__} finds no {accelerator} device. Leave the accelerator at auto.")
    return torch.device("cpu")


def serialize(module: nn.Module, metadata: dict[str, str] | None = None) -> bytes:
    """A module's weights and buffers in the safetensors format."""
    state = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    return safetensors.save(state, metadata)


def task_after(module: nn.Module, task: Task) -> Task:
    return replace(task, shape=(module.n_features,), kind="learned") if isinstance(module, Transform) else task


def transformed(windows: Windows, transform: nn.Module) -> Windows:
    if not len(windows):
        return windows
    features = transform(windows.without_labels()).detach().cpu().float().numpy()
    return replace(windows, features=features)
