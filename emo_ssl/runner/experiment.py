"""Everything that one run is made of, validated."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator, model_validator

from emo_ssl.data.alignment import Alignment
from emo_ssl.data.labels import Control, LabelUnit
from emo_ssl.data.protocols import CrossDataset, Protocol, TrainAll
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.fingerprint import digest
from emo_ssl.methods.base import BackboneMethod, Method
from emo_ssl.methods.pretrained import BRAINDECODE, with_its_input
from emo_ssl.readers.base import Reader
from emo_ssl.runner.config_tree import Budget
from emo_ssl.runner.launchers.base import Launcher
from emo_ssl.runner.launchers.local import Auto
from emo_ssl.runner.search_space import Search
from emo_ssl.settings import INCIDENTAL, TARGET, Settings, Share, explain_invalid, plain
from emo_ssl.training.settings import TrainerSettings

Folder = Annotated[Path, BeforeValidator(str), AfterValidator(Path.expanduser)]
Numbers = Annotated[
    tuple[Annotated[int, Field(ge=0, lt=2**32)], ...],
    Field(min_length=1),
    BeforeValidator(lambda numbers: [numbers] if isinstance(numbers, int) else numbers),
    AfterValidator(lambda numbers: tuple(sorted(set(numbers)))),
]


class WandbSettings(Settings):
    mode: Literal["offline", "online"] = "offline"
    project: str = "emo_ssl"
    entity: str | None = None


class Experiment(TrainerSettings):
    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    method: Method
    data: Reader
    source: Reader | None = None  # the dataset to pretrain on, under protocol=cross_dataset
    sources: dict[str, Reader] = {}  # noqa: RUF012  # more of them, under names of the user's choice
    source_balance: Share = 0.5
    encoder_only: bool = False  # pretrain on `data` and any sources, and save the encoder
    preprocessing: Preprocessing
    protocol: Protocol
    search: Search = Search()
    budget: Budget = "paper"
    seeds: Numbers = (0,)
    folds: Numbers | None = None
    label_fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    label_unit: LabelUnit = "window"
    control: Control = "none"
    alignment: Alignment = "none"
    align_on: str | None = None  # the class, or stimulus without one, whose trials give a session's statistics
    encoder: Folder | None = None  # a saved model, whose encoder takes the place of pretraining
    accelerator: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    launcher: Launcher = Auto()
    logger: Literal["wandb", "csv", "none"] = "wandb"
    wandb: WandbSettings = WandbSettings()
    output_dir: Folder | None = None
    cache_dir: Folder = Path("cache")

    @model_validator(mode="wrap")
    @classmethod
    def _give_the_method_its_backbone(cls, values: Any, validate: Any) -> Any:
        """A saved model keeps its method's settings, and so must find the backbone among them."""
        if not isinstance(values, dict) or "backbone" not in values:
            return validate(values)
        given, values = values["backbone"], {key: value for key, value in values.items() if key != "backbone"}
        if not isinstance(method := (rest := validate(values)).method, BackboneMethod):
            raise ValueError(
                f"{method.name()} has no encoder to swap. Leave backbone= out, or choose a method that pretrains."
            )
        if not isinstance(given, dict) or TARGET not in given:
            raise ValueError(f"backbone needs {TARGET}, the path of a class that extends torch.nn.Module.")
        arguments = {key: value for key, value in given.items() if key not in (TARGET, "scaling")}
        backbone = {"network": given[TARGET], "scaling": given.get("scaling"), "arguments": arguments}
        if given[TARGET] == BRAINDECODE:
            backbone, values["preprocessing"] = with_its_input(backbone, rest.preprocessing, rest.alignment)
        return validate(values | {"method": plain(method) | {"backbone": backbone}})

    @field_validator("accelerator", mode="before")
    @classmethod
    def _gpu_is_no_slip_for_cpu(cls, accelerator: Any) -> Any:
        if str(accelerator).lower() == "gpu":
            raise ValueError("Name the GPU's kind: cuda for NVIDIA, or mps for Apple. The default, auto, takes a GPU.")
        return accelerator

    @model_validator(mode="before")
    @classmethod
    def _method_file_has_its_header(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(method := values.get("method"), dict) and "method" in method:
            raise ValueError("A method's YAML file must begin with the line `# @package _global_`.")
        return values

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.method.features not in ("either", self.preprocessing.features):
            raise ValueError(f"{self.method.name()} needs preprocessing.features={self.method.features}.")
        if {"data", "source"} & self.sources.keys():
            raise ValueError("sources.data and sources.source would be mistaken for other keys. Choose another name.")
        if self.encoder_only:
            self._require_only_pretraining()
        elif isinstance(self.protocol, CrossDataset) != bool(self.pretrains_on):
            raise ValueError(
                "protocol=cross_dataset and a dataset to pretrain on go together, as in "
                "protocol=cross_dataset data@source=dreamer source.root=~/DREAMER."
            )
        if self.alignment == "euclidean" and self.preprocessing.features == "de":
            raise ValueError(f"alignment=euclidean needs signals, but {self.method.name()} takes DE. Use zscore.")
        if self.pretrains_on and self.protocol.transductive:
            raise ValueError("cross_dataset pretrains on the source alone. Set protocol.transductive=false.")
        if self.align_on and self.alignment == "none" and self.method.unadapted() == self.method:
            raise ValueError(f"align_on={self.align_on} needs a model that adapts. Add alignment=embedding.")
        if self.align_on and not (self.protocol.calibration_trials or isinstance(self.protocol, TrainAll)):
            raise ValueError(
                f"align_on={self.align_on} would tell the model which test trials are of that class. "
                "Add protocol.calibration_trials=1 or more, or train a final model with protocol=train_all."
            )
        if self.encoder and (self.pretrains_on or self.protocol.transductive):
            raise ValueError("encoder= takes the place of pretraining, so this protocol has nothing to pretrain.")
        for candidate in self.search.grid():
            try:
                self.changed(candidate.changes)
            except UserError as error:
                raise ValueError(f"search: {error}") from error
        return self

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """One trial of the search: these settings with other values under some dotted keys, and no search."""
        config = plain({key: value for key, value in self if key != "search"})
        for key, value in plain(dict(changes)).items():
            *parents, name = key.split(".")
            if parents[:1] == ["backbone"]:  # which the method holds by now
                if not config["method"].get("backbone"):
                    raise UserError(f"{key} needs a backbone, as in backbone=resnet.")
                parents = (
                    ["method", *parents] if name == "scaling" else ["method", "backbone", "arguments", *parents[1:]]
                )
            node = config
            for parent in parents:
                node = node.setdefault(parent, {})
                if not isinstance(node, dict):
                    raise UserError(f"there is no key '{key}', since {parent} has none below it.")
            node[name] = value
        try:
            return self.model_validate(config)
        except ValidationError as error:
            raise UserError(explain_invalid(error)) from error

    def _require_only_pretraining(self) -> None:
        if not isinstance(self.protocol, TrainAll):
            raise ValueError(
                f"pretrain tests nothing, so {self.protocol.name()} has nothing to hold out. Set protocol=train_all, "
                "and leave out those whom you will test on with data.exclude_subjects."
            )
        given = {
            "encoder": self.encoder,
            "label_fraction": self.label_fraction < 1,
            "control": self.control != "none",
            "alignment=embedding": self.alignment == "embedding",
            "align_on": self.align_on,
            "search": self.search.parts,
        }
        for key in filter(given.get, given):
            raise ValueError(f"pretrain trains no classifier, so {key} does not apply. Give it to the later run.")

    @property
    def pretrains_on(self) -> dict[str, Reader]:
        """The datasets that are not tested on, by their keys' names."""
        named = {"data": self.data if self.encoder_only else None, "source": self.source} | self.sources
        return {name: reader for name, reader in named.items() if reader}

    @property
    def adapts(self) -> bool:
        return self.method.adapts_with(self.alignment)

    @property
    def calibrates(self) -> bool:
        """Otherwise any calibration trials are only left out of the test."""
        return bool(self.protocol.calibration_trials) and (self.protocol.calibration_labels or self.adapts)

    @property
    def title(self) -> str:
        return self.name or f"{self.method.name()}_{self.data.title()}"

    def config(self) -> dict[str, Any]:
        """The settings as results and loggers show them."""
        return plain(self)

    @property
    def identity(self) -> str:
        """Equal for runs that compute the same thing from the same place."""
        # As in runs from before these keys.
        unused = {key for key in ("trainer", "callbacks", "sources", "encoder_only") if not getattr(self, key)}
        unused |= set() if len(self.pretrains_on) > 1 else {"source_balance"}
        return digest({key: value for key, value in self if key not in INCIDENTAL | unused})

    @property
    def folder_name(self) -> str:
        safe_title = "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in self.title)
        return f"{safe_title}-{self.identity[:8]}"

    @property
    def output_folder(self) -> Path:
        return self.output_dir or Path("runs", self.folder_name)
