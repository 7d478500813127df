"""Pretraining: groups of people who saw the same second should have the same embedding."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.methods.gscl.settings import GroupContrastSettings
from emo_ssl.methods.layers import Encoder
from emo_ssl.methods.modules import Objective
from emo_ssl.nn.augmentations import LearnableShuffle, crossover, pair_at_random
from emo_ssl.nn.dtw import clip_distances
from emo_ssl.nn.layers import mlp
from emo_ssl.nn.losses import SoftContrastiveLoss


class GSCLPretraining(Objective):
    def __init__(self, task: Task, encoder: Encoder, settings: GroupContrastSettings) -> None:
        super().__init__(task, encoder, settings)
        if max(settings.shuffle_segments, default=0) > task.shape[1]:
            raise UserError(f"method.pretrain.shuffle_segments exceeds a window's {task.shape[1]} samples. Lower it.")
        self.settings = settings
        self.shuffle = nn.Sequential(*map(LearnableShuffle, settings.shuffle_segments))
        self.projector = mlp([encoder.n_features, *settings.projector])
        self.contrast = SoftContrastiveLoss(
            settings.temperature,
            settings.alpha,
            settings.sharpness,
            resist_outliers=settings.resist_outliers,
            constant_weights=settings.constant_weights,
        )

    def derivation(self) -> Callable[[Tensor], Tensor] | None:
        return partial(clip_distances, distance=self.settings.distance) if self.settings.alpha else None

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """batch.x is (clips, 2 * group_size, electrodes, samples)."""
        distances = batch.derived
        if distances is None and (measure := self.derivation()):  # under a plain Trainer
            distances = measure(batch.x)
        groups = pair_at_random(self.encoder.standardize(batch.x))  # (clips, 2, group_size, electrodes, samples)
        groups = self.shuffle(crossover(groups) if self.settings.crossover else groups)
        features = self.encoder.features(groups.flatten(0, 2), batch.present)
        members = self.projector(features).unflatten(0, groups.shape[:3])
        loss, partner_is_nearest = self.contrast(members.amax(dim=2), distances)
        return {"loss": loss, "partner_accuracy": partner_is_nearest}

    def diagnostics(self) -> dict[str, float]:
        # Trained on the encoder's own loss, the shuffle can drift to the identity; these curves would show it.
        return {
            f"shuffle{layer}_{name}{index}": value
            for layer, shuffle in enumerate(self.shuffle)
            for name, values in shuffle.named_parameters()
            for index, value in enumerate(values.tolist())
        }
