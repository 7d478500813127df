"""What a method is: settings that yield a list of stages. No torch here, so that configs are checked at once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from emo_ssl.data.samplers import InOrder, Sampler, Shuffled, StimulusGroups
from emo_ssl.data.split import FoldedWindows
from emo_ssl.errors import UserError
from emo_ssl.methods.backbone import Backbone
from emo_ssl.methods.checkpoints import remembering
from emo_ssl.methods.fitting import Fitting, Supervised, Unsupervised, WithHead
from emo_ssl.settings import Component

if TYPE_CHECKING:
    import numpy as np
    from torch import nn

    from emo_ssl.data.datamodules import SplitDataModule
    from emo_ssl.data.loader import Loader
    from emo_ssl.data.split import Split
    from emo_ssl.data.task import Task
    from emo_ssl.data.windows import Windows
    from emo_ssl.methods.modules import StageModule, Transform


@dataclass(frozen=True, kw_only=True)
class Training:
    """A stage that Lightning trains: `module(task, previous, settings, **arguments)` on the sampler's batches.

    `previous` is the module of the stage before, if there is one. A stage with a `backbone` gets the Encoder there.
    The module gets nothing but these fields, and all of them enter the key under which its weights are kept.
    """

    module: type[StageModule]
    settings: Fitting
    sampler: Sampler
    arguments: Mapping[str, Any] = field(default_factory=dict)
    backbone: Backbone | None = None  # what its encoder is built from, unless the stage before hands one over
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
    # Where its module chooses its own settings. It then trains on the validation windows too, as FoldedWindows.
    tunes_on: Literal["inner_folds", "validation"] | None = None

    def without_epochs(self) -> Training:
        """Builds its module and trains nothing, and so asks nothing of the data."""
        untrained = self.settings.model_copy(update={"epochs": 0})
        return replace(self, settings=untrained, sampler=InOrder(batch_size=2**31), validates=False)

    def for_saved_weights(self) -> Training:
        """Those are final, so it takes none from the stage before or from elsewhere."""
        backbone = self.backbone and self.backbone.model_copy(update={"weights": None})
        return replace(self, takes_encoder=False, backbone=backbone)

    def narrow(self, task: Task) -> Task:
        """The task as this stage may know it."""
        if self.window_and_stride_s:
            task = replace(task, shape=(task.shape[0], round(self.window_and_stride_s[0] * task.sfreq)))
        return replace(task, classes=()) if self.labels == "none" else task

    def build(self, task: Task, previous: nn.Module | None = None) -> StageModule:
        from emo_ssl.methods.modules import encoder_of

        task, given = self.narrow(task), previous
        if self.backbone:
            given = self.backbone.build(task) if previous is None else encoder_of(previous)
        module = self.module(task, given, self.settings, **self.arguments)
        if self.takes_encoder and previous is not None:
            module.take_encoder(previous)
        return remembering(module, self, task, previous)

    def datamodule(self, split: Split, seed: int = 0, source: tuple[Windows, Windows] | None = None) -> SplitDataModule:
        """The windows that this stage may see, once the guard has passed them. Pretraining prefers `source`."""
        from emo_ssl.data.datamodules import SplitDataModule

        sides = (split.train, split.validation)
        if self.pretraining:
            sides = source or (split.pretraining_windows(), split.validation)
        train, validation = map(self._as_taken, sides)
        if len(sides[0]) and not len(train):
            raise UserError("it needs labels, and these data have none. Check data.target, or choose another method.")
        split.guard(train, validation, pretraining=self.pretraining)
        if self.tunes_on:
            spare = validation[:0] if split.validates_on_test else validation
            train = FoldedWindows.of(train, spare, split.held_out, on_validation=self.tunes_on == "validation")
        validation = validation if self.validates and not self.tunes_on else validation[:0]
        if self.adapts and not len(split.test):
            raise UserError("it adapts to the test subjects, and this protocol has none. Choose another method.")
        return SplitDataModule(
            replace(split, train=train, validation=validation, test=split.test[:0], pretrain_mask=None),
            self.sampler,
            seed,
            validation_sampler=self.validation_sampler,
            step_limits=(self.settings.min_steps, self.settings.max_steps),
            target=split.adaptation_windows() if self.adapts else None,
        )

    def loaders(
        self, split: Split, seed: int = 0, source: tuple[Windows, Windows] | None = None
    ) -> tuple[Loader, Loader | None]:
        """Those of `datamodule`, for training and validation."""
        data = self.datamodule(split, seed, source)
        validation = data.val_dataloader()
        return data.train_dataloader(), None if isinstance(validation, list) else validation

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

    def build(self, task: Task, previous: nn.Module | None = None) -> Transform:
        return remembering(self.module(replace(task, classes=()), previous, **self.arguments), self, task, previous)


Stage = Training | Transformation


class Method(Component):
    features: ClassVar[Literal["signals", "de", "either"]] = "signals"  # the `preprocessing.features` that it takes

    c: PositiveFloat | None = None  # the inverse L2 penalty of its linear model, probe or read-out; None chooses it

    @abstractmethod
    def stages(self) -> list[Stage]:
        """In order; the last one's module is a Classifier. Import the modules here, not at the top."""

    def stages_with(self, alignment: str) -> list[Stage]:
        """The stages; under alignment=embedding, followed by a linear read-out of each session's z-scored embedding."""
        if alignment != "embedding":
            return self.stages()
        from emo_ssl.methods.linear import LinearClassifier
        from emo_ssl.methods.transforms import SessionEmbedding

        embedding = Transformation(name="embed", module=SessionEmbedding, adapts=True, shuffles_trials=True)
        *earlier, last = self.stages()
        if isinstance(last, Training) and issubclass(last.module, LinearClassifier):  # the read-out takes its place
            last = replace(last, settings=Fitting(epochs=0))
        return [*earlier, last, embedding, replace(self.readout([*earlier, last]), name="readout")]

    def encoder_stages(self) -> list[Stage]:
        """Its pretraining, then a stage without epochs that keeps the encoder as a model of its own."""
        from emo_ssl.methods.modules import Embedder

        first = self.stages()[0]
        if not (isinstance(first, Training) and first.pretraining):
            remedy = "Leave method.training out" if isinstance(self, PretrainedMethod) else "Try method=simclr"
            raise UserError(f"{self.name()} does not pretrain an encoder here. {remedy}.")
        keep = Training(name="embed", module=Embedder, settings=Fitting(epochs=0), sampler=first.sampler, labels="none")
        return [first, keep.without_epochs()]

    def readout(self, earlier: Sequence[Stage]) -> Training:
        """The linear model on what the `earlier` stages make of a window."""
        from emo_ssl.methods.linear import LogisticRegression

        # An encoder that has seen the training labels flatters every inner fold, but not the validation set.
        saw_labels = any(
            isinstance(stage, Training) and stage.settings.epochs and (stage.labels != "none" or stage.aligns_stimuli)
            for stage in earlier
        )
        return solving(LogisticRegression, "validation" if saw_labels else "inner_folds", c=self.c)

    def adapts_with(self, alignment: str) -> bool:
        """Whether its features depend on statistics of the person's session."""
        return alignment != "none" or any(isinstance(stage, Transformation) and stage.adapts for stage in self.stages())

    def unadapted(self) -> Self:
        """The same method without such statistics, against which a calibration's gain is measured."""
        return self

    def inspect(self, network: Any, windows: Windows) -> dict[str, np.ndarray]:
        """What else a trained Network can tell about these windows, for the report: (windows, ...) arrays."""
        return {}


