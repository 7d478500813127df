"""The choice of a backbone: any nn.Module that maps (batch, electrodes, samples) to features."""

from __future__ import annotations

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

    def _network(self, task: Task, *, per_electrode: bool = False) -> nn.Module:
        """Its constructor gets those facts about the data for which it has a parameter."""
        facts = {"electrodes": task.electrodes, "n_electrodes": task.shape[0], "n_samples": task.shape[1]}
        facts |= {"sfreq": task.sfreq, "per_electrode": per_electrode}
        wanted = signature(self.network_class()).parameters
        return self.network_class()(**{name: fact for name, fact in facts.items() if name in wanted} | self.arguments)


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
