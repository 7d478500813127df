"""Dynamic time warping between the clips of a batch."""

from itertools import combinations

import numba
import numpy as np
import torch
from numpy import uint64
from torch import Tensor

UNREACHABLE = np.finfo(np.float32).max  # fastmath assumes that nothing is infinite


@torch.no_grad()
def clip_distances(x: Tensor, distance: str = "dtw") -> Tensor:
    """(clips, subjects, electrodes, samples) -> (clips, clips): each subject's distances, averaged.

    They are computed on the CPU, and returned on the device of `x`.
    """
    measure = {"dtw": pairwise_dtw, "tslearn_dtw": _tslearn_dtw, "soft_dtw": _tslearn_soft_dtw}[distance]
    with torch.autocast("cpu", enabled=False):
        return torch.stack([measure(windows) for windows in x.cpu().float().unbind(1)]).mean(dim=0).to(x.device)


def pairwise_dtw(windows: Tensor) -> Tensor:
    """Multivariate DTW as tslearn defines it: the root of the least sum of squared distances on a path.

    (n, electrodes, samples) -> (n, n), on the CPU
    """
    n, _, n_samples = windows.shape
    # Distances ignore a common offset, and the product below would lose its digits to one.
    points = windows - windows.mean(dim=(0, 2), keepdim=True)
    norms, ones = points.square().sum(dim=1, keepdim=True), torch.ones(n, 1, n_samples)
    # |a - b|^2 = (-2a, |a|^2, 1) . (b, 1, |b|^2), so one product gives all of a pair's costs.
    left = torch.cat([-2 * points, norms, ones], dim=1).mT.contiguous().unbind()
    right = torch.cat([points, ones, norms], dim=1).unbind()
    costs, result = torch.empty(n_samples, n_samples), np.zeros((n, n), np.float32)
    for i, j in combinations(range(n), 2):  # one pair's costs stay in the cache
        result[i, j] = result[j, i] = _cheapest_path(torch.mm(left[i], right[j], out=costs).numpy())
    return torch.from_numpy(result).clamp(min=0).sqrt()


@numba.njit(cache=True, nogil=True, fastmath=True)
def _cheapest_path(costs: np.ndarray) -> float:
    """Through (samples, samples), one anti-diagonal at a time: its cells are independent, so they are vectorised."""
    n, flat = len(costs), costs.ravel()
    # The totals on three successive anti-diagonals. Row i is at i + 1, which leaves 0 for the border.
    totals = np.full((3, n + 1), UNREACHABLE)
    older, previous, current = totals[0], totals[1], totals[2]
    older[0] = 0
    for diagonal in range(2 * n - 1):
        # Unsigned indices spare numba its test for negative ones, which would stop the vectoriser.
        for i in range(uint64(max(0, diagonal - n + 1)), uint64(min(diagonal + 1, n))):
            best = min(older[i], previous[i], previous[i + uint64(1)])
            current[i + uint64(1)] = best + flat[uint64(diagonal) + i * uint64(n - 1)]
        older[0] = UNREACHABLE
        older, previous, current = previous, current, older
    return previous[n]


def _as_series(windows: Tensor) -> np.ndarray:
    return windows.transpose(1, 2).numpy()


def _tslearn_dtw(windows: Tensor) -> Tensor:
    from tslearn.metrics import cdist_dtw

    return torch.from_numpy(cdist_dtw(_as_series(windows))).float()


def _tslearn_soft_dtw(windows: Tensor) -> Tensor:
    from tslearn.metrics import cdist_soft_dtw_normalized

    return torch.from_numpy(cdist_soft_dtw_normalized(_as_series(windows), gamma=1.0)).float()
