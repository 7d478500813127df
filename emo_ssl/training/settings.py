"""How a run's stages are trained, whatever the method. No torch here, so that configs are checked at once."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

from emo_ssl.errors import UserError
from emo_ssl.fingerprint import code_digest, is_from_a_library
from emo_ssl.methods.base import Stage, Training
from emo_ssl.settings import TARGET, Settings

Batches = PositiveInt | Annotated[float, Field(gt=0, le=1)]  # a number, or a share
_REFUSALS = {
    "max_epochs max_steps": "each stage has its own length and schedule. Set its epochs or max_steps, under method",
    "max_time fast_dev_run": "a stage that was cut short would be kept as finished. Use budget=smoke, or fewer epochs",
    "overfit_batches": "it would validate on training windows",
    "val_check_interval check_val_every_n_epoch": "the best epoch and resuming rest on one validation after each epoch",
    "accelerator devices precision logger callbacks": "the run has a key of this name. Leave out `trainer.`",
    "strategy num_nodes plugins": "the run starts its own processes, so that they resume. Use devices or launcher",
    "use_distributed_sampler reload_dataloaders_every_n_epochs": "resuming rests on the stage's own sampler",
    "enable_checkpointing default_root_dir barebones model_registry": "resuming needs the checkpoints in cache_dir",
    "limit_test_batches limit_predict_batches": "every test window is scored. Use folds to test less",
}
REFUSED = {key: reason for keys, reason in _REFUSALS.items() for key in keys.split()}


class TrainerArguments(Settings):
    """Those arguments of Lightning's Trainer that a run passes on. The defaults are never used."""

    gradient_clip_val: NonNegativeFloat = 0
    gradient_clip_algorithm: Literal["norm", "value"] = "norm"
    accumulate_grad_batches: PositiveInt = 1
    sync_batchnorm: bool = False
    min_epochs: NonNegativeInt = 0
    min_steps: NonNegativeInt = 0
    limit_train_batches: Batches = 1.0
    limit_val_batches: Batches = 1.0
    num_sanity_val_steps: NonNegativeInt = 0
    deterministic: bool | Literal["warn"] = False
    benchmark: bool = False
    inference_mode: bool = True
    detect_anomaly: bool = False
    profiler: Literal["simple", "advanced", "pytorch"] = "simple"
    log_every_n_steps: PositiveInt = 50
    enable_progress_bar: bool = False
    enable_model_summary: bool = False
    enable_autolog_hparams: bool = True


def _without_nulls(entries: Any) -> Any:
    entries = {str(place): entry for place, entry in enumerate(entries)} if isinstance(entries, list) else entries or {}
    return {key: value for key, value in entries.items() if value is not None} if isinstance(entries, dict) else entries


Entries = Annotated[dict[str, Any], BeforeValidator(_without_nulls)]


class TrainerSettings(Settings):
    precision: Literal["auto", "float32", "bf16"] = "auto"
    devices: PositiveInt = 1  # that share a pretraining, which multiplies its batch and so changes its weights
    compile: Literal["auto"] | bool = "auto"
    data_on_device: bool = True
    recompute: Literal["auto"] | bool = "auto"  # activations; the runner settles it for each stage
    trainer: Entries = Field(default_factory=dict)
    callbacks: Entries = Field(default_factory=dict)  # by any name, or as a list

    @field_validator("trainer")
    @classmethod
    def _passed_on(cls, given: dict[str, Any]) -> dict[str, Any]:
        for key in filter(REFUSED.__contains__, given):
            raise ValueError(f"{key} cannot be set, because {REFUSED[key]}.")
        return TrainerArguments.model_validate(given).model_dump(exclude_unset=True)

    @field_validator("callbacks")
    @classmethod
    def _name_their_classes(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not all(isinstance(entry, dict) and isinstance(entry.get(TARGET), str) for entry in given.values()):
            example = f"+callbacks.lr.{TARGET}=lightning.pytorch.callbacks.LearningRateMonitor"
            raise ValueError(f"each needs a name and a class, as in {example}.")
        return given

    def n_ranks(self, stage: Stage) -> int:
        """The processes that share this stage."""
        return self.devices if isinstance(stage, Training) and stage.pretraining and stage.settings.epochs else 1

    def key_for(self, stage: Stage) -> list[Any]:
        """Those of these settings that decide the stage's weights."""
        key: list[Any] = [self.precision, self.n_ranks(stage)]
        if isinstance(stage, Training) and (self.trainer or self.callbacks):
            own = [type(each) for each in self.new_callbacks() if not is_from_a_library(type(each))]
            key += [self.trainer, list(self.callbacks.values()), code_digest(*own)]
        return key

    def new_callbacks(self) -> list[Any]:
        """Each stage gets its own, since callbacks keep state."""
        from hydra.errors import InstantiationException
        from hydra.utils import instantiate
        from lightning import Callback

        callbacks = []
        for name, entry in self.callbacks.items():
            try:
                callbacks.append(instantiate(entry, _convert_="all"))
            except InstantiationException as error:
                cause = str(error.__cause__ or error).splitlines()[0].rstrip(":.")
                raise UserError(f"callbacks.{name}: {cause}. Check its {TARGET} and its arguments.") from error
            if not isinstance(callbacks[-1], Callback):
                raise UserError(f"callbacks.{name}: {entry[TARGET]} is not a lightning.Callback.")
        return callbacks
