"""The unit of each electrode's numbers: what the header states, checked against how large EEG is."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from emo_ssl.errors import UserError
from emo_ssl.names import listing

# Microvolts. Scalp EEG has some 2 to 50, so an error of 1,000 times falls outside these limits.
SMALLEST, LARGEST = 0.1, 1000
BAND = (2, 35)  # Hz: clear of drift and of the mains, which can be far larger than the EEG
MOST_APART = 100  # times; midway, on a log scale, between how far heads differ and the next unit
_BEYOND_AMPLIFIERS = 1e6  # microvolts

_REMEDY = "with data.unit, or --unit: V, mV, uV or nV"
_PREFIXES = {
    1e6: "",
    1e3: "m|milli",
    # The micro sign or Greek mu, also as Latin-1 shows their UTF-8, Shift JIS and GBK bytes.
    1.0: "u|mu|mk|mc|micro|mikro|\xb5|\u03bc|\xc2\xb5|\xce\xbc|\x83\xca|\xa6\xcc",
    1e-3: "n|nano",
}


class Size(NamedTuple):
    """Root mean square amplitudes in a typical second, of each electrode or of a file's typical one. NaN if flat."""

    whole: np.ndarray  # all but the offset
    in_band: np.ndarray

    def typical(self, gains: np.ndarray | float = 1.0, rows: np.ndarray | slice = slice(None)) -> "Size":
        return Size(*(_median((values * gains)[rows]) for values in self))

    @property
    def is_unlike_eeg(self) -> bool:
        return bool(self.whole < SMALLEST or self.in_band > LARGEST)

    def times(self, other: "Size") -> float:
        """How much larger this is than `other`, by the measure on which they differ less. 1 if either is flat."""
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(np.divide(self, other), nan=1)
        return float(np.median([*ratios, 1]))


def microvolts_in(unit: str) -> float | None:
    """None if it is no unit of voltage."""
    for microvolts, prefix in _PREFIXES.items():
        if re.fullmatch(rf"\[?({prefix})[ -]?v(olts?)?\]?", unit.strip(" \0"), re.IGNORECASE):
            return microvolts
    return None


def measure(pieces: np.ndarray, sfreq: float) -> Size:
    """From (pieces, electrodes, samples) of about a second each."""
    n = pieces.shape[-1]
    pieces = np.where(np.isfinite(pieces).all(axis=-1, keepdims=True), pieces, 0)
    pieces = pieces - pieces[..., :1]  # exactly 0 where flat
    whole = np.median(pieces.std(axis=-1), axis=0)
    level = pieces - pieces[..., -1:] * np.linspace(0, 1, n)  # without drift
    taper, frequencies = np.hanning(n + 2)[1:-1], np.fft.rfftfreq(n, 1 / sfreq)
    spectrum = np.fft.rfft((level - level.mean(axis=-1, keepdims=True)) * taper)
    power = np.abs(spectrum[..., (frequencies >= BAND[0]) & (frequencies <= BAND[1])]) ** 2
    in_band = np.median(np.sqrt(2 * power.sum(axis=-1) / (n * np.sum(taper**2))), axis=0)
    return Size(*(np.where(whole > 0, values, np.nan) for values in (whole, in_band)))


def judge_units(path: Path, names: Sequence[str], stated: Sequence[str], size: Size, given: str | None) -> np.ndarray:
    """Microvolts for each electrode's 1. `size` is that of the file's own numbers, and `given` is the user's unit."""
    ordered = microvolts_in(given) if given is not None else None
    if given is not None and ordered is None:
        raise UserError(f"'{given}' is no unit of voltage. Name one {_REMEDY}.")
    gains, groups = np.ones(len(names)), {unit: np.flatnonzero([u == unit for u in stated]) for unit in stated}

    def which(rows: np.ndarray) -> str:
        return "its electrodes" if len(rows) == len(names) else listing(names[row] for row in rows)

    for unit, rows in groups.items():
        own = microvolts_in(unit)
        # The user's unit is for headers that are wrong. A study's other files may have another one, and rightly.
        choices = [gain for gain in (ordered, own) if gain is not None]
        fitting = [gain for gain in choices if not size.typical(gain, rows).is_unlike_eeg]
        if not choices and not np.isnan(size.whole[rows]).all():
            problem = f"the unit '{unit}', which is no voltage," if unit else "no unit ('')"
            raise UserError(f"{path} states {problem} for {which(rows)}. Give the unit {_REMEDY}.")
        gains[rows] = (fitting or choices or [1.0])[0]

    is_confirmed = ordered is not None and all(microvolts_in(unit) == ordered for unit in groups)
    main = max(groups.values(), key=len)
    # An array is taken for microvolts until its unit is given, so its own numbers may yet fit one.
    if (given or path.is_file()) and size.typical(1e6, main).whole < SMALLEST / MOST_APART:
        raise UserError(
            f"{path}: even in volts, {which(main)} would have an amplitude of "
            f"{size.typical(1e6, main).whole:.2g} µV, where EEG has about 10, so no unit fits. "
            "The numbers may have been converted to volts twice. Export the recording again."
        )
    for unit, rows in groups.items():
        own_size = size.typical(gains, rows)
        stands_out = not 1 / MOST_APART < own_size.times(size.typical(gains, main)) < MOST_APART
        if (own_size.is_unlike_eeg and not is_confirmed and rows is main) or stands_out:
            raise UserError(
                f"{path}: in the unit '{given or unit}', {which(rows)} would have an amplitude of "
                f"{float(f'{own_size.whole:.2g}'):,.10g} µV, where EEG has about 10, so the unit is wrong. "
                f"Give the true one {_REMEDY}."
            )
    if len(huge := np.flatnonzero(size.in_band * gains > _BEYOND_AMPLIFIERS)) and not is_confirmed:
        raise UserError(
            f"{path}: {which(huge)} would have an amplitude of volts, so their numbers are in another unit than the "
            f"rest. Rescale them, or name the file that they came from and give the unit {_REMEDY}."
        )
    return gains


def refuse_unequal_sizes(sizes: Mapping[Path, Size]) -> None:
    """Refuse a study in which some files are in another unit than they state, though each could be EEG."""
    files = sorted((file for file in sizes if sizes[file].whole > 0), key=lambda file: float(sizes[file].in_band))
    for file in files[:1] + files[-1:]:
        middle = files[len(files) // 2]
        times = sizes[file].times(sizes[middle])
        if not 1 / MOST_APART < times < MOST_APART:
            raise UserError(
                f"{file} is {max(times, 1 / times):,.0f} times {'larger' if times > 1 else 'smaller'} than "
                f"{middle.name}, so they are not both in the units that they state. If all files' numbers are in one "
                "unit, give it with data.unit (V, mV, uV or nV). Otherwise export the wrong ones again."
            )


def _median(values: np.ndarray) -> np.ndarray:
    known = values[~np.isnan(values)]
    return np.asarray(np.median(known) if len(known) else np.nan)
