"""The MLP: on the pipeline's features, or on an encoder that trains with it."""

from typing import Any

from torch import Tensor

from emo_ssl.data.task import Task
from emo_ssl.methods.hyperbolic.encoder import EntropyEncoder
from emo_ssl.methods.hyperbolic.settings import ClassifySettings, FilterSettings
from emo_ssl.methods.layers import BatchNorm1d, mlp
from emo_ssl.methods.modules import Classifier


class FeatureClassifier(Classifier):
    def __init__(self, task: Task, previous: Any, settings: ClassifySettings) -> None:
        super().__init__(task, previous, settings)
        self.head = mlp([task.shape[0], *settings.hidden, len(task.classes)], settings.dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(x)


class SignalClassifier(Classifier):
    def __init__(self, task: Task, previous: Any, settings: ClassifySettings, filters: FilterSettings) -> None:
        super().__init__(task, previous, settings)
        self.encoder = EntropyEncoder(task, filters) if previous is None else previous.encoder
        self.norm = BatchNorm1d(self.encoder.n_features, affine=False)  # in the running normalisation's place
        self.head = mlp([self.encoder.n_features, *settings.hidden, len(task.classes)], settings.dropout)

    def embed(self, x: Tensor) -> Tensor:
        return self.encoder.embed(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.norm(self.embed(x)))
