"""Landmarks, as in audio fingerprinting: the tallest beta waves of a signal, each described by the signs around it.

Everything is defined in seconds and by signs, so a landmark does not depend on where the signal was cut, on its
sampling rate, or on its unit. Saved models hold landmarks: a change to what they are needs a new model format.
"""

import re
from collections.abc import Sequence
from functools import cache

import numba
import numpy as np

CENTRE_HZ, WIDTH_HZ = 17.0, 4.5  # a Gaussian band, which the usual filters leave alone and mains hum does not reach
LOWEST_SFREQ, WORKING_SFREQ = 64, 100
TALLEST_WITHIN_S = 0.5
N_SIGNS, SIGN_STEP_S = 36, 1 / 30
LEAST_CREST = 1.8  # a peak over the RMS around it; a sine has 1.41
ECHO_SIGNS, ECHO_REACH = 4, 8  # a landmark within so many signs of one of so many neighbours is periodic
_TAPS_A_PASS = 12  # as many as stay in the processor's registers


def find_landmarks(signal: np.ndarray, sfreq: float, electrodes: Sequence[str]) -> tuple[np.ndarray, ...]:
    """(electrodes, samples) -> each landmark's signs as one integer, its time in seconds, and whether it is bipolar.

    Bipolar landmarks come from the difference of mirrored electrodes, such as F3 - F4, which no reference changes.
    """
    taps = _taps(sfreq)
    step, n_taps = taps.shape
    n_filtered = max(0, signal.shape[1] // step - n_taps + 1) if sfreq >= LOWEST_SFREQ else 0
    groups = _mirrored(tuple(electrodes)[: len(signal)])  # numba checks no bounds
    signs, samples, is_bipolar = _scan(np.asarray(signal, np.float64), groups, taps, n_filtered, sfreq / step)
    kept = np.ones(len(signs), bool)
    for gap in range(1, ECHO_REACH + 1):
        differs = np.bitwise_count(signs[gap:] ^ signs[:-gap]) > ECHO_SIGNS
        kept[gap:] &= differs
        kept[:-gap] &= differs
    return signs[kept], samples[kept] * step / sfreq, is_bipolar[kept]


@cache
def _mirrored(electrodes: tuple[str, ...]) -> np.ndarray:
    """(groups, 2) the rows of two mirrored electrodes, or one row twice. A left one's number is odd, and one lower."""
    groups: dict[str, list[int]] = {}
    for row, name in enumerate(electrodes):
        groups.setdefault(re.sub(r"\d+", lambda number: str((int(number[0]) + 1) // 2), name), []).append(row)
    return np.array([(rows[0], rows[-1]) for rows in groups.values()])


@cache
def _taps(sfreq: float) -> np.ndarray:
    """The band's zero-phase filter as (phases, taps), to be applied at every `phases`-th sample."""
    step, sigma_s = max(1, int(sfreq // WORKING_SFREQ)), 1 / (2 * np.pi * WIDTH_HZ)
    n_taps = _TAPS_A_PASS * int(np.ceil(7.5 * sigma_s * sfreq / step / _TAPS_A_PASS))
    time = (np.arange(n_taps * step) - (n_taps * step - 1) / 2) / sfreq
    bell, wave = np.exp(-0.5 * (time / sigma_s) ** 2), np.cos(2 * np.pi * CENTRE_HZ * time)
    taps = bell * (wave - np.average(wave, weights=bell))  # blind to offsets and drifts
    return np.ascontiguousarray(taps.reshape(n_taps, step).T, np.float32)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _scan(
    signal: np.ndarray, groups: np.ndarray, taps: np.ndarray, n_samples: int, sfreq: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each landmark's signs, its sample and whether it is bipolar. `n_samples` and `sfreq` are as filtered."""
    reach, margin = round(TALLEST_WITHIN_S * sfreq), int(N_SIGNS / 2 * SIGN_STEP_S * sfreq) + 2
    size, count = 3 * len(groups) * (n_samples // max(1, reach) + 1), 0
    signs, samples, is_bipolar = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.bool_)
    waves, ranks = np.empty((3, n_samples), np.float32), np.zeros(n_samples, np.int32)  # left, right and difference
    for group in range(len(groups) if n_samples else 0):
        for side in range(1 if groups[group, 0] == groups[group, 1] else 3):
            wave = waves[side]
            if side < 2:
                _filter(signal[groups[group, side]], taps, wave)
            else:
                for at in range(n_samples):
                    wave[at] = waves[0, at] - waves[1, at]
            _rank_peaks(wave, ranks)
            for start in range(margin, n_samples - margin, reach):  # a stretch this short holds one landmark at most
                tallest = _highest(ranks[start : start + reach])
                at = start + (int(tallest) - start) % 256
                if tallest and at < n_samples - margin and _highest(ranks[at - reach : at + reach + 1]) == tallest:
                    signs[count], samples[count], is_bipolar[count] = _signs_around(wave, at, sfreq), at, side == 2
                    count += signs[count] >= 0
    return signs[:count], samples[:count], is_bipolar[:count]


@numba.njit(cache=True, fastmath=True)
def _filter(signal: np.ndarray, taps: np.ndarray, filtered: np.ndarray) -> None:
    step, n_taps = taps.shape
    samples, offset = np.empty(len(filtered) + n_taps - 1, np.float32), signal[0]
    filtered[:] = 0
    for phase in range(step):
        given = np.ascontiguousarray(signal[phase::step])
        for at in range(len(samples)):
            samples[at] = given[at] - offset  # before float32 rounds
        for first in range(0, n_taps, _TAPS_A_PASS):
            weights, shifted = taps[phase, first:], samples[first:]
            for at in range(len(filtered)):
                total = filtered[at]
                for tap in range(_TAPS_A_PASS):
                    total += weights[tap] * shifted[at + tap]
                filtered[at] = total


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _rank_peaks(wave: np.ndarray, ranks: np.ndarray) -> None:
    """At each peak or trough, its interpolated height as an integer, with its position in the lowest byte."""
    for at in range(len(wave) - 2):
        before, here, after = wave[at], wave[at + 1], wave[at + 2]
        height = abs(here + np.float32(0.125) * (after - before) ** 2 / (here + here - before - after))
        rank = np.int32(np.float32(height).view(np.int32) & -256 | (at + 1) & 255)
        ranks[at + 1] = rank if (here - before) * (here - after) > 0 else np.int32(0)


@numba.njit(cache=True)
def _highest(ranks: np.ndarray) -> np.int32:
    highest = np.int32(0)
    for at in range(len(ranks)):
        highest = max(highest, ranks[at])
    return highest


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _signs_around(wave: np.ndarray, at: int, sfreq: float) -> int:
    """A bit for each moment around a peak at which the wave has the peak's sign; -1 for a sine, or a lone click."""
    before, peak, after = wave[at - 1], wave[at], wave[at + 1]
    centre = at + 0.5 * (after - before) / (2 * peak - before - after)
    pattern, power, n_silent = 0, 0.0, 0
    for index in range(N_SIGNS):
        moment = centre + (index - N_SIGNS // 2 + (index >= N_SIGNS // 2)) * SIGN_STEP_S * sfreq
        sample = np.uint64(moment)
        value = (wave[sample] + (moment - sample) * (wave[sample + np.uint64(1)] - wave[sample])) / peak
        pattern |= (value > 0) << index
        power += value * value
        n_silent += abs(value) < 1e-3
    return pattern if power * LEAST_CREST**2 < N_SIGNS and n_silent < N_SIGNS // 4 else -1
