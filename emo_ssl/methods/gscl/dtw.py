"""Dynamic time warping between the clips of a batch."""

import numba
import numpy as np
import torch
from torch import Tensor

from emo_ssl.methods.gscl.settings import Distance


@torch.no_grad()
def clip_distances(x: Tensor, distance: Distance = "dtw") -> Tensor:
    """(clips, subjects, electrodes, samples) -> (clips, clips): each subject's distances, averaged."""
    measure = {"dtw": pairwise_dtw, "tslearn_dtw": _tslearn_dtw, "soft_dtw": _tslearn_soft_dtw}[distance]
    with torch.autocast(x.device.type, enabled=False):
        return torch.stack([measure(windows) for windows in x.float().unbind(1)]).mean(dim=0).to(x.device)


def pairwise_dtw(windows: Tensor) -> Tensor:
    """Multivariate DTW as tslearn defines it: the root of the least sum of squared distances on a path.

    (n, electrodes, samples) -> (n, n), on the CPU
    """
    n, _, n_samples = windows.shape
    # Distances ignore a common offset, and the product below would lose its digits to one.
    points = (windows - windows.mean(dim=(0, 2), keepdim=True)).transpose(1, 2).flatten(0, 1)
    norms, ones = points.square().sum(dim=1, keepdim=True), torch.ones_like(points[:, :1])
    # |a - b|^2 = (-2a, |a|^2, 1) . (b, 1, |b|^2), so one product gives all of a window's costs.
    left, right = torch.cat([-2 * points, norms, ones], dim=1), torch.cat([points, ones, norms], dim=1)
    result = torch.zeros(n, n)
    for i in range(n - 1):
        costs = right[(i + 1) * n_samples :] @ left[i * n_samples : (i + 1) * n_samples].T
        result[i, i + 1 :] = torch.from_numpy(_cheapest_paths(costs.view(-1, n_samples, n_samples).cpu().numpy()))
    return (result + result.T).clamp(min=0).sqrt()


@numba.njit(cache=True, nogil=True, fastmath=True)
def _cheapest_paths(costs: np.ndarray) -> np.ndarray:
    """(pairs, samples, samples) -> (pairs,)"""
    n_pairs, n_samples, _ = costs.shape
    totals = np.empty(n_pairs, np.float32)
    row, from_above = np.empty(n_samples, np.float32), np.empty(n_samples, np.float32)
    for pair in range(n_pairs):
        row[:] = np.cumsum(costs[pair, 0])
        for i in range(1, n_samples):
            # Steps from the row above do not depend on each other, so this loop is vectorised.
            for j in range(1, n_samples):
                from_above[j] = min(row[j], row[j - 1])
            cost = costs[pair, i]
            total = row[0] = row[0] + cost[0]
            for j in range(1, n_samples):
                total = row[j] = min(from_above[j], total) + cost[j]
        totals[pair] = row[-1]
    return totals


def _as_series(windows: Tensor) -> np.ndarray:
    return windows.transpose(1, 2).cpu().numpy()


def _tslearn_dtw(windows: Tensor) -> Tensor:
    from tslearn.metrics import cdist_dtw

    return torch.from_numpy(cdist_dtw(_as_series(windows))).float()


def _tslearn_soft_dtw(windows: Tensor) -> Tensor:
    from tslearn.metrics import cdist_soft_dtw_normalized

    return torch.from_numpy(cdist_soft_dtw_normalized(_as_series(windows), gamma=1.0)).float()
