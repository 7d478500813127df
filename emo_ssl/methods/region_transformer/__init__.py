"""The region-aware CNN-Transformer. docs/methods/region-transformer.md gives its sources."""

from pydantic import NonNegativeFloat

from emo_ssl.methods.base import Method, Stage, classifying
from emo_ssl.methods.fitting import Supervised
from emo_ssl.methods.region_transformer.settings import RegionSettings


class RegionTransformer(Method):
    features = "de"

    network: RegionSettings
    region_loss_weight: NonNegativeFloat
    train: Supervised

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.region_transformer.modules import RegionClassifier

        return [
            classifying(RegionClassifier, self.train, network=self.network, region_loss_weight=self.region_loss_weight)
        ]
