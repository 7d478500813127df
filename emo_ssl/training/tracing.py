"""What a training step costs at any batch size, from watching two small real steps.

Meta and fake tensors would need no arithmetic, but fail on code that reads values, and meta tensors ignore autocast.
"""

import random
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from weakref import finalize

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from emo_ssl.data.loader import Batch
from emo_ssl.methods.modules import StageModule
from emo_ssl.nn.tf32 import tf32
from emo_ssl.training.recomputing import recomputing

ADAM_MOMENTS = 2
SUMMING_ORDER = 1e-3  # the relative difference between two equal steps that a GPU may make


@dataclass(frozen=True)
class StepCost:
    """Lines through two measurements, each (2, ...), against the number of windows in a batch."""

    windows: np.ndarray
    held: np.ndarray  # (2, operations) bytes after each one: the batch, activations and gradients
    arithmetic: np.ndarray  # FLOPs of the convolutions and matrix products, forwards and backwards
    state_bytes: int  # weights, buffers and the optimiser's moments

    def peak_bytes(self, n_windows: float) -> int:
        return self.state_bytes + int(self._at(self.held, n_windows).max())

    def flops(self, n_windows: float) -> float:
        return float(self._at(self.arithmetic, n_windows))

    def _at(self, measured: np.ndarray, n_windows: float) -> np.ndarray:
        slope = (measured[1] - measured[0]) / max(1, self.windows[1] - self.windows[0])
        return measured[1] + slope * (n_windows - self.windows[1])


def trace(module: StageModule, batches: list[Batch], precision: str) -> StepCost:
    """`batches` are a smaller and a larger one. The steps alter the module's buffers."""
    ledgers = []
    for batch in batches:
        module.zero_grad()
        with _Ledger() as ledger:
            ledger.count(batch)
            take_step(module, batch, precision)
        ledgers.append(ledger)
    module.zero_grad()
    small, large = ledgers
    held = [each.held if small.operations == large.operations else [max(each.held)] for each in ledgers]
    state = sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers()))
    state += ADAM_MOMENTS * sum(weight.nbytes for weight in module.parameters() if weight.requires_grad)
    windows = [batch.label.numel() for batch in batches]
    return StepCost(np.array(windows), np.array(held), np.array([small.flops, large.flops], float), state)


def recomputes_exactly(module: StageModule, batch: Batch) -> bool:
    """A user's block may overwrite its input, which raises here, or draw from a generator other than torch's."""
    start, outcomes = {name: value.clone() for name, value in module.state_dict().items()}, []
    for manner in (nullcontext(), recomputing(module)):
        module.load_state_dict(start)
        with manner, unnoticed(batch.x.device), tf32(enabled=False):  # whose rounding would magnify the differences
            take_step(module, batch, "float32")
        gradients = (weight.grad for weight in module.parameters() if weight.grad is not None)
        outcomes.append([_joined(gradients, batch.x), _joined(module.buffers(), batch.x)])
        module.zero_grad()
    return all((ours - plain).norm() <= SUMMING_ORDER * plain.norm() for plain, ours in zip(*outcomes, strict=True))


def _joined(tensors: Iterable[Tensor], like: Tensor) -> Tensor:
    return torch.cat([like.new_zeros(0), *(tensor.flatten() for tensor in tensors)])


def take_step(module: StageModule, batch: Batch, precision: str) -> None:
    with torch.autocast(batch.x.device.type, torch.bfloat16, enabled=precision == "bf16"):
        loss = module.losses(batch)["loss"]
    loss.backward()


@contextmanager
def unnoticed(device: torch.device) -> Iterator[None]:
    """The block warns of nothing, and leaves the random generators as it found them."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    devices = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(devices, device_type=device.type), warnings.catch_warnings(action="ignore"):
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002


class _Ledger(TorchDispatchMode):
    """torch's MemTracker keeps only the peak, and a small batch has its peak at another operation than a large one."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Any] = []
        self.held: list[int] = []
        self.flops, self._bytes = 0, 0
        self._known: set[int] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.is_view:
            return result
        if formula := flop_registry.get(func.overloadpacket):
            self.flops += formula(*args, **(kwargs or {}), out_val=result)
        if not func._schema.is_mutable:
            self.count(result if isinstance(result, tuple | list) else [result])
            self.operations.append(func)
            self.held.append(self._bytes)
        return result

    def count(self, values: Any) -> None:
        for storage in (value.untyped_storage() for value in values if isinstance(value, Tensor)):
            if id(storage) not in self._known:
                self._known.add(id(storage))
                self._bytes += storage.nbytes()
                finalize(storage, self._release, id(storage), storage.nbytes())

    def _release(self, identity: int, n_bytes: int) -> None:
        self._known.remove(identity)
        self._bytes -= n_bytes
