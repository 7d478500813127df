"""The choice of a backbone: any nn.Module that maps (batch, electrodes, samples) to features."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import replace
from inspect import signature
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

from emo_ssl.data.task import Task
from emo_ssl.errors import UserError
from emo_ssl.methods.pretrained import Weights
from emo_ssl.settings import Settings

if TYPE_CHECKING:
    from torch import nn

    from emo_ssl.methods.layers import Encoder


class Backbone(Settings):
    network: str  # the path of its class
    arguments: dict[str, Any] = {}  # noqa: RUF012
    # Of each electrode, by the training set. "centred" removes each window's mean first, and is the default.
    scaling: Literal["centred", "zscore", "none"] | None = None
    weights: Weights | None = None  # trained elsewhere; the network starts from them

    def network_class(self) -> type[nn.Module]:
        from torch import nn

        try:
            found = resolve_name(self.network)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(
                f"Cannot import the backbone {self.network} ({error}). Run from its folder, or install its package."
            ) from error
        if not (isinstance(found, type) and issubclass(found, nn.Module)):
            raise UserError(f"The backbone {self.network} is not a class that extends torch.nn.Module.")
        return found

    @property
    def maps_electrodes(self) -> bool:
        """Whether it can give a feature map with a row for each electrode."""
        return any(hasattr(self.network_class(), name) for name in ("feature_map", "weighted_map"))

    def build(self, task: Task) -> Encoder:
        from emo_ssl.methods.layers import Encoder

        try:
            encoder = Encoder(self._network(task), task.shape, self.scaling or "centred")
        except (TypeError, ValueError, RuntimeError, IndexError, AssertionError) as error:
            raise UserError(
                f"The backbone {self.network} cannot take windows of {task.shape[0]} electrodes by {task.shape[1]} "
                f"samples ({str(error).partition(chr(10))[0]}). Check its settings and preprocessing.window_s."
            ) from error
        if self.weights:
            self.weights.load_into(encoder.backbone)
        return encoder

    def require_whole_state(self, task: Task) -> None:
        """Refuse a user's network that its saved weights would not restore, such as one with a random attribute."""
        if self.network.startswith("emo_ssl."):
            return
        import torch

        first, second = self.build(task).eval(), self.build(task).eval()
        second.load_state_dict(first.state_dict())
        x, outputs = torch.randn(2, *task.shape), []
        for encoder in (first, second):
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                outputs.append(encoder(x))
        if not torch.allclose(outputs[0], outputs[1], rtol=1e-3, atol=1e-5, equal_nan=True):
            raise UserError(
                f"Two copies of the backbone {self.network} with the same state_dict give different features, so a "
                "saved model would answer differently. Keep random tensors in persistent buffers (register_buffer), "
                "and lists of layers in nn.ModuleList."
            )

    def differences(self, other: Backbone) -> dict[str, Any]:
        """Its keys under `backbone.` with which the same weights may compute something else than in `other`."""
        ours, theirs = (
            {"_target_": each.network, "scaling": each.scaling or "centred"} | each.model_dump(mode="json")["arguments"]
            for each in (self, other)
        )
        # Dropout acts in training alone, so fine-tuning may choose its own.
        return {key: ours.get(key) for key in ours | theirs if ours.get(key) != theirs.get(key) and "drop" not in key}

    def _network(self, task: Task, *, per_electrode: bool = False) -> nn.Module:
        """Its constructor gets those facts about the data for which it has a parameter."""
        facts = {"electrodes": task.electrodes, "n_electrodes": task.shape[0], "n_samples": task.shape[1]}
        facts |= {"sfreq": task.sfreq, "per_electrode": per_electrode}
        wanted = signature(self.network_class())
        # A copy, because a constructor that changed a list would change the settings that the model is saved with.
        given = {name: fact for name, fact in facts.items() if name in wanted.parameters} | deepcopy(self.arguments)
        try:
            wanted.bind(**given)
        except TypeError as error:
            keys = ", ".join(name for name in wanted.parameters if name not in facts) or "none"
            raise UserError(f"The backbone {self.network}: {error}. Its keys under backbone: {keys}.") from error
        return self.network_class()(**given)


class ByRegion(Backbone):
    """A backbone in the place of BSP-Net's Light-ResNet, below its regions and their attention."""

    attention: bool
    shuffled_regions: bool

    def _network(self, task: Task, *, per_electrode: bool = True) -> nn.Module:
        from emo_ssl.methods.layers import output_shape
        from emo_ssl.nn.region_cnn import RegionNetwork
        from emo_ssl.nn.regions import RegionRows

        if issubclass(self.network_class(), RegionNetwork):
            return super()._network(task)
        regions = RegionRows(task.electrodes, self.shuffled_regions)
        in_rows = replace(task, electrodes=tuple(task.electrodes[index] for index in regions.order))
        trunk = super()._network(in_rows, per_electrode=per_electrode)
        shape = output_shape(trunk, task.shape, "feature_map")
        if len(shape) != 3 or shape[0] != task.shape[0]:
            raise ValueError(f"its feature_map is {tuple(shape)} for a window, not (electrodes, steps, planes)")
        return RegionNetwork(regions, trunk, shape[2], self.attention)
