"""One trial through its preprocessing. Training and prediction both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from emo_ssl.dsp import filters
from emo_ssl.dsp.electrodes import chosen_electrode, labels
from emo_ssl.dsp.entropy import differential_entropy
from emo_ssl.dsp.ica import find_artefacts
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError

SILENT_MICROVOLTS = 1e-6  # what rounding leaves of a constant


@dataclass(frozen=True)
class Prepared:
    """A trial as the store holds it: time runs down the rows, so that a window is one block of memory."""

    rows: np.ndarray  # float32 (samples, electrodes), or for DE (windows * bands, electrodes)
    offset_s: float  # where the first row lies in the uncropped trial
    removed: list[str] = field(default_factory=list)  # the kind of each component that ICA took out
    amplitudes: list[float] = field(default_factory=list)  # each electrode's RMS in microvolts; none for ready-made DE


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

    broadband = _resampled(signal, sfreq, settings)
    signal, offset_s = _crop(_band_passed(broadband, settings), settings)
    amplitudes = _rms(signal)  # before a reference fills a flat electrode, and scaling hides a noisy one
    signal = _referenced(signal, electrodes, settings)

    if settings.baseline == "none":
        rest = signal[:, :0]
    elif baseline is None or baseline.shape[1] < sfreq:
        raise UserError("there is no baseline of a second or more. Set preprocessing.baseline=none.")
    else:
        _require_finite(baseline, electrodes)
        rest = _referenced(_band_passed(_resampled(baseline, sfreq, settings), settings), electrodes, settings)

    removed: list[str] = []
    if settings.ica:
        to_fit = _referenced(_crop(broadband, settings)[0], electrodes, settings)
        artefacts = find_artefacts(to_fit, settings.rate, electrodes)
        signal, removed = artefacts.removed_from(signal), artefacts.kinds
        rest = artefacts.removed_from(rest) if rest.size else rest

    if settings.baseline == "mean_second":
        signal = signal - _mean_second(rest, round(settings.rate), signal.shape[1])
    elif settings.baseline == "scale":
        signal = signal / _divisor(_rms(rest))

    if settings.normalize != "none":
        # Unit RMS, not unit length: a plain L2 norm would write the trial's duration into its amplitude.
        scale = _divisor(_rms(signal if settings.normalize == "electrode" else signal.reshape(1, -1)))
        signal, rest = signal / scale, rest / scale

    if settings.features == "de":
        signal = differential_entropy(signal, settings.rate, settings.bands, window)
        if settings.baseline == "entropy":
            at_rest = differential_entropy(rest, settings.rate, settings.bands, min(window, rest.shape[1]))
            signal -= at_rest.mean(axis=1, keepdims=True)
    return Prepared(_as_rows(signal), offset_s, removed, amplitudes.tolist())


def _require_finite(signal: np.ndarray, electrodes: Sequence[str]) -> None:
    if signal.shape[1] < 2:
        raise UserError("it is empty. Leave the trial out.")
    finite = np.isfinite(signal).reshape(len(signal), -1).all(axis=1)
    if not finite.all():
        names = ", ".join(np.asarray(labels(electrodes))[~finite][:5])
        raise UserError(f"it has NaN or infinite samples ({names}). Repair them, or leave the trial out.")


def _resampled(signal: np.ndarray, sfreq: float, settings: Preprocessing) -> np.ndarray:
    # An amplifier's offset (4,200 uV on DREAMER) would ring through every filter.
    signal = signal - signal.mean(axis=1, keepdims=True, dtype=np.float64)
    if settings.notch:
        signal = filters.notch(signal, sfreq, settings.notch)
    return filters.resample(signal, sfreq, settings.rate)


def _band_passed(signal: np.ndarray, settings: Preprocessing) -> np.ndarray:
    return filters.band_pass(signal, settings.rate, settings.band or (None, None))


def _referenced(signal: np.ndarray, electrodes: Sequence[str], settings: Preprocessing) -> np.ndarray:
    if not settings.reference or settings.reference == "recorded":
        return signal
    if settings.reference == "average":
        return signal - signal.mean(axis=0)
    return signal - signal[[_row_of(name, electrodes) for name in settings.reference]].mean(axis=0)


def _row_of(name: str, electrodes: Sequence[str]) -> int:
    return electrodes.index(chosen_electrode(name, electrodes, "preprocessing.reference"))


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


def _rms(signal: np.ndarray) -> np.ndarray:
    """(electrodes, samples) -> (electrodes,)"""
    return np.sqrt(np.vecdot(signal, signal) / signal.shape[1])


def _divisor(rms: np.ndarray) -> np.ndarray:
    return np.where(rms > SILENT_MICROVOLTS, rms, 1.0)[:, None]  # a flat electrode stays flat


def _as_rows(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values.reshape(len(values), -1).T, dtype=np.float32)
