"""The region-aware CNN-Transformer. See docs/methods/region-transformer.md."""

from pydantic import NonNegativeFloat

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.base import Method, Stage, Supervised, Training
from emo_ssl.methods.region_transformer.settings import NetworkSettings


class RegionTransformer(Method):
    features = "de"

    network: NetworkSettings
    region_loss_weight: NonNegativeFloat
    train: Supervised

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.region_transformer.classifier import RegionClassifier

        return [
            Training(
                module=RegionClassifier,
                settings=self.train,
                arguments={"network": self.network, "region_loss_weight": self.region_loss_weight},
                sampler=Shuffled(batch_size=self.train.batch_size),
            )
        ]
