"""A trained model that needs nothing but its own folder: model.json and weights.safetensors."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from pydantic import ValidationError
from safetensors import torch as safetensors

from emo_ssl.errors import UserError
from emo_ssl.fingerprint import digest
from emo_ssl.inference.calibration import calibrate, labelled
from emo_ssl.inference.card import Card
from emo_ssl.inference.inputs import reading_of, trials_in
from emo_ssl.inference.network import Network, choose_device, serialize
from emo_ssl.inference.scoring import Prediction, score
from emo_ssl.methods.base import Training
from emo_ssl.names import listing, natural_key
from emo_ssl.settings import TARGET, plain
from emo_ssl.storage import json_bytes, read_json, write_file

CARD, WEIGHTS = "model.json", "weights.safetensors"
RUN_MODELS = "models/*/"  # within an output_dir
# Format 1's digests in trained_on are signatures without landmarks. Before format 3, each baseline had a module of its
# own, an encoder had no backbone apart, and a site that was not recorded repeated the nearest electrode.
FORMAT_VERSION = 3
_MOVED_METHODS = r"^emo_ssl\.methods\.(de_linear|mlp|eegnet|dgcnn|dann|simclr)\.", "emo_ssl.methods.baselines."
_MOVED_WEIGHTS = (
    (r"\.backbone\.spatial\.", ".cnn.projector.0."),
    (r"\.backbone\.temporal\.", ".cnn.projector.2."),
    (r"\.backbone\.encoder\.", ".cnn.encoder."),
    (r"\.encoder\.filters\.", ".encoder.backbone."),
    (r"\.encoder\.resnet\.", ".encoder.backbone.trunk."),
    (r"\.encoder\.(layers|regions|attention)\.", r".encoder.backbone.\1."),
    (r"(classifier|trained)\.(temporal|spatial|summary)\.", r"\1.encoder.backbone.\2."),
    (r"(classifier|trained)\.standardize\.", r"\1.encoder.standardize."),
)


@dataclass(frozen=True)
class Model:
    card: Card
    network: Network
    notes: tuple[str, ...] = ()  # on the recordings that `calibrate` has just made it from

    def __call__(
        self,
        data: Any,
        *,
        electrodes: Sequence[str] | None = None,
        sfreq: float | None = None,
        baseline: Any = None,
        annotations: bool = False,
        markers: str | Path | None = None,
        montage: str | Path | None = None,
        channels: Sequence[str] | None = None,
        unit: str | None = None,
        embeddings: bool = False,
    ) -> Prediction:
        """Class probabilities over time. Everything given in one call counts as one person's session.

        data: an mne Raw or Epochs, a recording's or a manifest's path, an array, or a list of these
        electrodes, sfreq: for arrays, which are ([trials,] electrodes, samples) in microvolts
        baseline: like `data`, for a model that was trained with one; a single one serves every trial
        annotations: take each annotated stretch of a recording as a trial, and leave the rest out
        markers: the path of a table of the markers at which trials begin, as `data.markers`
        montage, channels, unit, sfreq: what the files do not say, or say wrongly, as the `data.` keys of these names
        """
        if not embeddings:
            self.card.require_classes()
        reading = reading_of(montage, channels, unit, sfreq)
        trials = trials_in(
            data, self.card, reading, electrodes=electrodes, baseline=baseline, annotations=annotations, markers=markers
        )
        card = self.card.model_copy(update={"electrodes": trials[0].electrodes or self.card.electrodes})
        return score(card, self.network, trials, embeddings=embeddings)

    def calibrate(
        self,
        data: Any,
        *,
        labels: Sequence[str] | bool | None = True,
        electrodes: Sequence[str] | None = None,
        sfreq: float | None = None,
        baseline: Any = None,
        annotations: bool = False,
        markers: str | Path | None = None,
        montage: str | Path | None = None,
        channels: Sequence[str] | None = None,
        unit: str | None = None,
    ) -> Self:
        """A new model for the person in `data`, which scores any recording or window of theirs on its own.

        labels: the class of each recording in `data`. True takes those of a manifest, markers, annotations or epochs,
            and False keeps the shared read-out whatever they say.
        The other arguments are those of a call.
        """
        self.card.require_classes()
        reading = reading_of(montage, channels, unit, sfreq)
        trials = trials_in(
            data, self.card, reading, electrodes=electrodes, baseline=baseline, annotations=annotations, markers=markers
        )
        if not isinstance(labels, bool | None):
            trials = labelled(self.card, trials, [labels] if isinstance(labels, str) else labels)
        return type(self)(*calibrate(self.card, self.network, trials, use_labels=labels is not False))

    def save(self, folder: str | Path) -> None:
        for name, content in self.files().items():
            write_file(Path(folder, name), content)

    def files(self) -> dict[str, bytes]:
        weights, card = serialize(self.network), plain(self.card)
        stamped = {"format_version": FORMAT_VERSION, "checksum": _checksum(card, weights)} | card
        return {WEIGHTS: weights, CARD: json_bytes(stamped)}

    @classmethod
    def load(cls, path: str | Path, accelerator: str = "auto") -> Self:
        """`path` is a model's folder, or a run's output_dir that holds just one."""
        folder = _model_folder(Path(path).expanduser())
        try:
            saved = read_json(folder / CARD)
            if (version := saved.pop("format_version")) > FORMAT_VERSION:
                raise UserError(
                    f"{folder} has model format {version}; this emo_ssl reads up to {FORMAT_VERSION}. Upgrade emo_ssl."
                )
            weights = (folder / WEIGHTS).read_bytes()
            if saved.pop("checksum") != _checksum(saved, weights):
                raise ValueError("its files do not match their checksum")
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"The model in {folder} is damaged or incomplete ({error}). "
                "Copy it again, or repeat the run that made it."
            ) from error
        try:
            if version < 3:
                saved["method"][TARGET] = re.sub(*_MOVED_METHODS, saved["method"][TARGET])
                saved["other_sites"] = "nearest"
            card = Card.model_validate(saved)
            stages = card.stages()
            stages = [stage.for_saved_weights() if isinstance(stage, Training) else stage for stage in stages]
            network = Network.untrained(stages, card.task)
            state = safetensors.load(weights)
            network.load(_renamed(state, network.state_dict().keys()) if version < 3 else state)
        except (ValidationError, RuntimeError, ModuleNotFoundError) as error:
            if module := _missing_module(error):
                raise UserError(
                    f"The method of the model in {folder} needs the module '{module}', which is not on Python's path. "
                    "Run the command in the folder that holds it, add that folder to PYTHONPATH, or install it."
                ) from error
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "its layers differ"
            raise UserError(
                f"The model in {folder} does not fit the installed code ({cause}). "
                "Install the version of its method that trained it."
            ) from error
        return cls(card, network.to(choose_device(accelerator)))

    @property
    def checksum(self) -> str:
        return digest(np.frombuffer(serialize(self.network), np.uint8))


def _renamed(state: dict[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    """A name that the network still has, as in a user's own method, stays."""

    def new_name(name: str) -> str:
        for old, new in () if name in wanted else _MOVED_WEIGHTS:
            name = re.sub(old, new, name)
        return name

    return {new_name(name): value for name, value in state.items()}


