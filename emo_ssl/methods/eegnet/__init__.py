"""EEGNet (Lawhern et al., 2018): a compact CNN on signals. See docs/methods/baselines.md."""

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.base import Method, Stage, Supervised, Training
from emo_ssl.methods.eegnet.settings import NetworkSettings


class EEGNet(Method):
    network: NetworkSettings
    train: Supervised

    @classmethod
    def name(cls) -> str:
        return "eegnet"

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.eegnet.classifier import EEGNetClassifier

        return [
            Training(
                module=EEGNetClassifier,
                settings=self.train,
                arguments={"network": self.network},
                sampler=Shuffled(batch_size=self.train.batch_size),
            )
        ]
