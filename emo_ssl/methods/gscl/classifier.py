"""Fine-tuning: the encoder and a fully connected classifier, trained together."""

from typing import Any

from torch import Tensor

from emo_ssl.data.task import Task
from emo_ssl.methods.gscl.encoder import ResNetEncoder
from emo_ssl.methods.gscl.settings import FinetuneSettings
from emo_ssl.methods.layers import mlp
from emo_ssl.methods.modules import Classifier


class GSCLClassifier(Classifier):
    def __init__(self, task: Task, previous: Any, settings: FinetuneSettings, width: int) -> None:
        super().__init__(task, previous, settings)
        self.encoder = ResNetEncoder(width) if previous is None else previous.encoder
        self.head = mlp([self.encoder.n_features, *settings.hidden, len(task.classes)], settings.dropout)

    def embed(self, x: Tensor) -> Tensor:
        return self.encoder.embed(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.embed(x))
