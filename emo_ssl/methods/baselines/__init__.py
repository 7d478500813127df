"""The baselines. docs/methods/baselines.md gives their sources."""

from dataclasses import replace

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.backbone import Backbone
from emo_ssl.methods.base import (
    BackboneMethod,
    Method,
    Stage,
    Training,
    classifying,
    logistic_regression,
    pretraining_of,
)
from emo_ssl.methods.baselines.settings import DANNSettings, DGCNNSettings, EEGNetSettings, ReversalSettings
from emo_ssl.methods.bsp_net import finetuning_with_capsules
from emo_ssl.methods.bsp_net.settings import ContrastSettings, EncoderSettings, FinetuneSettings
from emo_ssl.methods.fitting import Supervised


class DELinear(Method):
    """The baseline to beat: logistic regression on differential entropy."""

    features = "de"

    c: PositiveFloat

    def stages(self) -> list[Stage]:
        return [logistic_regression(self.c)]


class MLP(Method):
    """A perceptron on raw samples. It can memorise waveforms and little else, so a high score from it means a leak."""

    hidden: tuple[PositiveInt, ...]
    train: Supervised

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.baselines.modules import MLPClassifier

        return [classifying(MLPClassifier, self.train, hidden=self.hidden)]


class EEGNet(Method):
    """Lawhern et al. (2018): a compact CNN on signals."""

    network: EEGNetSettings
    train: Supervised

    @classmethod
    def name(cls) -> str:
        return "eegnet"

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.baselines.modules import EEGNetClassifier

        backbone = Backbone(network="emo_ssl.nn.eegnet.EEGNetFeatures", arguments=dict(self.network), scaling="zscore")
        return [classifying(EEGNetClassifier, self.train, backbone)]


class DGCNN(Method):
    """Song et al. (2018): convolution on a learned graph of electrodes."""

    features = "de"

    network: DGCNNSettings
    penalty: NonNegativeFloat
    train: Supervised

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.baselines.modules import DGCNNClassifier

        return [classifying(DGCNNClassifier, self.train, network=self.network, penalty=self.penalty)]


class DANN(Method):
    """Ganin et al. (2016): features that do not tell test data from training data."""

    features = "de"

    network: DANNSettings
    reversal: ReversalSettings
    train: Supervised

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.baselines.modules import DANNClassifier

        return [
            replace(classifying(DANNClassifier, self.train, network=self.network, schedule=self.reversal), adapts=True)
        ]


class SimCLR(BackboneMethod):
    """Chen et al. (2020): instance contrast. Its encoder, augmentations and head are by default those of BSP-Net."""

    encoder: EncoderSettings
    pretrain: ContrastSettings
    finetune: FinetuneSettings

    @classmethod
    def name(cls) -> str:
        return "simclr"

    def own_backbone(self) -> Backbone:
        return self.encoder.region_cnn()

    def chosen_backbone(self) -> Backbone:
        return self.encoder.around(super().chosen_backbone())

    def pretraining(self) -> Training:
        from emo_ssl.methods.baselines.modules import SimCLRPretraining

        sampler = Shuffled(batch_size=self.pretrain.batch_size)
        return pretraining_of(SimCLRPretraining, self.pretrain, sampler, self.chosen_backbone())

    def finetuning(self) -> Training:
        return finetuning_with_capsules(self.finetune, self.chosen_backbone())
