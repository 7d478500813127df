"""How large a signal is, for telling microvolts from other units."""

import numpy as np

LAG_S, STRETCH_S = 0.01, 10


def swing(signal: np.ndarray, sfreq: float) -> float:
    """The typical electrode's change over 10 ms, which offsets, drifts and the sampling rate hardly touch.

    signal: (electrodes, samples), of which the first seconds are used
    """
    steps = np.diff(signal[:, : round(STRETCH_S * sfreq) : max(1, round(LAG_S * sfreq))], axis=1)
    return float(np.median(steps.std(axis=1)))
