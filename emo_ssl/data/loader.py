"""A torch DataLoader that gathers whole batches straight from the store, and never makes a GPU wait for the host."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice, repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, distributed
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from emo_ssl.data.samplers import InOrder, Sampler
from emo_ssl.data.sources import Pool
from emo_ssl.data.store import Store
from emo_ssl.data.windows import UNLABELLED, Windows
from emo_ssl.errors import UserError, prefixed

EVALUATION_BATCH_VALUES = 2**17  # inputs per forward pass on a CPU, whose caches hold no more; a GPU takes 4 times that
RESIDENT_SHARE = 0.4  # of a GPU's free memory; the network needs the rest
UPLOAD_VALUES = 2**24  # at a time, so that the host never holds a second copy of the store
DERIVE_VALUES = 2**24  # of the batches that share one call of `derive` on a GPU, and so its kernel launches

_resident_rows: WeakKeyDictionary[Store, dict[torch.device, Tensor]] = WeakKeyDictionary()


class Batch(NamedTuple):
    """`...` is the sampler's index shape, such as (batch,) or (clips, subjects)."""

    x: Tensor  # (..., *window shape)
    label: Tensor  # (...,) class index, or UNLABELLED
    target_x: Tensor | None = None  # like x: unlabelled test windows, for a stage that declares `adapts`
    derived: Tensor | None = None  # what the module's `derivation` made of x, if the loader was given it
    present: Tensor | None = None  # (electrodes,) False for the masked sites, where x is 0; None if there are none

    @classmethod
    def of(cls, given: Any, window_ndim: int) -> "Batch":
        """From what any DataLoader yields: x alone, or a sequence that starts with x and the labels."""
        if isinstance(given, cls):
            return given
        parts = given[:2] if isinstance(given, list | tuple) else [given]
        if not all(isinstance(part, Tensor) for part in parts):
            raise UserError("A batch must be the tensors (x, label), or x alone. Have the dataset return those.")
        x = parts[0].float()
        return cls(x, parts[1].long() if len(parts) > 1 else torch.full(x.shape[:-window_ndim], UNLABELLED))


def gather(windows: Windows, index: np.ndarray) -> Tensor:
    """(*index.shape, *windows.shape). The copying and the turning both use all of torch's threads."""
    if windows.features is not None:
        return torch.from_numpy(windows.features[index]).contiguous()
    store, first_rows = windows.store.locate(windows.first_row[index].ravel())
    length, width = windows.length, store.rows.shape[1]
    values = torch.from_dlpack(store.rows).view(-1)  # from_numpy would warn that a store is read-only
    blocks = values.unfold(0, length * width, width).index_select(0, torch.from_numpy(first_rows))
    # Shuffling channels-last pixels is torch's vectorised transposition, and twice as fast as .mT.contiguous().
    pixels = blocks.view(1, index.size, 1, length * width).permute(0, 3, 1, 2)
    x = torch.channel_shuffle(pixels, groups=length).permute(0, 2, 3, 1).reshape(index.size * width, length)
    if store.mixing is not None:  # as weighted sums of rows, a copied site costs one term and a masked one none
        rows, offsets, weights = _sparse_mixing(store.mixing.tobytes(), width, index.size)
        x = F.embedding_bag(rows, x, offsets, mode="sum", per_sample_weights=weights)
    return x.view(*index.shape, width if store.mixing is None else len(store.mixing), length)


@lru_cache(maxsize=16)
def _sparse_mixing(mixing: bytes, width: int, n_windows: int) -> tuple[Tensor, Tensor, Tensor]:
    """A float32 (sites, width) matrix, once per window: its terms' rows, each site's first term, and the weights."""
    matrix = np.frombuffer(mixing, np.float32).reshape(-1, width)
    sites, columns = matrix.nonzero()
    window = np.arange(n_windows)[:, None]
    rows, offsets = window * width + columns, window * len(sites) + sites.searchsorted(np.arange(len(matrix)))
    weights = np.tile(matrix[sites, columns], n_windows)
    return torch.from_numpy(rows).int().ravel(), torch.from_numpy(offsets).int().ravel(), torch.from_numpy(weights)


