"""Pretraining: two people who watch the same moment should lie close together on the ball."""

from typing import Any

from torch import Tensor, nn

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.methods.hyperbolic.backbone import Backbone
from emo_ssl.methods.hyperbolic.encoder import EntropyEncoder
from emo_ssl.methods.hyperbolic.geometry import choose_geometry
from emo_ssl.methods.hyperbolic.loss import InfoNCE, labelled_cross_entropy
from emo_ssl.methods.hyperbolic.settings import FilterSettings, PretrainSettings
from emo_ssl.methods.modules import StageModule


class HyperbolicPretraining(StageModule):
    def __init__(self, task: Task, previous: Any, settings: PretrainSettings, filters: FilterSettings) -> None:
        super().__init__(task, previous, settings)
        self.settings = settings
        self.backbone = Backbone(task, filters, settings)
        self.contrast = InfoNCE(choose_geometry(settings), settings.temperature)
        if settings.label_weight:
            self.head = nn.Sequential(
                nn.Linear(self.backbone.n_features, settings.head_width),
                nn.ReLU(inplace=True),
                nn.Linear(settings.head_width, len(task.classes)),
            )

    @property
    def encoder(self) -> EntropyEncoder:
        return self.backbone.encoder

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """batch.x is (2, clips, electrodes, samples)."""
        features = self.backbone(batch.x)
        contrastive, partner_is_nearest = self.contrast(features)
        values = {"loss": contrastive, "contrastive_loss": contrastive, "partner_accuracy": partner_is_nearest}
        if self.settings.label_weight:
            values["label_loss"] = labelled_cross_entropy(self.head(features.flatten(0, 1)), batch.label.flatten())
            values["loss"] = contrastive + self.settings.label_weight * values["label_loss"]
        return values
