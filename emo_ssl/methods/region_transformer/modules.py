"""The classifier, and its joint loss."""

from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.methods.fitting import Fitting
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import Classifier, accuracy
from emo_ssl.methods.region_transformer.settings import RegionSettings
from emo_ssl.nn.fast import RegionLinear
from emo_ssl.nn.region_transformer import DualBranch, RegionFusion
from emo_ssl.nn.regions import RegionSlots


class RegionClassifier(Classifier):
    def __init__(
        self,
        task: Task,
        previous: nn.Module | None,
        settings: Fitting,
        network: RegionSettings,
        region_loss_weight: float,
    ) -> None:
        super().__init__(task, previous, settings)
        layout = RegionSlots(task.electrodes, network.regions, network.neighbours)
        self.region_names, self.region_loss_weight = layout.names, region_loss_weight
        self.standardize = Standardize(task.shape)
        sizes = network.model_dump(exclude={"regions", "neighbours", "fusion", "dropout"})
        self.encoder = DualBranch(layout, task.shape[1], **sizes)
        self.dropout = nn.Dropout(network.dropout)
        self.fusion = RegionFusion(len(layout.names), network.width, learned=network.fusion == "attention")
        self.head = nn.Linear(network.width, len(task.classes))
        self.region_heads = RegionLinear(len(layout.names), network.width, len(task.classes))

    def region_vectors(self, x: Tensor) -> Tensor:
        """(batch, electrodes, bands) -> (regions, batch, width)"""
        return self.dropout(self.encoder(self.standardize(x))[0])

    def embed(self, x: Tensor) -> Tensor:
        return self.fusion(self.region_vectors(x))[0]

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.embed(x))

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        vectors = self.region_vectors(batch.x)
        logits = self.head(self.fusion(vectors)[0])
        class_loss = F.cross_entropy(logits, batch.label)
        region_loss = F.cross_entropy(self.region_heads(vectors).flatten(0, 1), batch.label.repeat(len(vectors)))
        return {
            "loss": class_loss + self.region_loss_weight * region_loss,
            "class_loss": class_loss,
            "region_loss": region_loss,
            "accuracy": accuracy(logits, batch.label),
        }

    def explain(self, x: Tensor) -> dict[str, Tensor]:
        """What each window's prediction drew on.

        region_weights: (batch, regions), in the order of `region_names`
        electrode_attention: (batch, electrodes), summing to 1 within each region
        electrode_weights: (batch, electrodes), the product of the two
        """
        vectors, attention = self.encoder(self.standardize(x))
        region_weights = self.fusion(vectors)[1]
        to_electrodes = self.encoder.layout.to_electrodes
        return {
            "region_weights": region_weights,
            "electrode_attention": to_electrodes(attention),
            "electrode_weights": to_electrodes(region_weights.T[..., None] * attention),
        }
