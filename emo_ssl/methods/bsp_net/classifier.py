"""Fine-tuning: the encoder with the capsule head or the plain one, trained together."""

from typing import Any

import torch
from torch import Tensor

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.methods.bsp_net.capsules import CapsuleHead, margin_loss
from emo_ssl.methods.bsp_net.encoder import RegionEncoder
from emo_ssl.methods.bsp_net.settings import EncoderSettings, FinetuneSettings
from emo_ssl.methods.layers import mlp
from emo_ssl.methods.modules import Classifier, accuracy


class _RegionClassifier(Classifier):
    def __init__(self, task: Task, previous: Any, settings: FinetuneSettings, encoder: EncoderSettings) -> None:
        super().__init__(task, previous, settings)
        self.encoder: RegionEncoder = RegionEncoder(task, encoder) if previous is None else previous.encoder

    def embed(self, x: Tensor) -> Tensor:
        return self.encoder.embed(x)

    def explain(self, x: Tensor) -> dict[str, Tensor]:
        return self.encoder.explain(x)


class PlainClassifier(_RegionClassifier):
    def __init__(self, task: Task, previous: Any, settings: FinetuneSettings, encoder: EncoderSettings) -> None:
        super().__init__(task, previous, settings, encoder)
        self.head = mlp([self.encoder.n_features, *settings.plain_hidden, len(task.classes)])

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.embed(x))


class CapsuleClassifier(_RegionClassifier):
    def __init__(self, task: Task, previous: Any, settings: FinetuneSettings, encoder: EncoderSettings) -> None:
        super().__init__(task, previous, settings, encoder)
        self.head = CapsuleHead(self.encoder.feature_shape, len(task.classes), settings.capsules)

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if self.global_step == 0 and self.head.settings.data_init:
            with torch.no_grad():
                self.head.initialise_on(self.encoder(self.encoder.prepare(batch.x)))

    def lengths(self, x: Tensor) -> Tensor:
        """(batch, classes) lengths of the class capsules."""
        return torch.linalg.vector_norm(self.head(self.encoder(self.encoder.prepare(x))), dim=2)

    def forward(self, x: Tensor) -> Tensor:
        """Logits whose softmax is each length's share of their sum."""
        return self.lengths(x).clamp(min=1e-12).log()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        lengths, settings = self.lengths(batch.x), self.head.settings
        loss = margin_loss(lengths, batch.label, settings.margins, settings.absent_weight)
        return {"loss": loss, "accuracy": accuracy(lengths, batch.label)}
