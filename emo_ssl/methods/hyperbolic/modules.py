"""The trained stages. In pretraining, two people who watch the same moment should lie close together on the ball."""

from torch import Tensor, nn
from torch.nn import functional as F

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.data.windows import UNLABELLED
from emo_ssl.errors import UserError
from emo_ssl.methods.fitting import WithHead
from emo_ssl.methods.hyperbolic.settings import PairContrastSettings
from emo_ssl.methods.layers import Encoder
from emo_ssl.methods.modules import Classifier, FineTuning, StageModule
from emo_ssl.nn.filter_bank import DEPTHWISE_TAPS, FilterBank, depthwise_projector, stratified_norm
from emo_ssl.nn.geometry import Ball, Cosine, FixedRadiusBall, FreeRadiusBall
from emo_ssl.nn.layers import BatchNorm1d, mlp
from emo_ssl.nn.losses import InfoNCE


class StratifiedCNN(nn.Module):
    """(subjects, clips, electrodes, samples) -> (subjects, clips, n_features), standardised subject by subject."""

    def __init__(self, task: Task, encoder: Encoder, settings: PairContrastSettings) -> None:
        super().__init__()
        self.encoder, self.settings, self.n_samples = encoder, settings, task.shape[1]
        self.n_features = encoder.n_features
        if isinstance(bank := encoder.backbone, FilterBank):
            self.pool = max(1, round(settings.pool_s * task.sfreq))
            n_steps = self.n_samples // self.pool - DEPTHWISE_TAPS + 1
            if n_steps < 1:
                raise UserError(
                    f"method.pretrain.window_s must be at least {DEPTHWISE_TAPS} times method.pretrain.pool_s. "
                    "Lengthen it."
                )
            self.projector, self.n_features = depthwise_projector(bank), 4 * bank.temporal.out_channels * n_steps

    def forward(self, x: Tensor) -> Tensor:
        subjects_and_clips, x, norms = x.shape[:2], x.flatten(0, 1), self.settings.stratified_norms

        def normalized(place: str, values: Tensor) -> Tensor:
            return stratified_norm(values.unflatten(0, subjects_and_clips)).flatten(0, 1) if place in norms else values

        if isinstance(bank := self.encoder.backbone, FilterBank):
            x = normalized("input", x) if "input" in norms else self.encoder.standardize(x)
            x = self.projector(normalized("pooled", bank.pooled(x, self.pool)))  # (windows, 4 * temporal, 1, steps)
        else:
            x = self.encoder(x).unsqueeze(2)  # (windows, features, 1)
        return normalized("output", x).flatten(1).unflatten(0, subjects_and_clips)


def choose_geometry(settings: PairContrastSettings) -> Cosine | Ball:
    match settings.geometry:
        case "poincare":
            return FixedRadiusBall(settings.curvature)
        case "free_radius":
            return FreeRadiusBall(settings.curvature, settings.max_norm)
        case "cosine":
            return Cosine()


class HyperbolicPretraining(StageModule):
    def __init__(self, task: Task, encoder: Encoder, settings: PairContrastSettings) -> None:
        super().__init__(task, encoder, settings)
        self.settings = settings
        self.cnn = StratifiedCNN(task, encoder, settings)
        self.contrast = InfoNCE(choose_geometry(settings), settings.temperature)
        self.uses_labels = bool(settings.label_weight and task.classes)
        if self.uses_labels:
            self.head = nn.Sequential(
                nn.Linear(self.cnn.n_features, settings.head_width),
                nn.ReLU(inplace=True),
                nn.Linear(settings.head_width, len(task.classes)),
            )

    @property
    def encoder(self) -> Encoder:
        return self.cnn.encoder

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """batch.x is (2, clips, electrodes, samples)."""
        features = self.cnn(batch.x)
        contrastive, partner_is_nearest = self.contrast(features)
        values = {"loss": contrastive, "contrastive_loss": contrastive, "partner_accuracy": partner_is_nearest}
        if self.uses_labels:
            logits, label = self.head(features.flatten(0, 1)).float(), batch.label.flatten()
            total = F.cross_entropy(logits, label, ignore_index=UNLABELLED, reduction="sum")
            values["label_loss"] = total / (label != UNLABELLED).sum().clamp(min=1)
            values["loss"] = contrastive + self.settings.label_weight * values["label_loss"]
        return values


class FeatureClassifier(Classifier):
    def __init__(self, task: Task, previous: nn.Module | None, settings: WithHead) -> None:
        super().__init__(task, previous, settings)
        self.head = mlp([task.shape[0], *settings.hidden, len(task.classes)], settings.dropout)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(x)


class SignalClassifier(FineTuning):
    def __init__(self, task: Task, encoder: Encoder, settings: WithHead) -> None:
        super().__init__(task, encoder, settings, settings.hidden, settings.dropout)
        self.norm = BatchNorm1d(encoder.n_features, affine=False)  # in the running normalisation's place

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.norm(self.embed(x)))