def classifying(
    module: type[StageModule], settings: Supervised, backbone: Backbone | None = None, **arguments: Any
) -> Training:
    """The stage that trains a Classifier on shuffled batches."""
    sampler = Shuffled(batch_size=settings.batch_size)
    return Training(module=module, settings=settings, sampler=sampler, backbone=backbone, arguments=arguments)


def solving(
    module: type[StageModule], tunes_on: Literal["inner_folds", "validation"] = "inner_folds", **arguments: Any
) -> Training:
    """The stage that solves a LinearClassifier. Given a penalty `c`, it has nothing to choose."""
    return Training(
        module=module,
        settings=Fitting(epochs=1, max_steps=4),  # it needs no steps; these few measure its training loss
        sampler=Shuffled(batch_size=64),
        arguments=arguments,
        tunes_on=None if arguments.get("c") else tunes_on,
    )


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
        from emo_ssl.methods.transforms import FrozenEncoder

        finetuning = replace(self.finetuning(), takes_encoder=True)

        def probe(first: Training) -> list[Stage]:
            return [first, Transformation(module=FrozenEncoder), self.readout([first])]

        match self.training:
            case "finetune":
                return [_as_pretraining(self.pretraining()), finetuning]
            case "scratch":
                return [finetuning]
            case "probe":
                return probe(_as_pretraining(self.pretraining()))
            case "supervised_probe":
                return probe(replace(finetuning, name="supervise"))
            case "random_probe":
                untrained = finetuning.settings.model_copy(update={"epochs": 0})
                return probe(replace(finetuning, name="initialise", settings=untrained))


