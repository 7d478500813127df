"""The part of a method's stages that a prediction passes through."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import nn

from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.methods.base import Stage
from emo_ssl.methods.modules import Classifier, Transform, map_windows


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


def task_after(module: nn.Module, task: Task) -> Task:
    return replace(task, shape=(module.n_features,)) if isinstance(module, Transform) else task


def transformed(windows: Windows, transform: nn.Module) -> Windows:
    features = transform(windows.without_labels()).detach().cpu().float().numpy()
    return replace(windows, features=features)
