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


def evaluation_sampler(windows: Windows) -> Sampler:
    """Every window once, in batches sized for a forward pass."""
    return InOrder(batch_size=max(1, EVALUATION_BATCH_VALUES // int(np.prod(windows.shape))))


class Loader:
    """The same batches on every pass; by default all windows in order."""

    def __init__(self, windows: Windows, sampler: Sampler | None = None) -> None:
        self.windows = windows
        self.steps = (sampler or evaluation_sampler(windows)).plan(windows, np.random.default_rng(0))

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Batch]:
        for index in self.steps:
            yield Batch(gather(self.windows, index), torch.from_numpy(self.windows.label[index]))


class TrainingLoader(Loader):
    """An epoch's batches depend on the seed and the epoch's number alone, so a resumed run repeats them."""

    def __init__(
        self,
        windows: Windows,
        sampler: Sampler,
        seed: int,
        max_steps: int | None = None,
        target: Windows | None = None,
    ) -> None:
        self.windows, self.planner, self.seed, self.max_steps, self.target = (
            windows,
            sampler,
            seed,
            max_steps,
            target,
        )
        self.set_epoch(0)

    @property
    def sampler(self) -> "TrainingLoader":
        """Where Lightning looks for `set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        self.rng = np.random.default_rng([self.seed, epoch])
        self.steps = self.planner.plan(self.windows, self.rng)[: self.max_steps]

    def __iter__(self) -> Iterator[Batch]:
        for batch in super().__iter__():
            if self.target is not None:
                drawn = self.rng.integers(len(self.target), size=tuple(batch.label.shape))
                batch = batch._replace(target_x=gather(self.target, drawn))
            yield batch
