"""An epoch's mean losses, kept on the device until the epoch ends."""

import torch
from torch import Tensor, distributed


class Means:
    """Lightning's own per-step logging takes longer than a small network's forward pass."""

    def __init__(self) -> None:
        self.totals: dict[tuple[str, ...], tuple[Tensor, int]] = {}  # by the names that a step gave

    def add(self, values: dict[str, Tensor], n_windows: int) -> None:
        stacked = torch.stack([value.detach().float().reshape(()) for value in values.values()])
        total, count = self.totals.get(tuple(values), (0, 0))
        self.totals[tuple(values)] = total + stacked * n_windows, count + n_windows

    def take(self) -> dict[str, float]:
        """The means since the last call, over all ranks. This waits for the device."""
        sums: dict[str, float] = {}
        counts: dict[str, float] = {}
        for names, (total, count) in self.totals.items():
            total = torch.cat([total, total.new_tensor([count])])
            if distributed.is_available() and distributed.is_initialized():
                distributed.all_reduce(total)
            *values, n_windows = total.tolist()
            for name, value in zip(names, values, strict=True):
                sums[name], counts[name] = sums.get(name, 0) + value, counts.get(name, 0) + n_windows
        self.totals = {}
        return {name: value / counts[name] for name, value in sums.items()}
