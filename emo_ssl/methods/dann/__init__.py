"""DANN (Ganin et al., 2016): features that do not tell test data from training data. See docs/methods/baselines.md."""

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.base import Method, Stage, Supervised, Training
from emo_ssl.methods.dann.settings import NetworkSettings, ReversalSettings


class DANN(Method):
    features = "de"

    network: NetworkSettings
    reversal: ReversalSettings
    train: Supervised

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.dann.classifier import DANNClassifier

        return [
            Training(
                module=DANNClassifier,
                settings=self.train,
                arguments={"network": self.network, "reversal": self.reversal},
                sampler=Shuffled(batch_size=self.train.batch_size),
                adapts=True,
            )
        ]
