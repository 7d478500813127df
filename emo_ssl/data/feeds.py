"""From planned steps to tensors on a device, in ways that never make a GPU wait for the host."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from emo_ssl.data.ahead import map_ahead
from emo_ssl.data.gathering import gather
from emo_ssl.data.store import Store
from emo_ssl.data.windows import Windows

RESIDENT_SHARE = 0.4  # of a GPU's free memory; the network needs the rest
UPLOAD_VALUES = 2**24  # at a time, so that the host never holds a second copy of the store

_resident_rows: WeakKeyDictionary[Store, dict[torch.device, Tensor]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Feed:
    """Each method takes a whole epoch's steps, and yields one tensor per step."""

    device: torch.device
    resident: bool = False  # keep the data on the device, if they fit
    derive: Callable[[Tensor], Tensor] | None = None  # runs on the host's copy of each batch

    def values(self, windows: Windows, steps: Sequence[np.ndarray]) -> Iterator[Tensor]:
        if self.resident and windows.features is not None and self._fits(windows.features):
            features = torch.tensor(windows.features, device=self.device)
            return (features[index] for index in self._send_together(steps))
        if self.resident and windows.features is None and (rows := self._rows(windows.store)) is not None:
            every_window = rows.unfold(0, windows.length, 1)  # a view: (first row, electrodes, samples)
            first_rows = self._send_together([windows.first_row[index] for index in steps])
            return (every_window[at].contiguous() for at in first_rows)
        return (self._send(gather(windows, index)) for index in steps)

    def labels(self, windows: Windows, steps: Sequence[np.ndarray]) -> Iterator[Tensor]:
        return self._send_together([windows.label[index] for index in steps])

    def derived(self, windows: Windows, steps: Sequence[np.ndarray]) -> Iterator[Tensor | None]:
        derive = self.derive
        if derive is None:
            return (None for _ in steps)
        # On a CPU the network needs the cores, so working ahead would gain nothing.
        each = map if self.device.type == "cpu" else map_ahead
        return map(self._send, each(lambda index: derive(gather(windows, index)), steps))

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
        if self.device not in copies and self._fits(store.rows):
            rows = torch.empty(len(store.rows), len(store.electrodes), dtype=torch.float32, device=self.device)
            at_a_time = max(1, UPLOAD_VALUES // rows.shape[1])
            for number, part in enumerate(rows.split(at_a_time)):
                part.copy_(torch.tensor(store.read(number * at_a_time, len(part))))
            copies[self.device] = rows
        return copies.get(self.device)

    def _fits(self, array: np.ndarray) -> bool:
        return self.device.type != "cuda" or array.nbytes <= RESIDENT_SHARE * torch.cuda.mem_get_info(self.device)[0]
