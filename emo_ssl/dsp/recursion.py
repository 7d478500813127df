"""The inner loop of a recursive filter. One signal's samples depend on each other, so it runs across signals."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def filter_both_ways(sections: np.ndarray, steady: np.ndarray, rows: np.ndarray) -> None:
    """Filter (samples, signals) in place with SciPy's (sections, 6), from their (sections, 2) steady state."""
    n_samples, n_signals = rows.shape
    for first, stop, step in ((0, n_samples, 1), (n_samples - 1, -1, -1)):
        near, far = np.outer(steady[:, 0], rows[first]), np.outer(steady[:, 1], rows[first])  # the two delays
        for time in range(first, stop, step):
            for section in range(len(sections)):
                b0, b1, b2, _, a1, a2 = sections[section]
                for signal in range(n_signals):
                    x = rows[time, signal]
                    y = rows[time, signal] = b0 * x + near[section, signal]
                    near[section, signal] = b1 * x - a1 * y + far[section, signal]
                    far[section, signal] = b2 * x - a2 * y
