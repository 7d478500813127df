"""A feature extractor that serves a label predictor and works against a domain discriminator."""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.methods.base import Fitting
from emo_ssl.methods.dann.reversal import GradientReversal
from emo_ssl.methods.dann.settings import NetworkSettings, ReversalSettings
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import Classifier, accuracy


def _hidden_layers(widths: Sequence[int], dropout: float) -> nn.Sequential:
    """Without batch norm, so that test windows reach the weights through the reversed gradient alone."""
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(n_in, n_out), nn.ReLU(), nn.Dropout(dropout)) for n_in, n_out in pairwise(widths))
    )


def _head(widths: Sequence[int], n_out: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(_hidden_layers(widths, dropout), nn.Linear(widths[-1], n_out))


class DANNClassifier(Classifier):
    def __init__(
        self, task: Task, previous: Any, settings: Fitting, network: NetworkSettings, reversal: ReversalSettings
    ) -> None:
        super().__init__(task, previous, settings)
        n_features = network.extractor[-1]
        self.standardize = Standardize(task.shape)
        self.extractor = _hidden_layers([prod(task.shape), *network.extractor], network.dropout)
        self.predictor = _head([n_features, *network.predictor], len(task.classes), network.dropout)
        self.reversal = GradientReversal(reversal)
        self.discriminator = _head([n_features, *network.discriminator], 1, network.dropout)

    def embed(self, x: Tensor) -> Tensor:
        return self.extractor(self.standardize(x).flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.predictor(self.embed(x))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # From the trainer's position alone, so a resumed run continues the schedule exactly.
        epochs_done = self.current_epoch + batch_idx / self.trainer.num_training_batches
        self.reversal.set_progress(epochs_done / self.fitting.epochs)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        if batch.target_x is None:
            return super().losses(batch)
        features = self.embed(torch.cat([batch.x, batch.target_x]))
        logits = self.predictor(features[: len(batch.x)])
        class_loss = F.cross_entropy(logits, batch.label)

        domain_logits = self.discriminator(self.reversal(features)).squeeze(1)
        is_target = torch.arange(len(features), device=features.device) >= len(batch.x)
        domain_loss = F.binary_cross_entropy_with_logits(domain_logits, is_target.to(domain_logits.dtype))
        return {
            "loss": class_loss + domain_loss,
            "class_loss": class_loss,
            "domain_loss": domain_loss,
            "accuracy": accuracy(logits, batch.label),
            "domain_accuracy": ((domain_logits > 0) == is_target).float().mean(),
        }

    def diagnostics(self) -> dict[str, float]:
        return {"reversal": self.reversal.factor.item()}
