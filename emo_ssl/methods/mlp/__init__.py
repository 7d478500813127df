"""A perceptron on raw samples. It can memorise waveforms and little else, so a high score from it means a leak."""

from pydantic import PositiveInt

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.base import Method, Stage, Supervised, Training


class MLP(Method):
    hidden: tuple[PositiveInt, ...]
    train: Supervised

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.mlp.classifier import MLPClassifier

        sampler = Shuffled(batch_size=self.train.batch_size)
        return [Training(module=MLPClassifier, settings=self.train, sampler=sampler, arguments={"hidden": self.hidden})]
