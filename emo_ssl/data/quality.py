"""Measurements that show whether a store holds plausible EEG, taken one trial at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import scipy

from emo_ssl.console import progress
from emo_ssl.data.store import Store
from emo_ssl.dsp.electrodes import distances, label
from emo_ssl.dsp.pipeline import SILENT_MICROVOLTS

EXCERPT_S = 30  # from the middle of each trial of signals; DE is small enough to take whole
CORRELATION_HZ = (4, 30)  # drift, blinks and mains say little about who neighbours whom
FLAT_RATIO, NOISY_RATIO = 0.05, 5.0  # of an electrode's amplitude to that of its trial's median electrode
N_NEIGHBOURS = 3
MIN_ELECTRODES = 12  # with fewer, even the nearest lie too far apart to correlate
STRAY_GAP = 0.4  # an electrode is out of place if it correlates this much better with others than with its neighbours
MIN_CORRELATION = 0.1  # below this, neighbours are as good as unrelated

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


@dataclass(frozen=True)
class Neighbours:
    """Whether rows carry the right electrode names: on a real head, neighbours correlate best.

    The arrays are (electrodes,): each one's mean correlation with three others.
    """

    electrodes: tuple[str, ...]
    nearest: np.ndarray  # with those nearest on the scalp
    best: np.ndarray  # with those that it resembles most, wherever they lie

    @classmethod
    def of(cls, correlation: np.ndarray, names: Sequence[str | None]) -> Self | None:
        """Leaves out rows without a name or a signal. None if too few remain."""
        usable = [row for row, name in enumerate(names) if name and np.isfinite(correlation[row, row])]
        if len(usable) < MIN_ELECTRODES:
            return None
        electrodes = tuple(str(names[row]) for row in usable)
        others = np.nan_to_num(correlation[np.ix_(usable, usable)])
        np.fill_diagonal(others, -1)
        by_distance = distances(electrodes, electrodes).argsort(axis=1, kind="stable")
        nearest = np.take_along_axis(others, by_distance[:, 1 : N_NEIGHBOURS + 1], axis=1)
        return cls(electrodes, nearest.mean(axis=1), np.sort(others)[:, -N_NEIGHBOURS:].mean(axis=1))

    @property
    def strays(self) -> list[str]:
        """The electrodes that resemble others more than their neighbours, the worst first."""
        gaps = self.best - self.nearest
        return [label(self.electrodes[row]) for row in np.argsort(-gaps) if gaps[row] > STRAY_GAP]

    @property
    def are_related(self) -> bool:
        return bool(self.nearest.mean() >= MIN_CORRELATION)


def compare_readings(correlation: np.ndarray, readings: Mapping[str, Sequence[str | None]]) -> dict[str, float]:
    """The neighbours' mean correlation under each way of naming the rows, on the rows that all of them keep."""
    shared = [all(names) for names in zip(*readings.values(), strict=True)]
    checks = {
        reading: Neighbours.of(correlation, [name if kept else None for name, kept in zip(names, shared, strict=True)])
        for reading, names in readings.items()
    }
    return {reading: float(check.nearest.mean()) for reading, check in checks.items() if check}
