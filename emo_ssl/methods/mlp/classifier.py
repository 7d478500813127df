"""The perceptron's network."""

from collections.abc import Sequence
from math import prod
from typing import Any

from torch import Tensor

from emo_ssl.data.task import Task
from emo_ssl.methods.base import Fitting
from emo_ssl.methods.layers import Standardize, mlp
from emo_ssl.methods.modules import Classifier


class MLPClassifier(Classifier):
    def __init__(self, task: Task, previous: Any, settings: Fitting, hidden: Sequence[int]) -> None:
        super().__init__(task, previous, settings)
        self.standardize = Standardize((len(task.electrodes), 1))
        self.layers = mlp([prod(task.shape), *hidden, len(task.classes)])

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(self.standardize(x).flatten(1))
