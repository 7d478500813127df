"""Zero-phase filters and resampling. Signals are (..., samples)."""

from fractions import Fraction
from functools import cache

import numpy as np
from scipy import signal as scipy_signal

Band = tuple[float | None, float | None]


def resample(signal: np.ndarray, sfreq: float, new_sfreq: float) -> np.ndarray:
    """Polyphase resampling, with its anti-aliasing filter."""
    if sfreq == new_sfreq:
        return signal
    ratio = Fraction(new_sfreq / sfreq).limit_denominator(10_000)
    return scipy_signal.resample_poly(signal, ratio.numerator, ratio.denominator, axis=-1, padtype="line")


def band_pass(signal: np.ndarray, sfreq: float, band: Band) -> np.ndarray:
    """Fourth-order Butterworth, forwards and backwards. An edge of None is left open."""
    low, high = band
    if not low and high is None:
        return signal
    # Three cycles of the lowest edge let the filter settle before the first real sample.
    padding = min(round(3 * sfreq / (low or high or 1)), signal.shape[-1] - 1)
    return scipy_signal.sosfiltfilt(_butterworth(sfreq, low, high), signal, padtype="even", padlen=padding)


@cache
def _butterworth(sfreq: float, low: float | None, high: float | None) -> np.ndarray:
    kind, edges = ("bandpass", [low, high]) if low and high else ("highpass", low) if low else ("lowpass", high)
    return scipy_signal.butter(4, edges, kind, fs=sfreq, output="sos")


def notch(signal: np.ndarray, sfreq: float, mains_hz: float) -> np.ndarray:
    """Remove the mains frequency and its harmonics below Nyquist, each 2 Hz wide."""
    harmonics = np.arange(mains_hz, sfreq / 2, mains_hz)
    sections = [np.concatenate(scipy_signal.iirnotch(hz, hz / 2, fs=sfreq)) for hz in harmonics]
    return scipy_signal.sosfiltfilt(sections, signal, padlen=min(round(sfreq), signal.shape[-1] - 1))
