"""Batches of tensors, gathered straight from the store with no worker processes."""

from collections.abc import Iterator
from copy import copy
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
import torch

from emo_ssl.data.feeds import Feed
from emo_ssl.data.samplers import InOrder, Sampler
from emo_ssl.data.windows import Windows

EVALUATION_BATCH_VALUES = 2**17  # inputs per forward pass on a CPU, whose caches hold no more; a GPU takes 4 times that


class Batch(NamedTuple):
    """`...` is the sampler's index shape, such as (batch,) or (clips, subjects)."""

    x: torch.Tensor  # (..., *window shape)
    label: torch.Tensor  # (...,) class index, or UNLABELLED
    target_x: torch.Tensor | None = None  # like x: unlabelled test windows, for a stage that declares `adapts`
    derived: torch.Tensor | None = None  # what the module's `host_work` made of x, if the loader was given it


def evaluation_sampler(windows: Windows) -> Sampler:
    """Every window once, in batches sized for a forward pass."""
    values = EVALUATION_BATCH_VALUES * (4 if torch.accelerator.is_available() else 1)
    return InOrder(batch_size=max(1, values // int(np.prod(windows.shape))))


class Loader:
    """The same batches on every pass; by default all windows in order."""

    feed = Feed(torch.device("cpu"))

    def __init__(self, windows: Windows, sampler: Sampler | None = None) -> None:
        self.windows = windows
        self.steps = (sampler or evaluation_sampler(windows)).plan(windows, np.random.default_rng(0))

    def __len__(self) -> int:
        return len(self.steps)

    def __iter__(self) -> Iterator[Batch]:
        # A generator, because Lightning asks for the iterator before it sets the epoch.
        feed, planned = self.feed, (self.windows, self.steps)
        yield from map(Batch, feed.values(*planned), feed.labels(*planned), self._targets(), feed.derived(*planned))

    def through(self, feed: Feed) -> Self:
        """The same batches, delivered by `feed`."""
        fed = copy(self)
        fed.feed = feed
        return fed

    def _targets(self) -> Iterator[torch.Tensor | None]:
        return repeat(None)


class TrainingLoader(Loader):
    """An epoch's batches depend on the seed and the epoch's number alone, so a resumed run repeats them."""

    rank, n_ranks = 0, 1

    def __init__(
        self,
        windows: Windows,
        sampler: Sampler,
        seed: int,
        max_steps: int | None = None,
        target: Windows | None = None,
        min_steps: int | None = None,
    ) -> None:
        self.windows, self.target = windows, target
        self.planner, self.seed, self.min_steps, self.max_steps = sampler, seed, min_steps or 0, max_steps
        self.set_epoch(0)

    @property
    def sampler(self) -> "TrainingLoader":
        """Where Lightning looks for `set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        self.rng = np.random.default_rng([self.seed, epoch])
        steps = self.planner.plan(self.windows, self.rng)
        while 0 < len(steps) < self.min_steps:
            steps += self.planner.plan(self.windows, self.rng)
        steps = steps[: self.max_steps]
        self.steps = steps[self.rank : len(steps) - len(steps) % self.n_ranks : self.n_ranks]

    def shard(self, rank: int, n_ranks: int) -> Self:
        """One rank's equal share of every epoch. Batches are dealt whole, so no group or pair is torn apart."""
        shard = copy(self)
        shard.rank, shard.n_ranks = rank, n_ranks
        shard.set_epoch(0)
        return shard

    def _targets(self) -> Iterator[torch.Tensor | None]:
        if self.target is None:
            return repeat(None)
        drawn = [self.rng.integers(len(self.target), size=index.shape) for index in self.steps]
        return self.feed.values(self.target, drawn)
