"""A trained model that needs nothing but its own folder: model.json and weights.safetensors."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash
from pydantic import ValidationError
from safetensors import torch as safetensors
from torch import nn

from emo_ssl.data.task import Task
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.inference.network import Network
from emo_ssl.methods.base import Method
from emo_ssl.settings import Settings, plain
from emo_ssl.storage import atomically, read_json, write_json

FORMAT_VERSION = 1
CARD, WEIGHTS = "model.json", "weights.safetensors"


class Card(Settings):
    """All of a model but its weights."""

    method: Method
    preprocessing: Preprocessing
    electrodes: tuple[str, ...]
    classes: tuple[str, ...]
    trial_s: float  # the median training trial: the stretch over which whole-trial steps were fitted
    origin: dict[str, Any]  # the run that made it, and what its results were marked with

    @property
    def task(self) -> Task:
        shape = (len(self.electrodes), self.preprocessing.window_rows)
        return Task(self.electrodes, self.preprocessing.rate, shape, self.classes)


@dataclass(frozen=True)
class Model:
    card: Card
    network: Network

    def save(self, folder: Path) -> None:
        weights = serialize(self.network)
        with atomically(folder / WEIGHTS) as draft:
            draft.write_bytes(weights)
        header = {"format_version": FORMAT_VERSION, "weights_xxh3": xxhash.xxh3_64_hexdigest(weights)}
        write_json(folder / CARD, header | plain(self.card))

    @classmethod
    def load(cls, folder: Path) -> "Model":
        try:
            saved, weights = read_json(folder / CARD), (folder / WEIGHTS).read_bytes()
            if (version := saved.pop("format_version")) > FORMAT_VERSION:
                raise UserError(
                    f"{folder} has model format {version}; this emo_ssl reads up to {FORMAT_VERSION}. Upgrade emo_ssl."
                )
            if saved.pop("weights_xxh3") != xxhash.xxh3_64_hexdigest(weights):
                raise ValueError(f"{WEIGHTS} does not match its checksum")
            card = Card.model_validate(saved)
            network = Network.untrained(card.method.stages(), card.task)
            network.load_state_dict(safetensors.load(weights))
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
            cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error).splitlines()[0]
            raise UserError(
                f"The model in {folder} is damaged or incomplete ({cause}). "
                "Copy it again, or repeat the run that made it."
            ) from error
        return cls(card, network)


def serialize(module: nn.Module, metadata: dict[str, str] | None = None) -> bytes:
    """A module's weights and buffers in the safetensors format."""
    state = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    return safetensors.save(state, metadata)
