"""Differential entropy (DE) of frequency bands."""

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
