"""The part of a method's stages that a prediction passes through."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from safetensors import torch as safetensors
from torch import Tensor, nn

from emo_ssl.data.alignment import whitened
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.inference.cuda import has_usable_cuda
from emo_ssl.methods.base import Stage
from emo_ssl.methods.batched import each_batch, map_windows
from emo_ssl.methods.modules import Classifier, Transform

PERSON = "person."  # how the names of a calibration's tensors begin among the weights
LEAST_PROBABILITY = 1e-6  # so that a personal read-out can overrule a shared one that is certain


class Person(nn.Module):
    """What a calibration has fixed: affine maps, each a pair of tensors under the name of its place.

    "rows" whitens the store, "transform0" and so on scale that transform's features, and "readout" adds to the logits.
    """

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.float())

    def at(self, place: str) -> tuple[Tensor, Tensor] | None:
        """The place's offset and its factor."""
        tensors = dict(self.named_buffers(remove_duplicate=False))
        return (tensors[f"{place}_offset"], tensors[f"{place}_factor"]) if f"{place}_offset" in tensors else None

    def set(self, place: str, offset: Tensor, factor: Tensor) -> None:
        self.register_buffer(f"{place}_offset", offset.float())
        self.register_buffer(f"{place}_factor", factor.float())


class Network(nn.Module):
    """The transforms among the stages' modules, then the last module."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        super().__init__()
        assert isinstance(modules[-1], Classifier), "a method's last stage must build a Classifier"
        self.transforms = nn.ModuleList(module for module in modules if isinstance(module, Transform))
        self.classifier = modules[-1]
        self.person = Person({})
        self.eval()

    @classmethod
    def untrained(cls, stages: Sequence[Stage], task: Task) -> "Network":
        modules: list[Any] = []
        for stage in stages:
            modules.append(stage.build(task, modules[-1] if modules else None))
            task = task_after(modules[-1], task)
        return cls(modules)

    def load(self, weights: dict[str, Tensor]) -> None:
        self.person = Person({key.removeprefix(PERSON): own for key, own in weights.items() if key.startswith(PERSON)})
        self.load_state_dict(weights)

    def inputs(self, windows: Windows, start: int = 0, stop: int | None = None) -> Windows:
        """The windows as the classifier takes them, or after the transforms from `start` to `stop` alone."""
        if windows.features is None and (fixed := self.person.at("rows")):
            whitening = fixed[0].cpu().numpy(), fixed[1].cpu().numpy()
            windows = replace(windows, store=whitened(windows.store, [(np.unique(windows.trial), whitening)]))
        for index, transform in list(enumerate(self.transforms))[start:stop]:
            windows = transformed(windows, transform, self.person.at(f"transform{index}"))
        return windows

    def probabilities(self, inputs: Windows) -> np.ndarray:
        """(windows, classes)"""
        if self.person.at("readout"):
            return map_windows(lambda x: self._read(x)[0], inputs, self).numpy()
        return map_windows(self.classifier.probabilities, inputs, self).numpy()

    def probabilities_and_embeddings(self, inputs: Windows) -> tuple[np.ndarray, np.ndarray]:
        """Both from one pass through the encoder."""
        both = map_windows(lambda x: torch.cat(self._read(x), dim=1), inputs, self).numpy()
        n_classes = len(self.classifier.task.classes)
        return both[:, :n_classes], both[:, n_classes:]

    def _read(self, x: Tensor) -> tuple[Tensor, Tensor]:
        classifier, embed = self.classifier, self.classifier.embed
        embedding = embed(x)
        # A classifier promises no separate head. If it asks for this embedding again, it gets the one in hand.
        vars(classifier)["embed"] = lambda given: embedding.clone() if given is x else embed(given)
        try:
            probabilities = classifier.probabilities(x)
        finally:
            del classifier.embed
        if readout := self.person.at("readout"):
            bias, weight = readout
            probabilities = ((probabilities + LEAST_PROBABILITY).log() + embedding @ weight + bias).softmax(dim=1)
        return probabilities, embedding

    def embeddings(self, inputs: Windows) -> np.ndarray:
        """(windows, features)"""
        return map_windows(self.classifier.embed, inputs, self).numpy()

    def explanations(self, inputs: Windows) -> dict[str, np.ndarray]:
        """The classifier's further outputs, each (windows, ...)."""
        names = next(each_batch(self.classifier.explain, inputs[:1], self))
        batches = list(each_batch(self.classifier.explain, inputs, self)) if names else []
        return {name: torch.cat([batch[name].cpu() for batch in batches]).numpy() for name in names}


def choose_device(accelerator: str) -> torch.device:
    if accelerator in ("auto", "cuda") and has_usable_cuda(required=accelerator == "cuda"):
        return torch.device("cuda")
    # Before 2.14, batch norm on MPS fails or gives wrong gradients: https://github.com/pytorch/pytorch/issues/175189
    wants_mps = accelerator == "mps" or (accelerator == "auto" and torch.__version__ >= "2.14")
    if wants_mps and torch.backends.mps.is_available():
        return torch.device("mps")
    if accelerator not in ("auto", "cpu"):
        raise UserError(f"torch {torch.__version__} finds no {accelerator} device. Leave the accelerator at auto.")
    return torch.device("cpu")


def serialize(module: nn.Module, metadata: dict[str, str] | None = None) -> bytes:
    """A module's weights and buffers in the safetensors format."""
    state = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in module.state_dict().items()}
    return safetensors.save(state, metadata)


def task_after(module: nn.Module, task: Task) -> Task:
    return replace(task, shape=(module.n_features,), kind="learned") if isinstance(module, Transform) else task


def transformed(windows: Windows, transform: Any, fixed: tuple[Tensor, Tensor] | None = None) -> Windows:
    """fixed: the mean and the factor that a SessionScaling uses in place of the session's own"""
    if not len(windows):
        return windows
    signals = windows.without_labels()
    features = (transform.unscaled(signals) - fixed[0].cpu()) * fixed[1].cpu() if fixed else transform(signals)
    return replace(windows, features=features.detach().cpu().float().numpy())
