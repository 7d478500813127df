"""The baselines' trained stages."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.methods.baselines.settings import DANNSettings, DGCNNSettings, ReversalSettings
from emo_ssl.methods.bsp_net.settings import ContrastSettings
from emo_ssl.methods.fitting import Fitting
from emo_ssl.methods.layers import Encoder, Standardize
from emo_ssl.methods.modules import Classifier, EncoderClassifier, Objective, accuracy
from emo_ssl.nn.augmentations import TwoViews
from emo_ssl.nn.graph import DynamicGraphConvolution
from emo_ssl.nn.layers import GradientReversal, mlp
from emo_ssl.nn.losses import SoftContrastiveLoss
from emo_ssl.nn.region_cnn import RegionNetwork
from emo_ssl.nn.regions import RegionRows

SPATIAL_MAX_NORM, HEAD_MAX_NORM = 1.0, 0.25  # EEGNet's


class MLPClassifier(Classifier):
    def __init__(self, task: Task, previous: nn.Module | None, settings: Fitting, hidden: Sequence[int]) -> None:
        super().__init__(task, previous, settings)
        self.standardize = Standardize((len(task.electrodes), 1))
        self.layers = mlp([math.prod(task.shape), *hidden, len(task.classes)])

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(self.standardize(x).flatten(1))


class EEGNetClassifier(EncoderClassifier):
    def __init__(self, task: Task, encoder: Encoder, settings: Fitting) -> None:
        super().__init__(task, encoder, settings)
        self.head = nn.Linear(encoder.n_features, len(task.classes))

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        with torch.no_grad():
            self.get_parameter("encoder.backbone.spatial.weight").renorm_(2, 0, SPATIAL_MAX_NORM)
            self.get_parameter("head.weight").renorm_(2, 0, HEAD_MAX_NORM)


class DGCNNClassifier(Classifier):
    def __init__(
        self, task: Task, previous: nn.Module | None, settings: Fitting, network: DGCNNSettings, penalty: float
    ) -> None:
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
        if not self.penalty:
            return values | {"class_loss": values["loss"]}
        norms = torch.stack([parameter.norm() for parameter in self.parameters()])
        return values | {"class_loss": values["loss"], "loss": values["loss"] + self.penalty * norms.sum()}


def _hidden_layers(widths: Sequence[int], dropout: float) -> nn.Sequential:
    """Without batch norm, so that test windows reach the weights through the reversed gradient alone."""
    return nn.Sequential(
        *(nn.Sequential(nn.Linear(n_in, n_out), nn.ReLU(), nn.Dropout(dropout)) for n_in, n_out in pairwise(widths))
    )


def _head(widths: Sequence[int], n_out: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(_hidden_layers(widths, dropout), nn.Linear(widths[-1], n_out))


class DANNClassifier(Classifier):
    def __init__(
        self,
        task: Task,
        previous: nn.Module | None,
        settings: Fitting,
        network: DANNSettings,
        schedule: ReversalSettings,
    ) -> None:
        super().__init__(task, previous, settings)
        n_features = network.extractor[-1]
        self.standardize = Standardize(task.shape)
        self.extractor = _hidden_layers([math.prod(task.shape), *network.extractor], network.dropout)
        self.predictor = _head([n_features, *network.predictor], len(task.classes), network.dropout)
        self.reversal, self.schedule = GradientReversal(), schedule
        self.discriminator = _head([n_features, *network.discriminator], 1, network.dropout)

    def embed(self, x: Tensor) -> Tensor:
        return self.extractor(self.standardize(x).flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.predictor(self.embed(x))

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        # From the trainer's position alone, so a resumed run continues the schedule exactly.
        epochs_done = self.current_epoch + batch_idx / self.trainer.num_training_batches
        self.set_progress(epochs_done / self.fitting.epochs)

    def set_progress(self, progress: float) -> None:
        """`progress` runs from 0 to 1 over the training."""
        rise = 2 / (1 + math.exp(-self.schedule.steepness * progress)) - 1
        self.reversal.factor.fill_(self.schedule.strength * rise)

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


class SimCLRPretraining(Objective):
    """A window's two views should be nearer to each other than to any other view in the batch."""

    def __init__(self, task: Task, encoder: Encoder, settings: ContrastSettings) -> None:
        super().__init__(task, encoder, settings)
        backbone = encoder.backbone
        regions = backbone.regions if isinstance(backbone, RegionNetwork) else RegionRows(task.electrodes)
        of_electrode = regions.membership[regions.order.argsort()]
        self.augment = TwoViews(of_electrode, task.shape[1], task.sfreq, **dict(settings.augment))
        self.projector = mlp([encoder.n_features, *settings.projector])
        self.nt_xent = SoftContrastiveLoss(settings.temperature)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        views = self.augment(self.encoder.standardize(batch.x)).x.transpose(0, 1)  # (batch, 2, electrodes, samples)
        projected = self.projector(self.encoder.features(views.flatten(0, 1), batch.present))
        loss, partner_is_nearest = self.nt_xent(projected.unflatten(0, (-1, 2)))
        return {"loss": loss, "partner_accuracy": partner_is_nearest}