class BackboneMethod(PretrainedMethod):
    """A pretrained method whose encoder `backbone=` swaps. Both its stages take `chosen_backbone()`."""

    backbone: Backbone | None = None

    @model_validator(mode="after")
    def _random_means_random(self) -> Self:
        if self.backbone and self.backbone.weights and self.training in ("scratch", "random_probe"):
            raise ValueError(
                f"training={self.training} means random weights, so leave backbone.pretrained out. To use the "
                "pretrained weights with no further pretraining, set method.pretrain.epochs=0 instead."
            )
        return self

    @abstractmethod
    def own_backbone(self) -> Backbone:
        """The paper's."""

    def chosen_backbone(self) -> Backbone:
        own, chosen = self.own_backbone(), self.backbone
        if chosen and chosen.network == own.network:
            return chosen.model_copy(update={"scaling": chosen.scaling or own.scaling})
        return chosen or own


class ResNetMethod(BackboneMethod):
    """GSCL's ResNet, and a perceptron that is fine-tuned with it."""

    width: PositiveInt
    stem_s: PositiveFloat | None = None
    finetune: WithHead

    def own_backbone(self) -> Backbone:
        arguments = {"width": self.width, "stem_s": self.stem_s}
        return Backbone(network="emo_ssl.nn.resnet.ResNet", arguments=arguments, scaling="none")

    def finetuning(self) -> Training:
        from emo_ssl.methods.modules import FineTuning

        head = self.finetune
        return classifying(FineTuning, head, self.chosen_backbone(), hidden=head.hidden, dropout=head.dropout)


class SelfSupervised(ResNetMethod):
    """A subclass names its `objective`, which then pretrains any backbone on shuffled windows without labels."""

    objective: ClassVar[type[StageModule]]
    pretrain: Unsupervised

    def pretraining(self) -> Training:
        if not hasattr(self, "objective"):
            raise UserError(f"{type(self).__name__} names no objective. Add `objective = YourObjective` to the class.")
        sampler = Shuffled(batch_size=self.pretrain.batch_size)
        return pretraining_of(self.objective, self.pretrain, sampler, self.chosen_backbone())


def pretraining_of(objective: type[StageModule], settings: Fitting, sampler: Sampler, backbone: Backbone) -> Training:
    """The stage that trains an Objective without labels, and keeps its last epoch."""
    return _as_pretraining(
        Training(module=objective, settings=settings, sampler=sampler, backbone=backbone, validates=False)
    )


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
