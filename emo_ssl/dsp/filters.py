"""Zero-phase filters and resampling. Signals are (..., samples)."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, lru_cache

import numpy as np
import scipy  # its submodules load on first use, which keeps --help quick

Band = tuple[float | None, float | None]


def resample(signal: np.ndarray, sfreq: float, new_sfreq: float) -> np.ndarray:
    """Polyphase resampling, with its anti-aliasing filter."""
    if sfreq == new_sfreq:
        return signal
    ratio = resampling_ratio(sfreq, new_sfreq)
    return scipy.signal.resample_poly(signal, ratio.numerator, ratio.denominator, axis=-1, padtype="line")


def resampling_ratio(sfreq: float, new_sfreq: float) -> Fraction:
    return Fraction(new_sfreq / sfreq).limit_denominator(10_000)


def band_pass(signal: np.ndarray, sfreq: float, band: Band) -> np.ndarray:
    """Fourth-order Butterworth, forwards and backwards. An edge of None is left open."""
    low, high = band
    if not low and high is None:
        return signal
    # Three cycles of the lowest edge let the filter settle before the first real sample.
    padding = min(round(3 * sfreq / (low or high or 1)), signal.shape[-1] - 1)
    return scipy.signal.sosfiltfilt(_butterworth(sfreq, low, high), signal, padtype="even", padlen=padding)


def filter_bank(signal: np.ndarray, sfreq: float, bands: Sequence[tuple[float, float]]) -> Iterator[np.ndarray]:
    """`band_pass` for each band, as float32. Sharing one transform makes it several times faster."""
    n_samples = signal.shape[-1]
    padding = round(3 * sfreq / min(min(low, high - low) for low, high in bands))  # narrow bands ring for longer
    n_padded = scipy.fft.next_fast_len(n_samples + 2 * padding, real=True)
    widths = [(0, 0)] * (signal.ndim - 1) + [(padding, n_padded - n_samples - padding)]
    # Cosines, because a Fourier transform would join the ends of a drifting signal in a step.
    spectrum = scipy.fft.dct(np.pad(signal, widths, "reflect")).astype(np.float32)
    for low, high in bands:
        filtered = scipy.fft.idct(spectrum * _gain(sfreq, low, high, n_padded))
        yield filtered[..., padding : padding + n_samples]


@lru_cache(maxsize=64)
def _gain(sfreq: float, low: float, high: float, n_samples: int) -> np.ndarray:
    """What `band_pass` does to each term of a cosine transform."""
    hz = np.linspace(0, sfreq / 2, n_samples, endpoint=False)
    response = scipy.signal.sosfreqz(_butterworth(sfreq, low, high), hz, fs=sfreq)[1]
    return np.square(np.abs(response), dtype=np.float32)


@cache
def _butterworth(sfreq: float, low: float | None, high: float | None) -> np.ndarray:
    kind, edges = ("bandpass", [low, high]) if low and high else ("highpass", low) if low else ("lowpass", high)
    return scipy.signal.butter(4, edges, kind, fs=sfreq, output="sos")


def notch(signal: np.ndarray, sfreq: float, mains_hz: float) -> np.ndarray:
    """Remove the mains frequency and its harmonics below Nyquist, each 2 Hz wide."""
    harmonics = np.arange(mains_hz, sfreq / 2, mains_hz)
    if not len(harmonics):  # a saved model may meet a recording at a lower rate
        return signal
    sections = [np.concatenate(scipy.signal.iirnotch(hz, hz / 2, fs=sfreq)) for hz in harmonics]
    return scipy.signal.sosfiltfilt(sections, signal, padlen=min(round(sfreq), signal.shape[-1] - 1))
