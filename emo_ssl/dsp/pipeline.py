"""One trial through its preprocessing. Training and prediction both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from emo_ssl.dsp import filters
from emo_ssl.dsp.electrodes import canonical_name
from emo_ssl.dsp.entropy import differential_entropy
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError, did_you_mean


@dataclass(frozen=True)
class Prepared:
    """A trial as the store holds it: time runs down the rows, so that a window is one block of memory."""

    rows: np.ndarray  # float32 (samples, electrodes), or for DE (windows * bands, electrodes)
    offset_s: float  # where the first row lies in the uncropped trial
    removed: list[str] = field(default_factory=list)  # the kind of each component that ICA took out


def preprocess(
    settings: Preprocessing,
    signal: np.ndarray,
    sfreq: float,
    electrodes: Sequence[str],
    baseline: np.ndarray | None = None,
) -> Prepared:
    """`signal` is (electrodes, samples) in microvolts, or ready-made DE (electrodes, steps, bands)."""
    _require_finite(signal, electrodes)
    window = round(settings.window_s * settings.rate)
    if signal.ndim == 3:
        steps, offset_s = _crop(signal, settings)
        whole = steps[:, : steps.shape[1] // window * window]
        return Prepared(_as_rows(whole.reshape(len(whole), -1, window, whole.shape[2]).mean(axis=2)), offset_s)

    signal, offset_s = _crop(_clean(signal, sfreq, electrodes, settings), settings)
    if settings.baseline == "none":
        rest = signal[:, :0]
    elif baseline is None or baseline.shape[1] < sfreq:
        raise UserError("there is no baseline of a second or more. Set preprocessing.baseline=none.")
    else:
        _require_finite(baseline, electrodes)
        rest = _clean(baseline, sfreq, electrodes, settings)

    removed: list[str] = []

    if settings.baseline == "mean_second":
        signal = signal - _mean_second(rest, round(settings.rate), signal.shape[1])
    elif settings.baseline == "scale":
        signal = signal / _rms(rest, axis=1)

    if settings.normalize != "none":
        # Unit RMS, not unit length: a plain L2 norm would write the trial's duration into its amplitude.
        scale = _rms(signal, axis=1 if settings.normalize == "electrode" else None)
        signal, rest = signal / scale, rest / scale

    if settings.features == "de":
        signal = differential_entropy(signal, settings.rate, settings.bands, window)
        if settings.baseline == "entropy":
            at_rest = differential_entropy(rest, settings.rate, settings.bands, min(window, rest.shape[1]))
            signal -= at_rest.mean(axis=1, keepdims=True)
    return Prepared(_as_rows(signal), offset_s, removed)


def _require_finite(signal: np.ndarray, electrodes: Sequence[str]) -> None:
    if signal.shape[1] < 2:
        raise UserError("it is empty. Leave the trial out.")
    finite = np.isfinite(signal).reshape(len(signal), -1).all(axis=1)
    if not finite.all():
        names = ", ".join(np.asarray(electrodes)[~finite][:5])
        raise UserError(f"it has NaN or infinite samples ({names}). Repair them, or leave the trial out.")


def _clean(signal: np.ndarray, sfreq: float, electrodes: Sequence[str], settings: Preprocessing) -> np.ndarray:
    # An amplifier's offset (4,200 uV on DREAMER) would ring through every filter.
    signal = signal - signal.mean(axis=1, keepdims=True, dtype=np.float64)
    if settings.notch:
        signal = filters.notch(signal, sfreq, settings.notch)
    signal = filters.resample(signal, sfreq, settings.rate)
    if settings.band:
        signal = filters.band_pass(signal, settings.rate, settings.band)
    if settings.reference:
        names = electrodes if settings.reference == "average" else settings.reference
        signal = signal - signal[[_row_of(name, electrodes) for name in names]].mean(axis=0)
    return signal


def _row_of(name: str, electrodes: Sequence[str]) -> int:
    canonical = canonical_name(name)
    if canonical is None or canonical not in electrodes:
        raise UserError(f"preprocessing.reference names '{name}'. {did_you_mean(name, electrodes)}")
    return electrodes.index(canonical)


def _crop(signal: np.ndarray, settings: Preprocessing) -> tuple[np.ndarray, float]:
    edges = [None if edge is None else round(edge * settings.rate) for edge in settings.crop or (None, None)]
    start, stop, _ = slice(*edges).indices(signal.shape[1])
    if stop - start < round(settings.window_s * settings.rate):
        raise too_short(max(0, stop - start) / settings.rate, settings.window_s)
    return signal[:, start:stop], start / settings.rate


def too_short(seconds: float, window_s: float) -> UserError:
    return UserError(
        f"it lasts {seconds:g} s after any cropping, less than one window of {window_s:g} s. "
        "Shorten the window, or leave the trial out."
    )


def _mean_second(rest: np.ndarray, second: int, n_samples: int) -> np.ndarray:
    """The baseline's average second, repeated to (electrodes, n_samples)."""
    seconds = rest[:, : rest.shape[1] // second * second].reshape(len(rest), -1, second)
    return seconds.mean(axis=1)[:, np.arange(n_samples) % second]


def _rms(signal: np.ndarray, axis: int | None) -> np.ndarray:
    rms = np.sqrt(np.mean(np.square(signal), axis=axis, keepdims=True))
    return np.where(rms > 1e-6, rms, 1.0)  # a flat electrode stays flat


def _as_rows(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values.reshape(len(values), -1).T, dtype=np.float32)
