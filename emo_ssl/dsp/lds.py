"""Smoothing with a linear dynamical system (LDS): a Kalman filter on a random walk."""

import numpy as np


def lds_filter(
    sequence: np.ndarray, process_noise: float, observation_noise: float, start_variance: float | None
) -> np.ndarray:
    """Filter each feature of one trial: (steps, features) -> (steps, features). All noises are variances.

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
