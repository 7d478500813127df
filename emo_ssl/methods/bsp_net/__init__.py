"""BSP-Net: self-supervised pretraining with a prior of five brain regions. See docs/methods/bsp-net.md."""

from __future__ import annotations

from typing import TYPE_CHECKING

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.base import PretrainedMethod, Training
from emo_ssl.methods.bsp_net.settings import ContrastSettings, EncoderSettings, FinetuneSettings, PretrainSettings

if TYPE_CHECKING:
    from emo_ssl.methods.modules import StageModule


class RegionEncoderMethod(PretrainedMethod):
    """BSP-Net's encoder and fine-tuning. A subclass chooses the pretraining objective."""

    encoder: EncoderSettings
    pretrain: ContrastSettings
    finetune: FinetuneSettings

    def pretraining_with(self, module: type[StageModule]) -> Training:
        return Training(
            name="pretrain",
            module=module,
            settings=self.pretrain,
            arguments={"encoder": self.encoder},
            sampler=Shuffled(batch_size=self.pretrain.batch_size),
            labels="none",
            pretraining=True,
            validates=False,
        )

    def finetuning(self) -> Training:
        from emo_ssl.methods.bsp_net.classifier import CapsuleClassifier, PlainClassifier

        return Training(
            module=CapsuleClassifier if self.finetune.head == "capsules" else PlainClassifier,
            settings=self.finetune,
            arguments={"encoder": self.encoder},
            sampler=Shuffled(batch_size=self.finetune.batch_size),
        )


class BSPNet(RegionEncoderMethod):
    pretrain: PretrainSettings

    def pretraining(self) -> Training:
        from emo_ssl.methods.bsp_net.pretraining import BSPNetPretraining

        return self.pretraining_with(BSPNetPretraining)
