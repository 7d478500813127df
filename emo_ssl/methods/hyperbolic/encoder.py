"""Learned differential entropy (DE): the part of the network that outlives pretraining."""

import math
from collections.abc import Iterable

from torch import Tensor

from emo_ssl.data.task import Task
from emo_ssl.dsp.entropy import VARIANCE_FLOOR
from emo_ssl.errors import UserError
from emo_ssl.methods.hyperbolic.filters import FilterBank
from emo_ssl.methods.hyperbolic.settings import FilterSettings
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import Encoder


class EntropyEncoder(Encoder):
    def __init__(self, task: Task, filters: FilterSettings) -> None:
        super().__init__()
        self.standardize = StandardizeCentred((len(task.electrodes), 1))
        self.filters = FilterBank(task, filters)
        self.n_features = filters.spatial * filters.temporal

    def embed(self, x: Tensor) -> Tensor:
        if x.shape[-1] <= self.filters.taps:
            raise UserError("preprocessing.window_s must be longer than method.filters.length_s. Lengthen it.")
        variance = _centred(self.filters(self.standardize(x)).float()).square().mean(dim=-1)
        return 0.5 * (2 * math.pi * math.e * variance.clamp(min=VARIANCE_FLOOR)).log().flatten(1)


class StandardizeCentred(Standardize):
    """Removes each window's mean first. Otherwise the offsets of unfiltered recordings would set the scale."""

    def fit(self, batches: Iterable[Tensor]) -> None:
        super().fit(map(_centred, batches))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(_centred(x))


def _centred(x: Tensor) -> Tensor:
    return x - x.mean(dim=-1, keepdim=True)
