"""The baselines. docs/methods/baselines.md gives their sources."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.backbone import Backbone
from emo_ssl.methods.base import (
    BackboneMethod,
    Method,
    Stage,
    Training,
    classifying,
    pretraining_of,
    solving,
)
from emo_ssl.methods.baselines.settings import Band, DANNSettings, DGCNNSettings, EEGNetSettings, ReversalSettings
from emo_ssl.methods.bsp_net import finetuning_with_capsules
from emo_ssl.methods.bsp_net.settings import ContrastSettings, EncoderSettings, FinetuneSettings
from emo_ssl.methods.fitting import Supervised
from emo_ssl.methods.gscl import GSCL
from emo_ssl.methods.hyperbolic import Hyperbolic


class DELinear(Method):
    """The baseline to beat: logistic regression on differential entropy."""

    features = "de"

    def stages(self) -> list[Stage]:
        return [self.readout([])]


class SpectrumLinear(Method):
    """Logistic regression on each electrode's log power in narrow bands."""

    band: Band
    step_hz: PositiveFloat

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.baselines.classical import SpectrumClassifier

        return [solving(SpectrumClassifier, c=self.c, band=self.band, step_hz=self.step_hz)]


class Riemann(Method):
    """Barachant et al. (2013): logistic regression on covariances in the tangent space."""

    bands: Annotated[tuple[Band, ...], Field(min_length=1, max_length=50)]
    components: PositiveInt

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.baselines.classical import RiemannClassifier

        return [solving(RiemannClassifier, c=self.c, bands=self.bands, components=self.components)]


class Auto(Method):
    """Linear models on many kinds of feature, selected, weighted and calibrated on inner folds."""

    features = "either"

    @field_validator("c")
    @classmethod
    def _has_no_penalty(cls, c: float | None) -> None:
        if c:
            raise ValueError("auto chooses a penalty for each of its models. Leave it out, or choose another method.")

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.baselines.classical import AutoClassifier

        return [solving(AutoClassifier)]

    def readout(self, earlier: Sequence[Stage]) -> Training:
        from emo_ssl.methods.linear import Ensemble

        return solving(Ensemble)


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


class SGMC(GSCL):
    """Kan et al. (2022): GSCL's parent, which has neither its learnable shuffle nor its soft weights."""


class CLISA(Hyperbolic):
    """Shen et al. (2023): the hyperbolic pipeline's parent, which contrasts by cosine and pretrains without labels."""


class Conformer(Method):
    """Song et al. (2023): convolution, then self-attention. The network is braindecode's."""

    network: dict[str, Any]
    train: Supervised

    def stages(self) -> list[Stage]:
        return _from_braindecode("Braindecode", self.network | {"model": "EEGConformer"}, self.train)


class TSception(Method):
    """Ding et al. (2020): kernels of three lengths, and one for each hemisphere. The network is braindecode's."""

    network: dict[str, Any]
    train: Supervised

    @classmethod
    def name(cls) -> str:
        return "tsception"

    def stages(self) -> list[Stage]:
        return _from_braindecode("TSceptionFeatures", self.network, self.train)


def _from_braindecode(network: str, arguments: dict[str, Any], train: Supervised) -> list[Stage]:
    from emo_ssl.methods.modules import FineTuning

    backbone = Backbone(network=f"emo_ssl.nn.braindecode.{network}", arguments=arguments)
    return [classifying(FineTuning, train, backbone, hidden=())]
