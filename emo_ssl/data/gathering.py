"""Copying windows out of a store's rows, and turning them so that time comes last."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def gather_windows(rows: np.ndarray, first_rows: np.ndarray, length: int, columns: np.ndarray) -> np.ndarray:
    """(rows, stored electrodes) -> (windows, columns, length), twice as fast as a transposing copy in torch."""
    windows = np.empty((len(first_rows), len(columns), length), rows.dtype)
    for window, first in enumerate(first_rows):
        block = rows[first : first + length].copy()  # one sequential read; the strided ones then hit the cache
        if len(block) != length:
            raise IndexError("a window reaches beyond the store")
        for electrode, column in enumerate(columns.astype(np.uint64)):  # unsigned: no test for negative indices
            for step in range(length):
                windows[window, electrode, step] = block[step, column]
    return windows
