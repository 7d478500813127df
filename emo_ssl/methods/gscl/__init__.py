"""GSCL: group-level, stimulus-aware soft contrastive learning. See docs/methods/gscl.md."""

from pydantic import PositiveInt

from emo_ssl.data.samplers import Shuffled, StimulusGroups
from emo_ssl.methods.base import PretrainedMethod, Training
from emo_ssl.methods.gscl.settings import FinetuneSettings, PretrainSettings


class GSCL(PretrainedMethod):
    width: PositiveInt
    pretrain: PretrainSettings
    finetune: FinetuneSettings

    def pretraining(self) -> Training:
        from emo_ssl.methods.gscl.pretraining import GSCLPretraining

        return Training(
            name="pretrain",
            module=GSCLPretraining,
            settings=self.pretrain,
            arguments={"width": self.width},
            sampler=StimulusGroups(clips=self.pretrain.clips, subjects=2 * self.pretrain.group_size),
            labels="none",
            pretraining=True,
            validates=False,
            aligns_stimuli=True,
        )

    def finetuning(self) -> Training:
        from emo_ssl.methods.gscl.classifier import GSCLClassifier

        return Training(
            module=GSCLClassifier,
            settings=self.finetune,
            arguments={"width": self.width},
            sampler=Shuffled(batch_size=self.finetune.batch_size),
        )
