"""One graph convolution, then fully connected layers."""

from typing import Any

import torch
from torch import Tensor, nn

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.methods.base import Fitting
from emo_ssl.methods.dgcnn.graph import DynamicGraphConvolution
from emo_ssl.methods.dgcnn.settings import NetworkSettings
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import Classifier


class DGCNNClassifier(Classifier):
    def __init__(self, task: Task, previous: Any, settings: Fitting, network: NetworkSettings, penalty: float) -> None:
        super().__init__(task, previous, settings)
        n_electrodes, n_bands = task.shape
        self.penalty = penalty
        self.standardize = Standardize(task.shape)
        self.graph = DynamicGraphConvolution(n_electrodes, n_bands, network.width, network.polynomials)
        self.dropout = nn.Dropout(network.dropout)
        self.hidden = nn.Linear(n_electrodes * network.width, network.hidden)
        self.head = nn.Linear(network.hidden, len(task.classes))

    def embed(self, x: Tensor) -> Tensor:
        nodes = self.graph(self.standardize(x)).relu()  # (batch, electrodes, width)
        return self.hidden(self.dropout(nodes.flatten(1)))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.dropout(self.embed(x)))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        values = super().losses(batch)
        if not self.training:
            return values
        norms = torch.stack([parameter.norm() for parameter in self.parameters()])
        return values | {"class_loss": values["loss"], "loss": values["loss"] + self.penalty * norms.sum()}
