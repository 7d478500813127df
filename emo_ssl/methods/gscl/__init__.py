"""GSCL: group-level, stimulus-aware soft contrastive learning. docs/methods/gscl.md gives its sources."""

from emo_ssl.data.samplers import StimulusGroups
from emo_ssl.methods.base import ResNetMethod, Training, pretraining_of
from emo_ssl.methods.gscl.settings import GroupContrastSettings


class GSCL(ResNetMethod):
    pretrain: GroupContrastSettings

    def pretraining(self) -> Training:
        from emo_ssl.methods.gscl.modules import GSCLPretraining

        groups = StimulusGroups(clips=self.pretrain.clips, subjects=2 * self.pretrain.group_size)
        return pretraining_of(GSCLPretraining, self.pretrain, groups, self.chosen_backbone())
