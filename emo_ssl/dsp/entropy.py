"""Differential entropy (DE) of frequency bands."""

from collections.abc import Sequence

import numpy as np

from emo_ssl.dsp.filters import filter_bank

# Keeps a flat electrode finite; EEG in a band has a million times this variance.
VARIANCE_FLOOR = 1e-8


def differential_entropy(
    signal: np.ndarray, sfreq: float, bands: Sequence[tuple[float, float]], window: int, scored: slice = slice(None)
) -> np.ndarray:
    """0.5 log(2 pi e variance) of each band in consecutive windows of `window` samples.

    (electrodes, samples) -> (electrodes, windows, bands). Samples outside `scored` only serve the filters.
    """
    n_windows = signal[:, scored].shape[-1] // window
    variances = [
        filtered[:, scored][:, : n_windows * window].reshape(len(signal), n_windows, window).var(-1)
        for filtered in filter_bank(signal, sfreq, bands)
    ]
    return 0.5 * np.log(2 * np.pi * np.e * np.maximum(np.stack(variances, axis=-1), VARIANCE_FLOOR))
