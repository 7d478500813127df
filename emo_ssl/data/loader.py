"""Batches of tensors, gathered straight from the store with no worker processes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from emo_ssl.data.samplers import InOrder, Sampler
from emo_ssl.data.windows import Windows

EVALUATION_BATCH_VALUES = 2**19  # inputs per forward pass: 128 of DEAP's one-second windows


class Batch(NamedTuple):
    """`...` is the sampler's index shape, such as (batch,) or (clips, subjects)."""

    x: torch.Tensor  # (..., *window shape)
    label: torch.Tensor  # (...,) class index, or UNLABELLED
    target_x: torch.Tensor | None = None  # like x: unlabelled test windows, for a stage that declares `adapts`


def gather(windows: Windows, index: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(windows.values(index)).contiguous()


class Loader:
    """An epoch's batches depend on the seed and the epoch's number alone, so a resumed run repeats them."""

    def __init__(
        self,
        windows: Windows,
        sampler: Sampler,
        seed: int = 0,
        max_steps: int | None = None,
        target: Windows | None = None,
    ) -> None:
        self.windows, self.seed, self.max_steps, self.target = windows, seed, max_steps, target
        self._kind = sampler
        self.sampler = self  # where Lightning looks for set_epoch
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        if epoch != getattr(self, "epoch", None):
            self.epoch = epoch
            self.steps = self._kind.plan(self.windows, np.random.default_rng([self.seed, epoch]))[: self.max_steps]

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Batch]:
        rng = np.random.default_rng([self.seed, self.epoch, 1])
        for index in self.steps:
            target_x = gather(self.target, rng.integers(len(self.target), size=index.shape)) if self.target else None
            yield Batch(gather(self.windows, index), torch.from_numpy(self.windows.label[index]), target_x)


def in_order(windows: Windows) -> Loader:
    """Every window once, in batches sized for a forward pass."""
    return Loader(windows, InOrder(batch_size=max(1, EVALUATION_BATCH_VALUES // int(np.prod(windows.shape)))))
