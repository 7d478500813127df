"""How a stage trains. No torch here, so that configs are checked at once."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from emo_ssl.settings import Settings, Share

LeastSteps = Annotated[int, Field(gt=0, le=100_000)]


class Fitting(Settings):
    """How long and with which optimiser a stage trains. A method's stage settings extend it."""

    epochs: NonNegativeInt
    min_steps: LeastSteps | None = None  # per epoch; few windows are passed over repeatedly
    max_steps: PositiveInt | None = None  # per epoch, so that a small budget stays small on a large dataset
    patience: PositiveInt | None = None  # epochs without a better validation score before stopping
    monitor: Literal["accuracy", "loss", "epoch"] = "accuracy"  # what picks the epoch to keep; "epoch" keeps the last
    optimizer: Literal["adam", "adamw"] = "adam"
    lr: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    lr_decay: Literal["none", "cosine", "cosine_restarts", "halve"] = "none"
    lr_period: PositiveInt = 30  # epochs between restarts or halvings
    warmup_steps: NonNegativeInt = 0  # the learning rate rises over these; validation and patience count only after

    def epochs_to_train(self, *, validates: bool) -> int:
        """A stage that keeps its last epoch ends with its last whole cycle, since a restart unsettles the weights."""
        keeps_last = not validates or self.monitor == "epoch"
        if keeps_last and self.lr_decay == "cosine_restarts" and self.epochs > self.lr_period:
            return self.epochs - self.epochs % self.lr_period
        return self.epochs


class Supervised(Fitting):
    batch_size: PositiveInt
    min_steps: LeastSteps | None = 20  # or with few labels, epochs and patience would last a handful of steps
    blur_subjects: bool = False  # an augmentation against overfitting to the few people in a training set


class Unsupervised(Fitting):
    batch_size: PositiveInt


class WithHead(Supervised):
    """For a perceptron that names the classes."""

    hidden: tuple[PositiveInt, ...]
    dropout: Share
