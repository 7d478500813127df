"""A method's shipped settings as plain objects, for notebooks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.inference.card import Card
from emo_ssl.inference.model import Model
from emo_ssl.inference.network import Network
from emo_ssl.methods.base import Method
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.config_tree import Budget

if TYPE_CHECKING:
    from torch import nn

    from emo_ssl.data.datamodules import EEGDataModule


@dataclass(frozen=True)
class Recipe:
    method: Method
    preprocessing: Preprocessing

    def model(self, data: EEGDataModule, *modules: nn.Module) -> Model:
        """A model to call or save, from the fitted modules of this method's stages, in order."""
        return Model(Card.of(self.method, data.task, data.split), Network(modules))


def recipe(method: str, budget: Budget = "paper", *overrides: str) -> Recipe:
    """`overrides` are further settings, such as "method.width=16"."""
    experiment = compose_experiment(f"method={method}", f"budget={budget}", *overrides)
    return Recipe(experiment.method, experiment.preprocessing)
