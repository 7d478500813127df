"""What a method is: settings that yield a list of stages. No torch here, so that configs are checked at once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from emo_ssl.data.samplers import InOrder, Sampler, StimulusGroups
from emo_ssl.errors import UserError
from emo_ssl.settings import Component, Settings

if TYPE_CHECKING:
    import numpy as np

    from emo_ssl.data.loader import Loader, TrainingLoader
    from emo_ssl.data.split import Split
    from emo_ssl.data.task import Task
    from emo_ssl.data.windows import Windows
    from emo_ssl.methods.modules import StageModule, Transform

LeastSteps = Annotated[int, Field(gt=0, le=100_000)]
READOUT_C = 0.01  # a strong penalty: the embedding has already been fitted to these training windows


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


@dataclass(frozen=True, kw_only=True)
class Training:
    """A stage that Lightning trains: `module(task, previous, settings, **arguments)` on the sampler's batches.

    The module gets nothing but these fields, and all of them enter the key under which its weights are kept.
    """

    module: type[StageModule]
    settings: Fitting
    sampler: Sampler
    arguments: Mapping[str, Any] = field(default_factory=dict)
    name: str = "classify"  # prefixes its curves; keep "pretrain" and "classify" so that methods compare
    # "required": labelled windows only. "available": all windows, some UNLABELLED. "none": labels withheld.
    labels: Literal["required", "available", "none"] | None = None  # by default "required"; for pretraining "none"
    pretraining: bool = False  # gets the protocol's pretraining windows, which may be another dataset's
    validates: bool = True  # keeps its best epoch on the validation set, rather than its last
    validation_sampler: Sampler | None = None  # by default, in order
    window_and_stride_s: tuple[float, float] | None = None  # where they differ from the preprocessing's
    aligns_stimuli: bool = False  # sees labels through the stimuli, wherever those fix the label
    adapts: bool = False  # its batches carry unlabelled test windows
    takes_encoder: bool = False  # its module's `encoder` starts from the previous stage's

    def narrow(self, task: Task) -> Task:
        """The task as this stage may know it."""
        if self.window_and_stride_s:
            task = replace(task, shape=(task.shape[0], round(self.window_and_stride_s[0] * task.sfreq)))
        return replace(task, classes=()) if self.labels == "none" else task

    def build(self, task: Task, previous: Any = None) -> StageModule:
        module = self.module(self.narrow(task), previous, self.settings, **self.arguments)
        if self.takes_encoder and previous is not None:
            module.take_encoder(previous)
        return module

    def loaders(
        self, split: Split, seed: int = 0, source: tuple[Windows, Windows] | None = None
    ) -> tuple[TrainingLoader, Loader | None]:
        """Training and validation batches, once the guard has passed them. Pretraining prefers those of `source`."""
        from emo_ssl.data.loader import Loader, TrainingLoader

        sides = (split.train, split.validation)
        if self.pretraining:
            sides = source or (split.pretraining_windows(), split.validation)
        train, validation = map(self._as_taken, sides)
        split.guard(train, validation, pretraining=self.pretraining)
        if self.adapts and not len(split.test):
            raise UserError("it adapts to the test subjects, and this protocol has none. Choose another method.")
        target = split.test.without_labels() if self.adapts else None
        return (
            TrainingLoader(train, self.sampler, seed, self.settings.max_steps, target, self.settings.min_steps),
            Loader(validation, self.validation_sampler) if self.validates and len(validation) else None,
        )

    def _as_taken(self, windows: Windows) -> Windows:
        if self.window_and_stride_s and len(windows):
            windows = windows.recut(*self.window_and_stride_s)
            if not len(windows):
                raise UserError(
                    f"it needs {self.window_and_stride_s[0]:g} s in one piece, and these trials or this protocol "
                    "leave none. Shorten that window."
                )
        if self.labels == "available":
            return windows
        return windows.without_labels() if self.labels == "none" else windows.labelled()


@dataclass(frozen=True, kw_only=True)
class Transformation:
    """A stage that is fitted on the training signals, then turns every window into a vector of features."""

    module: type[Transform]
    arguments: Mapping[str, Any] = field(default_factory=dict)
    name: str = "features"
    adapts: bool = False  # a window's features depend on the subject's other trials
    needs_session: bool = False  # without trials of each class beside them, they mislead the classifier
    uses_whole_trial: bool = False  # a window's features depend on later windows of its trial
    shuffles_trials: bool = False  # each subject's trials arrive in their own seeded order

    def build(self, task: Task, previous: Any = None) -> Transform:
        return self.module(replace(task, classes=()), previous, **self.arguments)


Stage = Training | Transformation


class Method(Component):
    features: ClassVar[Literal["signals", "de"]] = "signals"  # the `preprocessing.features` that it takes

    @abstractmethod
    def stages(self) -> list[Stage]:
        """In order; the last one's module is a Classifier. Import the modules here, not at the top."""

    def stages_with(self, alignment: str) -> list[Stage]:
        """The stages; under alignment=embedding, followed by a linear read-out of each session's z-scored embedding."""
        if alignment != "embedding":
            return self.stages()
        from emo_ssl.methods.readout import SessionEmbedding

        embedding = Transformation(name="embed", module=SessionEmbedding, adapts=True, shuffles_trials=True)
        return [*self.stages(), embedding, replace(logistic_regression(READOUT_C), name="readout")]

    def inspect(self, network: Any, windows: Windows) -> dict[str, np.ndarray]:
        """What else a trained Network can tell about these windows, for the report: (windows, ...) arrays."""
        return {}


def logistic_regression(c: float = 1.0) -> Training:
    """The stage that fits a linear classifier to convergence; `c` is scikit-learn's inverse L2 strength."""
    from emo_ssl.methods.linear import LogisticRegression

    everything = InOrder(batch_size=2**31)
    return Training(module=LogisticRegression, settings=Fitting(epochs=1), sampler=everything, arguments={"c": c})


class PretrainedMethod(Method):
    """A method with an encoder to pretrain, and the ways of measuring what the pretraining is worth.

    Both stages' modules have an `encoder`. This class hands it over, and declares the first stage as pretraining.
    """

    training: Literal["finetune", "scratch", "probe", "supervised_probe", "random_probe"] = "finetune"

    @abstractmethod
    def pretraining(self) -> Training: ...

    @abstractmethod
    def finetuning(self) -> Training: ...

    def stages(self) -> list[Stage]:
        from emo_ssl.methods.linear import FrozenEncoder

        finetuning = replace(self.finetuning(), takes_encoder=True)
        probe: list[Stage] = [Transformation(module=FrozenEncoder), logistic_regression()]
        match self.training:
            case "finetune":
                return [_as_pretraining(self.pretraining()), finetuning]
            case "scratch":
                return [finetuning]
            case "probe":
                return [_as_pretraining(self.pretraining()), *probe]
            case "supervised_probe":
                return [replace(finetuning, name="supervise"), *probe]
            case "random_probe":
                untrained = finetuning.settings.model_copy(update={"epochs": 0})
                return [replace(finetuning, name="initialise", settings=untrained), *probe]


def _as_pretraining(stage: Training) -> Training:
    from emo_ssl.methods.modules import Classifier

    groups = isinstance(stage.sampler, StimulusGroups)
    return replace(
        stage,
        name="pretrain" if stage.name == "classify" else stage.name,
        pretraining=True,
        labels=stage.labels or ("required" if issubclass(stage.module, Classifier) else "none"),
        validates=stage.validates and (stage.validation_sampler is not None or not groups),  # those come in no groups
        aligns_stimuli=stage.aligns_stimuli or groups,
    )
