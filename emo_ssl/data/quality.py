"""Measurements that show whether a store holds plausible EEG, taken one trial at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from emo_ssl.console import progress
from emo_ssl.data.store import Store
from emo_ssl.dsp.pipeline import SILENT_MICROVOLTS

EXCERPT_S = 30  # from the middle of each trial of signals; DE is small enough to take whole
CORRELATION_HZ = (4, 30)  # drift, blinks and mains say little about who neighbours whom
FLAT_RATIO, NOISY_RATIO = 0.05, 5.0  # of an electrode's amplitude to that of its trial's median electrode

Fault = Literal["flat", "noisy"]


@dataclass(frozen=True)
class Quality:
    hz: np.ndarray  # (frequencies,); for DE, the bands' centres
    spectra: np.ndarray  # (electrodes, frequencies) mean over trials of the power in dB, or of DE
    correlation: np.ndarray  # (electrodes, electrodes) mean over trials; NaN for an electrode that is always flat
    faults: Mapping[Fault, np.ndarray]  # (trials, electrodes) of bool


def measure(store: Store) -> Quality:
    view = _view_de if store.preprocessing.features == "de" else _view_signals
    faults = _amplitude_faults(store)
    spectra, correlation = _RunningMean(), _RunningMean()
    with progress("checking", len(store.trials)) as advance:
        for trial, flat in enumerate(faults["flat"]):
            if store.trials["good"].iat[trial]:
                hz, spectrum, fluctuations = view(store, trial)
                varies = fluctuations.any(axis=1)
                flat |= ~varies & varies.any()  # nothing varies in a single window of DE
                is_measured = ~flat & ~np.isin(store.electrodes, list(store.trials["bad_electrodes"].iat[trial]))
                spectra.add(np.where(is_measured[:, None], spectrum, np.nan))
                correlation.add(_local_correlation(fluctuations, varies & is_measured))
            advance()
    return Quality(hz, spectra.value(), correlation.value(), faults)


def _amplitude_faults(store: Store) -> dict[Fault, np.ndarray]:
    if store.holds_ready_made_de:  # its scale is unknown
        return {"flat": np.zeros((len(store.trials), len(store.electrodes)), bool)}
    amplitudes = np.array(store.trials["amplitudes"].tolist())
    if store.columns is not None:
        amplitudes = amplitudes[:, store.columns]
    typical = np.median(amplitudes, axis=1, keepdims=True)

    def was(cause: str) -> np.ndarray:
        return np.array(
            [[bad.get(name) == cause for name in store.electrodes] for bad in store.trials["bad_electrodes"]]
        )

    is_used = store.trials["good"].map(bool).to_numpy()[:, None]
    return {
        "flat": was("flat") | (is_used & (amplitudes <= np.maximum(FLAT_RATIO * typical, SILENT_MICROVOLTS))),
        "noisy": are_noisy(amplitudes) | was("oversized"),
    }


def are_noisy(amplitudes: np.ndarray) -> np.ndarray:
    """(trials, electrodes) of bool, from their RMS."""
    typical = np.median(amplitudes, axis=1, keepdims=True)
    return (amplitudes > NOISY_RATIO * typical) & (typical > SILENT_MICROVOLTS)


def _longest_good(store: Store, trial: int) -> tuple[int, int]:
    """Its first row in the store, and its length."""
    start, stop = max(store.trials["good"].iat[trial], key=lambda span: span[1] - span[0])
    return int(store.first_row[trial]) + start, stop - start


def _view_signals(store: Store, trial: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Frequencies, (electrodes, frequencies) in dB, and (electrodes, n) values that correlate as the signals do."""
    sfreq, (first_row, n_rows) = store.preprocessing.rate, _longest_good(store, trial)
    second, length = round(sfreq), min(n_rows, round(EXCERPT_S * sfreq))
    signal = store.read(first_row + (n_rows - length) // 2, length).T
    hz, _, waves = scipy.signal.spectrogram(
        signal, sfreq, "hann", nperseg=min(second, length), noverlap=0, nfft=second, mode="complex"
    )
    power = 2 * np.square(np.abs(waves)).mean(axis=2)  # negative frequencies count too
    low, high = CORRELATION_HZ
    in_band = waves[:, (low <= hz) & (hz <= high)].reshape(len(waves), -1)
    decibels = 10 * np.log10(np.where(power > 0, power, np.nan))
    return hz[1:-1], decibels[:, 1:-1], np.hstack([in_band.real, in_band.imag])


def _view_de(store: Store, trial: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same for DE, where neighbours show in band power that rises and falls together."""
    bands = np.array(store.preprocessing.bands)
    rows = store.read(*_longest_good(store, trial))
    entropy = rows.astype(np.float64).reshape(-1, len(bands), rows.shape[1]).T  # (electrodes, bands, windows)
    mean = entropy.mean(axis=2, keepdims=True)
    return bands.mean(axis=1), mean[..., 0], (entropy - mean).reshape(len(entropy), -1)


def _local_correlation(fluctuations: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """(electrodes, electrodes), without what all electrodes share, which depends on the reference."""
    correlation = np.full((len(usable), len(usable)), np.nan)
    if usable.sum() > 1:
        # Equal lengths first, or one noisy electrode would become everybody's reference.
        scaled = fluctuations[usable] / np.linalg.norm(fluctuations[usable], axis=1, keepdims=True)
        with np.errstate(invalid="ignore", divide="ignore"):  # identical electrodes leave nothing
            correlation[np.ix_(usable, usable)] = np.corrcoef(scaled - scaled.mean(axis=0))
    return correlation


class _RunningMean:
    """The mean of equally shaped arrays, passing over NaN."""

    def __init__(self) -> None:
        self._total, self._count = np.zeros(()), np.zeros(())

    def add(self, values: np.ndarray) -> None:
        self._total, self._count = self._total + np.nan_to_num(values), self._count + ~np.isnan(values)

    def value(self) -> np.ndarray:
        return self._total / np.where(self._count > 0, self._count, np.nan)
