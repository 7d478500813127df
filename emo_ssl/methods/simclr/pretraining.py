"""Pretraining: a window's two views should be nearer to each other than to any other view in the batch."""

from typing import Any

from torch import Tensor

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.methods.bsp_net.augmentation import Augmentation
from emo_ssl.methods.bsp_net.encoder import RegionEncoder
from emo_ssl.methods.bsp_net.settings import ContrastSettings, EncoderSettings
from emo_ssl.methods.gscl.loss import SoftContrastiveLoss
from emo_ssl.methods.layers import mlp
from emo_ssl.methods.modules import StageModule


class SimCLRPretraining(StageModule):
    def __init__(self, task: Task, previous: Any, settings: ContrastSettings, encoder: EncoderSettings) -> None:
        super().__init__(task, previous, settings)
        self.encoder = RegionEncoder(task, encoder)
        self.augment = Augmentation(task, self.encoder.regions, settings.augment)
        self.projector = mlp([self.encoder.n_features, *settings.projector])
        self.nt_xent = SoftContrastiveLoss(settings.temperature, alpha=0, sharpness=1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        views = self.augment(self.encoder.prepare(batch.x)).x.transpose(0, 1)  # (batch, 2, rows, samples)
        pooled = self.encoder.region_means(self.encoder(views.flatten(0, 1))).flatten(1)
        loss, partner_is_nearest = self.nt_xent(self.projector(pooled).unflatten(0, (-1, 2)), None)
        return {"loss": loss, "partner_accuracy": partner_is_nearest}
