"""DGCNN (Song et al., 2018): convolution on a learned graph of electrodes. See docs/methods/baselines.md."""

from pydantic import NonNegativeFloat

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.base import Method, Stage, Supervised, Training
from emo_ssl.methods.dgcnn.settings import NetworkSettings


class DGCNN(Method):
    features = "de"

    network: NetworkSettings
    penalty: NonNegativeFloat
    train: Supervised

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.dgcnn.classifier import DGCNNClassifier

        return [
            Training(
                module=DGCNNClassifier,
                settings=self.train,
                arguments={"network": self.network, "penalty": self.penalty},
                sampler=Shuffled(batch_size=self.train.batch_size),
            )
        ]
