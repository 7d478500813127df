"""Weights that were trained elsewhere, and the input that they expect. No torch until they are loaded."""

import json
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any, Self

import xxhash
from pydantic import PositiveFloat

from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError, missing_extra
from emo_ssl.settings import Settings

BRAINDECODE = "emo_ssl.nn.braindecode.Braindecode"
# Both take any cap, in patches of 1 s at 200 Hz. Their authors' code divides microvolts by 100.
FOUNDATION_MODELS, FOUNDATION_INPUT = ("cbramod", "labram"), {"sfreq": 200.0, "unit_uv": 100.0}
HIGH_PASS = 0.3  # Hz; a fixed unit would leave a recorder's offsets to swamp the signal
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_ABOUT_DATA = ("n_outputs", "n_chans", "chs_info", "n_times", "input_window_seconds", "sfreq")


class Weights(Settings):
    source: str  # a folder, or a name on the Hugging Face Hub
    digest: str
    max_lr: PositiveFloat  # a method's own rate is made for random weights, and would undo these

    @classmethod
    def find(cls, source: str, max_lr: float) -> Self:
        folder = Path(source).expanduser()
        source = str(folder.resolve()) if folder.is_dir() else source
        digest = xxhash.xxh3_64_hexdigest(_file(source, *_WEIGHT_FILES).read_bytes())
        return cls(source=source, digest=digest, max_lr=max_lr)

    def load_into(self, network: Any) -> None:
        import torch
        from safetensors.torch import load

        file = _file(self.source, *_WEIGHT_FILES)
        content = file.read_bytes()
        if xxhash.xxh3_64_hexdigest(content) != self.digest:
            raise UserError(f"The weights in {self.source} have changed since this run began. Start it again.")
        try:
            is_safetensors = file.suffix == ".safetensors"
            state = load(content) if is_safetensors else torch.load(BytesIO(content), "cpu", weights_only=True)
        except Exception as error:  # each format has errors of its own
            raise UserError(f"{file} is damaged, or holds more than tensors. Copy or save it again.") from error
        if missing := network.load_pretrained(state):
            raise UserError(
                f"{self.source} has no weights that fit {missing[0]} ({len(missing)} in all). Check that "
                "backbone.model names the model that was saved, and that preprocessing.window_s suits it."
            )
        network.max_lr = self.max_lr


class BraindecodeChoice(Settings):
    """The keys of backbone=braindecode."""

    model: str
    pretrained: str | None = None
    max_lr: PositiveFloat = 1e-4
    sfreq: PositiveFloat | None = None
    unit_uv: PositiveFloat | None = None
    channels: tuple[str, ...] | None = None

    def settled(self) -> tuple[dict[str, Any], Weights | None]:
        """The network's arguments, completed by what is known of the model and what was saved with its weights."""
        if not find_spec("braindecode"):
            raise missing_extra("backbone=braindecode", "braindecode")
        weights = Weights.find(self.pretrained, self.max_lr) if self.pretrained else None
        config = _config(weights.source) if weights else {}
        if self.model.lower() in FOUNDATION_MODELS:
            needs: dict[str, Any] = FOUNDATION_INPUT | {"sfreq": config.get("sfreq") or FOUNDATION_INPUT["sfreq"]}
        else:
            channels = [channel["ch_name"] for channel in config.get("chs_info") or ()]
            needs = {"sfreq": config.get("sfreq"), "unit_uv": None, "channels": channels or None}
        needs |= self.model_dump(include={"sfreq", "unit_uv", "channels"}, exclude_none=True)
        if weights and (unknown := [f"backbone.{key}" for key, value in needs.items() if not value]):
            raise UserError(f"{weights.source} does not say what input it was trained on. Set {' and '.join(unknown)}.")
        saved = {key: value for key, value in config.items() if key not in _ABOUT_DATA}
        return needs | {"model": self.model, "saved_options": saved}, weights


def with_its_input(
    backbone: dict[str, Any], preprocessing: Preprocessing, alignment: str
) -> tuple[dict[str, Any], Preprocessing]:
    """A braindecode backbone's plain form completed, and the preprocessing that gives it its own rate and scale."""
    options = dict(backbone["arguments"])
    choice = BraindecodeChoice(**{key: options.pop(key) for key in BraindecodeChoice.model_fields if key in options})
    arguments, weights = choice.settled()
    sfreq, update = arguments.pop("sfreq") or preprocessing.sfreq, {}
    if preprocessing.sfreq not in (None, sfreq):
        raise UserError(f"{choice.model} works at {sfreq:g} Hz. Set preprocessing.sfreq={sfreq:g}.")
    if choice.model.lower() in FOUNDATION_MODELS and sfreq == FOUNDATION_INPUT["sfreq"] and preprocessing.window_s % 1:
        raise UserError(f"{choice.model} takes whole seconds. Set preprocessing.window_s to a whole number.")
    if arguments["unit_uv"] and not backbone["scaling"]:
        rescaling = {
            "preprocessing.normalize=none": preprocessing.normalize != "none",
            "preprocessing.baseline=none": preprocessing.baseline == "scale",
            "alignment=embedding": alignment in ("zscore", "euclidean"),
        }
        if remedies := [remedy for remedy, applies in rescaling.items() if applies]:
            raise UserError(f"{choice.model} takes microvolts, which this run rescales. Set {' '.join(remedies)}.")
        low, high = preprocessing.band or (None, None)
        backbone, update = backbone | {"scaling": "none"}, {"band": (low or HIGH_PASS, high)}
    completed = backbone | {"arguments": options | arguments, "weights": weights}
    return completed, preprocessing.model_copy(update=update | {"sfreq": sfreq})


def _config(source: str) -> dict[str, Any]:
    try:
        return dict(json.loads((file := _file(source, "config.json")).read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"{file} is damaged ({error}). Copy or save it again.") from error


def _file(source: str, *names: str) -> Path:
    """The first of these files that the folder or the Hub has."""
    is_local = Path(source).exists() or source.count("/") != 1 or source.startswith(("/", ".", "~"))
    for name in names:
        if (file := Path(source, name) if is_local else _download(source, name)) and file.is_file():
            return file
    raise UserError(f"There is no {names[0]} in {source}. Name a folder that braindecode's save_pretrained wrote.")


def _download(repository: str, name: str) -> Path | None:
    try:
        from huggingface_hub import errors, hf_hub_download
    except ImportError as error:
        raise missing_extra("backbone.pretrained", "braindecode") from error
    try:
        return Path(hf_hub_download(repository, name))
    except errors.RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise UserError(
            f"{repository} is no folder here, and the Hugging Face Hub does not give it ({type(error).__name__}). "
            "Check the name and the connection, or download it elsewhere and name the folder."
        ) from error