def _missing_module(error: BaseException | None) -> str | None:
    if isinstance(error, ValidationError):
        error = error.errors()[0].get("ctx", {}).get("error", error).__cause__
    return error.name if isinstance(error, ModuleNotFoundError) else None


def _checksum(card: dict[str, Any], weights: bytes) -> str:
    return digest(card, xxhash.xxh3_64_hexdigest(weights))


def models_in(path: Path, *places: str) -> list[Path]:
    """The folders that match these patterns and hold a model, or a part of one."""
    files = (file for name in (CARD, WEIGHTS) for place in places for file in path.glob(place + name))
    return sorted({file.parent for file in files}, key=lambda folder: natural_key(folder.name))


def _model_folder(path: Path) -> Path:
    path = path.parent if path.name in (CARD, WEIGHTS) else path
    # Personal models that are kept inside a model's or a run's folder do not change what its name means.
    folders = models_in(path, "", RUN_MODELS) or models_in(path, "*/")
    if not folders:
        raise UserError(f"There is no model in {path}. Name a folder in a run's models/, such as seed0_fold0.")
    if len(folders) > 1:
        raise UserError(
            f"{path} holds {len(folders)} models: {listing(folder.name for folder in folders)}. Name one, such as "
            f"{folders[0]}, or train a single one with protocol=train_all."
        )
    return folders[0]
