"""Logistic regression, on features or as a probe of a frozen encoder."""

from math import prod
from typing import Any

import torch
from torch import Tensor, nn

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.methods.fitting import Fitting
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import Classifier


class LogisticRegression(Classifier):
    """Standardised inputs and an L2 penalty. One L-BFGS step on the whole training set reaches the optimum."""

    def __init__(self, task: Task, previous: nn.Module | None, settings: Fitting, c: float) -> None:
        super().__init__(task, previous, settings)
        self.standardize = Standardize(task.shape)
        self.linear = nn.Linear(prod(task.shape), len(task.classes))
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        # Two softmax rows share the one weight vector of binary logistic regression, at half its penalty.
        self.penalty = (1.0 if len(task.classes) == 2 else 0.5) / c

    def embed(self, x: Tensor) -> Tensor:
        return self.standardize(x).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # a line search cannot work on three digits
            return self.linear(self.embed(x))

    def training_step(self, batch: Batch) -> Tensor:
        return super().training_step(batch) + self.penalty * self.linear.weight.square().sum() / len(batch.x)

    def configure_optimizers(self) -> Any:
        return torch.optim.LBFGS(self.parameters(), max_iter=300, history_size=10, line_search_fn="strong_wolfe")
