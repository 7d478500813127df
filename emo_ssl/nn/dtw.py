"""Dynamic time warping between the clips of a batch."""

from itertools import combinations
from math import ceil

import numba
import numpy as np
import torch
from numpy import uint64
from torch import Tensor

from emo_ssl.nn.tf32 import tf32

UNREACHABLE = np.finfo(np.float32).max  # fastmath assumes that nothing is infinite
TABLE_VALUES = 2**27  # of all the cost tables that a GPU sweeps at once: 512 MiB
TABLE_PARTS = 8  # in which they are filled, so that the products need little further memory


@torch.no_grad()
def clip_distances(x: Tensor, distance: str = "dtw") -> Tensor:
    """(..., clips, subjects, electrodes, samples) -> (..., clips, clips): each subject's distances, averaged.

    A GPU should be given many batches at once. tslearn's distances are computed on the CPU wherever `x` is.
    """
    windows = x.float().transpose(-4, -3)  # (..., subjects, clips, electrodes, samples)
    with torch.autocast("cpu", enabled=False):
        if distance == "dtw" and not x.is_cpu:
            distances = batched_dtw(windows.flatten(0, -4))
        else:
            measure = {"dtw": pairwise_dtw, "tslearn_dtw": _tslearn_dtw, "soft_dtw": _tslearn_soft_dtw}[distance]
            distances = torch.stack([measure(each) for each in windows.cpu().flatten(0, -4)])
    return distances.unflatten(0, windows.shape[:-3]).mean(dim=-3).to(x.device)


def pairwise_dtw(windows: Tensor) -> Tensor:
    """Multivariate DTW as tslearn defines it: the root of the least sum of squared distances on a path.

    (n, electrodes, samples) -> (n, n), on the CPU
    """
    n, _, n_samples = windows.shape
    left, right = (factor.unbind() for factor in _cost_factors(windows))
    costs, result = torch.empty(n_samples, n_samples), np.zeros((n, n), np.float32)
    for i, j in combinations(range(n), 2):  # one pair's costs stay in the cache
        result[i, j] = result[j, i] = _cheapest_path(torch.mm(left[i], right[j], out=costs).numpy())
    return torch.from_numpy(result).clamp(min=0).sqrt()


def batched_dtw(windows: Tensor) -> Tensor:
    """`pairwise_dtw` for a GPU, of (groups, n, electrodes, samples). Thousands of pairs share each kernel launch."""
    n_groups, n, _, n_samples = windows.shape
    left, right = (factor.flatten(0, 1) for factor in _cost_factors(windows))
    i, j = torch.triu_indices(n, n, offset=1, device=windows.device)
    pairs = (n * torch.arange(n_groups, device=windows.device)[:, None] + torch.stack([i, j])[:, None]).flatten(1)

    def totals(pairs: Tensor) -> Tensor:
        tables = windows.new_empty(n_samples + 1, n_samples + 1, pairs.shape[1])
        parts = zip(tables[1:, 1:].chunk(TABLE_PARTS, dim=2), pairs.chunk(TABLE_PARTS, dim=1), strict=True)
        for costs, (first, second) in parts:
            # With `out`, autocast leaves the product in float32.
            costs.copy_(torch.bmm(left[first], right[second], out=windows.new_empty(0)).permute(1, 2, 0))
        return _cheapest_paths(tables)

    n_sweeps = ceil(pairs.shape[1] / max(1, TABLE_VALUES // (n_samples + 1) ** 2))
    with tf32(enabled=False):
        least = torch.cat([totals(some) for some in pairs.tensor_split(n_sweeps, dim=1)])
    upper = windows.new_zeros(n_groups, n, n)
    upper[:, i, j] = least.view(n_groups, -1).clamp(min=0).sqrt()
    return upper + upper.mT


def _cost_factors(windows: Tensor) -> tuple[Tensor, Tensor]:
    """|a - b|^2 = (-2a, |a|^2, 1) . (b, 1, |b|^2), so one product gives all of a pair's costs.

    (..., n, electrodes, samples) -> (..., n, samples, electrodes + 2) and (..., n, electrodes + 2, samples)
    """
    # Distances ignore a common offset, and the product would lose its digits to one.
    points = windows - windows.mean(dim=(-3, -1), keepdim=True)
    norms = points.square().sum(dim=-2, keepdim=True)
    ones = norms.new_ones(norms.shape)
    return torch.cat([-2 * points, norms, ones], dim=-2).mT.contiguous(), torch.cat([points, ones, norms], dim=-2)


def _cheapest_paths(tables: Tensor) -> Tensor:
    """`_cheapest_path` through all (1 + samples, 1 + samples, pairs) costs, which it overwrites with the totals.

    The first row and column are the border. A scan along rows would need fewer launches, but subtracts running sums,
    which lose their digits after one artefact.
    """
    n = len(tables) - 1
    tables[0].fill_(torch.inf)
    tables[:, 0].fill_(torch.inf)
    tables[0, 0].zero_()
    cells = tables.flatten(0, 1)  # an anti-diagonal takes every nth
    for diagonal in range(2, 2 * n + 1):
        start, stop = diagonal + n * max(1, diagonal - n), diagonal + n * min(n, diagonal - 1) + 1
        here, before, above, corner = (cells[start - back : stop - back : n] for back in (0, 1, n + 1, n + 2))
        here.add_(before.minimum(above).minimum(corner))
    return cells[-1].clone()  # a view would keep the tables alive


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
