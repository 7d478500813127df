"""How large a signal is and which frequencies it holds, to tell a wrong unit or too narrow a filter."""

from itertools import pairwise

import numpy as np
import scipy

from emo_ssl.dsp.screening import LAG_S

BANDS = tuple(pairwise((1, 2, 4, 8, 13, 20, 26, 32, 38, 45, 55, 70, 95)))  # Hz
_CORE = [index for index, (low, high) in enumerate(BANDS) if low >= 4 and high <= 26]  # what any EEG system keeps
STRETCH_S, SEGMENT_S, MOST_SEGMENTS = 10, 2, 5


def swing(signal: np.ndarray, sfreq: float) -> float:
    """The typical electrode's change over 10 ms, which offsets, drifts and the sampling rate hardly touch.

    signal: (electrodes, samples), of which the first seconds are used
    """
    steps = np.diff(signal[:, : round(STRETCH_S * sfreq) : max(1, round(LAG_S * sfreq))], axis=1)
    return float(np.median(steps.std(axis=1)))


def band_levels(signal: np.ndarray, sfreq: float) -> list[float | None]:
    """Each band's level in dB against the strongest of 4-26 Hz, where 1/f noise has 0 throughout.

    signal: (electrodes, samples). Medians keep a notch, the mains and a noisy electrode from counting.
    None marks a band that this rate or length does not resolve.
    """
    length = min(signal.shape[1], round(SEGMENT_S * sfreq))
    n_segments = min(MOST_SEGMENTS, signal.shape[1] // length)
    starts = np.linspace(0, signal.shape[1] - length, n_segments).astype(int)
    segments = signal[:, starts[:, None] + np.arange(length)]
    # SciPy's periodogram takes several times as long, and holds the GIL. Its scale would cancel here.
    waves = scipy.fft.rfft((segments - segments.mean(axis=2, keepdims=True)) * np.hanning(length + 1)[:-1])
    hz = scipy.fft.rfftfreq(length, 1 / sfreq)
    density = _median((waves.real**2 + waves.imag**2).mean(axis=1)) * hz
    levels = np.full(len(BANDS), np.nan)
    for index, (low, high) in enumerate(BANDS):
        if high <= sfreq / 2 and low * length >= 1.9 * sfreq:
            levels[index] = 10 * np.log10(_median(density[(low <= hz) & (hz < high)]) + 1e-30)
    levels -= np.fmax.reduce(levels[_CORE])
    return [None if np.isnan(level) else round(level, 1) for level in levels.tolist()]


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis. On so few values, np.median is mostly overhead."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
