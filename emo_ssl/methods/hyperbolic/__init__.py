"""Hyperbolic contrastive pretraining, then learned DE, smoothing and an MLP. See docs/methods/hyperbolic.md."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from emo_ssl.data.samplers import Shuffled
from emo_ssl.data.windows import Windows
from emo_ssl.methods.base import PretrainedMethod, Stage, Training, Transformation
from emo_ssl.methods.hyperbolic.sampler import SubjectPairs, ValidationPairs
from emo_ssl.methods.hyperbolic.settings import ClassifySettings, FilterSettings, LDSSettings, PretrainSettings
from emo_ssl.settings import Share


class Hyperbolic(PretrainedMethod):
    # "pipeline" is the paper's. The others classify each window alone, with no running normalisation or LDS.
    training: Literal["pipeline", "finetune", "scratch", "probe", "supervised_probe", "random_probe"] = "pipeline"  # type: ignore[assignment]
    filters: FilterSettings
    pretrain: PretrainSettings
    running_decay: Share
    trial_order: Literal["each_last", "shuffled", "presented"]
    lds: LDSSettings
    classify: ClassifySettings

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.hyperbolic.classifier import FeatureClassifier

        if self.training != "pipeline":
            return super().stages()
        classify = Training(
            module=FeatureClassifier, settings=self.classify, sampler=Shuffled(batch_size=self.classify.batch_size)
        )
        return [self.pretraining(), *self._transformations(), classify]

    def pretraining(self) -> Training:
        from emo_ssl.methods.hyperbolic.pretraining import HyperbolicPretraining

        pretrain = self.pretrain
        return Training(
            name="pretrain",
            module=HyperbolicPretraining,
            settings=pretrain,
            arguments={"filters": self.filters},
            sampler=SubjectPairs(clips=pretrain.clips, max_steps=pretrain.max_steps),
            validation_sampler=ValidationPairs(clips=pretrain.clips, steps=pretrain.validation_steps),
            window_and_stride_s=(pretrain.window_s, pretrain.stride_s),
            labels="available" if pretrain.label_weight else "none",
            pretraining=True,
            aligns_stimuli=True,
        )

    def finetuning(self) -> Training:
        from emo_ssl.methods.hyperbolic.classifier import SignalClassifier

        return Training(
            module=SignalClassifier,
            settings=self.classify,
            arguments={"filters": self.filters},
            sampler=Shuffled(batch_size=self.classify.batch_size),
        )

    def inspect(self, network: Any, windows: Windows) -> dict[str, np.ndarray]:
        from emo_ssl.methods.hyperbolic.ball import ball_points
        from emo_ssl.methods.hyperbolic.geometry import Ball, choose_geometry

        geometry = choose_geometry(self.pretrain)
        if self.training != "pipeline" or not isinstance(geometry, Ball):
            return {}
        return {"poincare": ball_points(network.transforms[0].backbone, geometry, self.pretrain, windows)}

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
