"""Hyperbolic contrastive pretraining, then learned DE, smoothing and an MLP. See docs/methods/hyperbolic.md."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from emo_ssl.data.windows import Windows
from emo_ssl.methods.backbone import Backbone
from emo_ssl.methods.base import BackboneMethod, Stage, Training, Transformation, classifying
from emo_ssl.methods.fitting import WithHead
from emo_ssl.methods.hyperbolic.sampler import SubjectPairs, ValidationPairs
from emo_ssl.methods.hyperbolic.settings import FilterSettings, LDSSettings, PairContrastSettings
from emo_ssl.settings import Share


class Hyperbolic(BackboneMethod):
    # "pipeline" is the paper's. The others classify each window alone, with no running normalisation or LDS.
    training: Literal["pipeline", "finetune", "scratch", "probe", "supervised_probe", "random_probe"] = "pipeline"  # type: ignore[assignment]
    filters: FilterSettings
    pretrain: PairContrastSettings
    running_decay: Share
    trial_order: Literal["each_last", "shuffled", "presented"]
    lds: LDSSettings
    classify: WithHead

    def own_backbone(self) -> Backbone:
        return Backbone(network="emo_ssl.nn.filter_bank.FilterBank", arguments=dict(self.filters))

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.hyperbolic.modules import FeatureClassifier

        if self.training != "pipeline":
            return super().stages()
        return [self.pretraining(), *self._transformations(), classifying(FeatureClassifier, self.classify)]

    def pretraining(self) -> Training:
        from emo_ssl.methods.hyperbolic.modules import HyperbolicPretraining
        from emo_ssl.nn.filter_bank import FilterBank

        pretrain, backbone = self.pretrain, self.chosen_backbone()
        takes_any_length = issubclass(backbone.network_class(), FilterBank)
        return Training(
            name="pretrain",
            module=HyperbolicPretraining,
            settings=pretrain,
            backbone=backbone,
            sampler=SubjectPairs(clips=pretrain.clips, max_steps=pretrain.max_steps),
            validation_sampler=ValidationPairs(clips=pretrain.clips, steps=pretrain.validation_steps),
            window_and_stride_s=(pretrain.window_s, pretrain.stride_s) if takes_any_length else None,
            labels="available" if pretrain.label_weight else "none",
            pretraining=True,
            aligns_stimuli=True,
        )

    def finetuning(self) -> Training:
        from emo_ssl.methods.hyperbolic.modules import SignalClassifier

        return classifying(SignalClassifier, self.classify, self.chosen_backbone())

    def unadapted(self) -> Self:
        return self.model_copy(update={"running_decay": 1.0})

    def inspect(self, network: Any, windows: Windows) -> dict[str, np.ndarray]:
        if self.training != "pipeline" or self.pretrain.geometry == "cosine":
            return {}
        return {"poincare": network.transforms[0].ball_points(windows)}

    def _transformations(self) -> list[Transformation]:
        from emo_ssl.methods.hyperbolic.transforms import LDS, LearnedEntropy, RunningNorm

        adapts, each_last = self.running_decay < 1, self.trial_order == "each_last"
        stages = [
            Transformation(name="entropy", module=LearnedEntropy),
            Transformation(
                name="normalize",
                module=RunningNorm,
                arguments={"decay": self.running_decay, "each_last": each_last},
                adapts=adapts,
                needs_session=adapts and each_last,
            ),
        ]
        if self.lds.mode != "none":
            whole_trial = self.lds.mode == "whole_trial"
            stages.append(
                Transformation(name="lds", module=LDS, arguments={"settings": self.lds}, uses_whole_trial=whole_trial)
            )
        # One order for all of them, so that the rows of predictions.csv record the order that was normalised.
        return [replace(stage, shuffles_trials=self.trial_order != "presented") for stage in stages]