def evaluation_sampler(windows: Windows) -> Sampler:
    """Every window once, in batches sized for a forward pass."""
    values = EVALUATION_BATCH_VALUES * (4 if torch.accelerator.is_available() else 1)
    return InOrder(batch_size=max(1, values // int(np.prod(windows.shape))))


@dataclass(frozen=True)
class Placement:
    """Where batches are put together. Each method takes a whole epoch's steps, and yields one tensor per step."""

    device: torch.device = torch.device("cpu")  # noqa: RUF009
    resident: bool = False  # keep the data on the device, if they fit
    derive: Callable[[Tensor], Tensor] | None = None  # maps several batches' x, stacked, to their `derived`

    def values(self, windows: Windows, steps: Sequence[np.ndarray]) -> Iterator[Tensor]:
        if self.resident and windows.features is not None and self._fits(windows.features):
            features = torch.tensor(windows.features, device=self.device)
            return (features[index] for index in self._send_together(steps))
        if self.resident and windows.features is None:
            copies = {part: rows for part in windows.store.parts if (rows := self._rows(part)) is not None}
            if len(copies) == len(windows.store.parts):
                # Views: (first row, electrodes, samples)
                every_window = {part: rows.unfold(0, windows.length, 1) for part, rows in copies.items()}
                places = [windows.store.locate(windows.first_row[index]) for index in steps]
                first_rows = self._send_together([rows for _, rows in places])
                return (every_window[part][at].contiguous() for (part, _), at in zip(places, first_rows, strict=True))
        return (self._send(gather(windows, index)) for index in steps)

    def labels(self, windows: Windows, steps: Sequence[np.ndarray]) -> Iterator[Tensor]:
        return self._send_together([windows.label[index] for index in steps])

    def present(self, windows: Windows, steps: Sequence[np.ndarray]) -> Iterator[Tensor | None]:
        store = windows.store
        masked = [part for part in store.parts if part.present is not None and windows.features is None]
        masks = {part: self._send(torch.tensor(part.present)) for part in masked}
        return (masks.get(store.parts[store.part_of_trial[windows.trial[index.flat[0]]]]) for index in steps)

    def with_derived(self, xs: Iterator[Tensor]) -> Iterator[tuple[Tensor, Tensor | None]]:
        if self.derive is None:
            yield from zip(xs, repeat(None))
            return
        for shape, alike in groupby(xs, lambda x: x.shape):
            at_a_time = 1 if self.device.type == "cpu" else max(1, DERIVE_VALUES // shape.numel())
            while some := list(islice(alike, at_a_time)):
                yield from zip(some, self.derive(torch.stack(some)), strict=True)

    def _send(self, tensor: Tensor) -> Tensor:
        if self.device.type == "cuda":  # only a copy from pinned memory lets the host run on
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def _send_together(self, arrays: Sequence[np.ndarray]) -> Iterator[Tensor]:
        if arrays:
            joined = self._send(torch.from_numpy(np.concatenate(arrays, axis=None)))
            for part, array in zip(joined.split([array.size for array in arrays]), arrays, strict=True):
                yield part.view(array.shape)

    def _rows(self, store: Store) -> Tensor | None:
        """The store on the device, where it stays for all stages and folds; None if it does not fit."""
        copies = _resident_rows.setdefault(store, {})
        shape = len(store.rows), len(store.electrodes)
        if self.device not in copies and self._fits(np.broadcast_to(np.float32(0), shape)):
            rows = torch.empty(shape, dtype=torch.float32, device=self.device)
            at_a_time = max(1, UPLOAD_VALUES // rows.shape[1])
            for number, part in enumerate(rows.split(at_a_time)):
                part.copy_(torch.tensor(store.read(number * at_a_time, len(part))))
            copies[self.device] = rows
        return copies.get(self.device)

    def _fits(self, array: np.ndarray) -> bool:
        return self.device.type != "cuda" or array.nbytes <= RESIDENT_SHARE * torch.cuda.mem_get_info(self.device)[0]


def drop_resident_data() -> None:
    _resident_rows.clear()


class WindowDataset(Dataset):
    """(x, label) of each window, for any DataLoader."""

    def __init__(self, windows: Windows) -> None:
        self.windows = windows

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return gather(self.windows, np.array([index]))[0], int(self.windows.label[index])


class EpochSampler(DistributedSampler):
    """Training's batches. They depend on the seed and the epoch's number alone, so a resumed run repeats them.

    Each rank gets an equal share of whole batches, so no group or pair is torn apart. Lightning adds no sampler of its
    own to a DistributedSampler.
    """

    def __init__(
        self, windows: Windows, sampler: Sampler, seed: int, min_steps: int | None = None, max_steps: int | None = None
    ) -> None:
        super().__init__(WindowDataset(windows), num_replicas=1, rank=0, seed=seed)
        self.windows, self.sampler, self.min_steps, self.max_steps = windows, sampler, min_steps or 0, max_steps
        self.set_epoch(0)

    def set_epoch(self, epoch: int) -> None:
        self.rng = np.random.default_rng([self.seed, epoch])
        steps = self._plan()
        while 0 < len(steps) < self.min_steps:
            steps += self._plan()
        self.steps = steps[: self.max_steps]

    def _plan(self) -> list[np.ndarray]:
        store = self.windows.store
        if not isinstance(store, Pool):
            return self.sampler.plan(self.windows, self.rng)
        plans = []
        for index, own in self.windows.by_source:
            with prefixed(f"in {store.names[store.part_of_trial[own.trial[0]]]}, "):
                plans.append([index[step] for step in self.sampler.plan(own, self.rng)])
        return self._mixed(plans, store.balance)

    def _mixed(self, plans: list[list[np.ndarray]], balance: float) -> list[np.ndarray]:
        """As many batches as the sources' plans have, in weighted shares that hold for any stretch of the epoch."""
        sources = [source for source, plan in zip(self.windows.by_source, plans, strict=True) if plan]
        weights = np.array([len(index) for index, _ in sources]) ** (1 - balance)
        counts = np.maximum(1, np.rint(sum(map(len, plans)) * weights / weights.sum())).astype(int)
        steps: list[np.ndarray] = []
        times: list[float] = []
        for (index, own), plan, count in zip(sources, filter(None, plans), counts, strict=True):
            while len(plan) < count:
                plan += [index[step] for step in self.sampler.plan(own, self.rng)]
            steps += plan[:count]
            times += list((np.arange(count) + self.rng.random(count)) / count)
        return [steps[n] for n in np.argsort(times)]

    def share(self, steps: list[np.ndarray]) -> list[np.ndarray]:
        # Asked each time, because a loader may be older than its process group.
        if not (distributed.is_available() and distributed.is_initialized()):
            return steps
        rank, n_ranks = distributed.get_rank(), distributed.get_world_size()
        if len(steps) < n_ranks:
            raise UserError(f"Each device needs a batch, and an epoch has {len(steps)}. Lower devices.")
        return steps[rank : len(steps) - len(steps) % n_ranks : n_ranks]

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self.share(self.steps))

    def __len__(self) -> int:
        return len(self.share(self.steps))


class _EveryRank(EpochSampler):
    """Evaluation's batches: the same in each epoch and on each rank, so that no window is repeated or left out."""

    def set_epoch(self, epoch: int) -> None:
        if not hasattr(self, "steps"):
            super().set_epoch(0)

    def _mixed(self, plans: list[list[np.ndarray]], balance: float) -> list[np.ndarray]:
        return [step for plan in plans for step in plan]

    def share(self, steps: list[np.ndarray]) -> list[np.ndarray]:
        return steps


class Loader(DataLoader):
    """Batches for training, given an EpochSampler. Otherwise for evaluation, by default of all windows in order.

    It needs no worker processes. `target` holds the unlabelled windows from which `batch.target_x` is drawn.
    """

    sampler: EpochSampler

    def __init__(
        self,
        windows: Windows,
        sampler: EpochSampler | Sampler | None = None,
        target: Windows | None = None,
        placement: Placement | None = None,
        **_: Any,  # DataLoader's own, with which Lightning rebuilds a loader to predict
    ) -> None:
        if not isinstance(sampler, EpochSampler):
            sampler = _EveryRank(windows, sampler or evaluation_sampler(windows), seed=0)
        super().__init__(sampler.dataset, batch_size=None, sampler=sampler)
        self.windows, self.target, self.placement = windows, target, placement or Placement()

    @property
    def steps(self) -> list[np.ndarray]:
        """This epoch's window indices, an array per batch."""
        return list(self.sampler)

    def __iter__(self) -> Iterator[Batch]:  # type: ignore[override]
        yield from self.batches(self.steps)  # a generator, as Lightning asks for the iterator before it sets the epoch

    def batches(self, steps: Sequence[np.ndarray]) -> Iterator[Batch]:
        put, planned = self.placement, (self.windows, steps)
        targets: Iterator[Tensor | None] = repeat(None)
        if self.target is not None:
            drawn = [self.sampler.rng.integers(len(self.target), size=index.shape) for index in steps]
            targets = put.values(self.target, drawn)
        xs = put.with_derived(put.values(*planned))
        parts = zip(xs, put.labels(*planned), targets, put.present(*planned), strict=False)
        return (Batch(x, label, target, derived, present) for (x, derived), label, target, present in parts)
