"""Differential entropy (DE) of frequency bands, and its smoothing by a linear dynamical system (LDS)."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emo_ssl.dsp.filters import filter_bank

# Keeps a flat electrode finite; EEG in a band has a million times this variance.
VARIANCE_FLOOR = 1e-8


def differential_entropy(
    signal: np.ndarray, sfreq: float, bands: Sequence[tuple[float, float]], window: int, starts: slice | None = None
) -> np.ndarray:
    """0.5 log(2 pi e variance) of each band in windows of `window` samples: consecutive ones, or those at `starts`.

    (electrodes, samples) -> (electrodes, windows, bands)
    """
    variances = [
        sliding_window_view(filtered, window, axis=-1)[:, starts or slice(0, None, window)].var(-1)
        for filtered in filter_bank(signal, sfreq, bands)
    ]
    return 0.5 * np.log(2 * np.pi * np.e * np.maximum(np.stack(variances, axis=-1), VARIANCE_FLOOR))


def lds_filter(
    sequence: np.ndarray, process_noise: float, observation_noise: float, start_variance: float | None
) -> np.ndarray:
    """A Kalman filter on a random walk, for one trial: (steps, features) -> (steps, features). Noises are variances.

    The state starts at the trial's mean with `start_variance`, so every output depends on the whole trial.
    With None nothing is assumed about the start, and the filter is causal.
    """
    if start_variance is None:
        state, gain = sequence[0].astype(np.float64), 1.0
    else:
        state, gain = sequence.mean(axis=0, dtype=np.float64), start_variance / (start_variance + observation_noise)
    filtered = np.empty(sequence.shape)
    for step, observed in enumerate(sequence):
        filtered[step] = state = state + gain * (observed - state)
        next_variance = gain * observation_noise + process_noise
        gain = next_variance / (next_variance + observation_noise)
    return filtered
