"""Whether a recording holds the frequencies that a model uses, judged against the other data that it is made from."""

from typing import Self

import numpy as np
import pandas as pd

from emo_ssl.dsp.levels import BANDS
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.settings import Settings

USUAL_HZ = (1.0, 50.0)  # what a model without a filter is taken to use
HEADER_TOLERANCE = 1.12  # a filter at 45 Hz leaves most of a band that ends at 50 Hz
# A band is missing if it lies this far below the strongest, and this far below its level in any training file.
FAINT_DB, FAINTER_DB = -20, -12
ALPHA_HZ = 8  # an empty band below this shows a high-pass filter, and one above it a low-pass


class Bandwidth(Settings):
    """The least that the model's own data held, so that none of those files is refused."""

    passband: tuple[float, float]  # Hz, by their headers
    floors: tuple[float | None, ...]  # dB, for each of BANDS; None where nothing is asked

    @classmethod
    def of(cls, trials: pd.DataFrame, settings: Preprocessing) -> Self:
        low, high = used_hz(settings)
        levels = _levels(trials)
        by_file = levels.groupby(trials["source"]).median().min() + FAINTER_DB
        floors = np.minimum(by_file.clip(upper=FAINT_DB), levels.min() - 1)
        is_asked = floors.notna() & np.array([low <= start and stop <= high for start, stop in BANDS])
        return cls(
            passband=_narrowest([(low, high), *trials["passband"].dropna()]),
            floors=tuple(floor if asked else None for floor, asked in zip(floors, is_asked, strict=True)),
        )

    @classmethod
    def assumed(cls, settings: Preprocessing) -> Self:
        """For a card that does not say what its data held."""
        low, high = used_hz(settings)
        return cls(
            passband=(low, high), floors=tuple(2 * FAINT_DB if low <= a and b <= high else None for a, b in BANDS)
        )

    def shortfall(self, trials: pd.DataFrame) -> str | None:
        """What the trials of one recording lack."""
        low, high = self.passband
        held_low, held_high = _narrowest([(0, np.inf), *trials["passband"].dropna()])
        if _lacks((held_low, held_high), self.passband):
            cause = f"its header says that it was filtered to {held_low:g}-{held_high:g} Hz"
        elif (is_faint := _levels(trials).median() < np.array(self.floors, float)).any():
            faint = [f"{start}-{stop}" for start, stop in np.array(BANDS)[is_faint]]
            cause = f"its spectrum holds next to nothing at {', '.join(faint)} Hz"
        else:
            return None
        return f"lacks frequencies that the model uses ({low:g}-{high:g} Hz): {cause}"


def require_one_band(trials: pd.DataFrame, settings: Preprocessing) -> None:
    """A model would tell files apart by their filters, and then ask no more of new ones than the narrowest held."""
    used = used_hz(settings)
    levels = _levels(trials).groupby(trials["source"]).median()
    # People differ by tens of dB, so only a filter's stop band counts here, and not where a notch may lie.
    is_empty = (levels < 2 * FAINT_DB) & (levels < levels.max() + FAINT_DB)
    held = {}
    for file, headers in trials.groupby("source", sort=False)["passband"]:
        limits = [used, *headers.dropna()]
        for n in np.flatnonzero(is_empty.loc[file]):
            start, stop = BANDS[n]
            if used[0] <= start and stop <= min(used[1], USUAL_HZ[1]):  # the filter's slope takes the next band too
                limits.append((BANDS[n + 1][1], np.inf) if stop <= ALPHA_HZ else (0, BANDS[n - 1][0]))
        held[str(file)] = _narrowest(limits)
    lows, highs = zip(used[::-1], *held.values(), strict=True)
    widest = min(lows), max(highs)
    if narrow := [file for file in held if _lacks(held[file], widest)]:
        low, high = _narrowest([*held.values(), (0, 0.475 * settings.rate)])  # a filter must end below Nyquist
        shared = f", or use what all files hold: 'preprocessing.band=[{low:g},{high:g}]'" if low < high else ""
        raise UserError(
            f"The files were not filtered alike, which a model would learn. By header or spectrum, {len(narrow)} of "
            f"{len(held)} lack part of the {widest[0]:g}-{widest[1]:g} Hz in use: {listing(narrow, 6)}. "
            f"Use them as they were before filtering, or leave them out{shared}."
        )


def _lacks(held: tuple[float, float], wanted: tuple[float, float]) -> bool:
    return held[0] > HEADER_TOLERANCE * wanted[0] or held[1] * HEADER_TOLERANCE < wanted[1]


def used_hz(settings: Preprocessing) -> tuple[float, float]:
    if settings.features == "de":
        return min(low for low, _ in settings.bands), max(high for _, high in settings.bands)
    low, high = settings.band or (None, None)
    return low or USUAL_HZ[0], high or min(settings.rate / 2, USUAL_HZ[1])


def _narrowest(passbands: list[tuple[float, float]]) -> tuple[float, float]:
    return max(low for low, _ in passbands), min(high for _, high in passbands)


def _levels(trials: pd.DataFrame) -> pd.DataFrame:
    """(trials, bands), with NaN for what was not measured."""
    return pd.DataFrame([own or [None] * len(BANDS) for own in trials["levels"]], trials.index, dtype=float)
