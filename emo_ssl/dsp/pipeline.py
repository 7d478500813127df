"""One trial through its preprocessing. Training and prediction both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil, floor

import numpy as np

from emo_ssl.dsp import filters
from emo_ssl.dsp.electrodes import chosen_electrode, interpolation_matrix, labels
from emo_ssl.dsp.entropy import differential_entropy
from emo_ssl.dsp.ica import Artefacts, find_artefacts
from emo_ssl.dsp.levels import band_levels, swing
from emo_ssl.dsp.pieces import Pieces, between
from emo_ssl.dsp.preprocessing import SHORTEST_WINDOW, Preprocessing
from emo_ssl.dsp.screening import DISCONTINUITY, MOST_INTERPOLATED, Context, Screening, Span, screen
from emo_ssl.errors import UserError
from emo_ssl.names import listing

SILENT_MICROVOLTS = 1e-6  # what rounding leaves of a constant
ALONE = Context()


@dataclass(frozen=True)
class Prepared:
    """A trial as the store holds it: time runs down the rows, so that a window is one block of memory."""

    rows: np.ndarray  # float32 (samples, electrodes), or for DE (windows * bands, electrodes); zeros where not good
    offset_s: float  # where the first row lies in the uncropped trial
    removed: list[str] = field(default_factory=list)  # the kind of each component that ICA took out
    amplitudes: list[float] = field(default_factory=list)  # each electrode's RMS in microvolts; none for ready-made DE
    good: list[Span] | None = None  # the unbroken stretches of rows that windows may use; None: all rows
    rejected: list[str] = field(default_factory=list)  # the causes of what is not good
    bad_electrodes: dict[str, str] = field(default_factory=dict)  # each with its cause; interpolated, if any is good
    swing: float | None = 0.0  # None for ready-made DE
    levels: list[float | None] = field(default_factory=list)  # see band_levels


@dataclass(frozen=True)
class Baseline:
    signal: np.ndarray  # (electrodes, samples)
    sfreq: float
    context: Context = ALONE


def preprocess(
    settings: Preprocessing,
    signal: np.ndarray,
    sfreq: float,
    electrodes: Sequence[str],
    baseline: Baseline | None = None,
    context: Context = ALONE,
) -> Prepared:
    """`signal` is (electrodes, samples) in microvolts, or ready-made DE (electrodes, steps, bands)."""
    _require_finite(signal, electrodes)
    if signal.ndim == 3:
        first, last = _crop(signal.shape[1], settings)
        windows = np.lib.stride_tricks.sliding_window_view(signal[:, first:last], settings.window_samples, axis=1)
        return Prepared(
            _as_rows(windows[:, :: settings.stride_samples].mean(axis=-1)), first / settings.rate, swing=None
        )

    trial = _Screened(settings, signal, sfreq, electrodes, context)
    first, last = crop = _crop(trial.n_rows, settings)
    n_rows = settings.n_windows(last - first) * len(settings.bands) if settings.features == "de" else last - first
    rows = np.zeros((n_rows, len(electrodes)), np.float32)
    nothing = Prepared(rows, first / settings.rate, [], [0.0] * len(electrodes), [], bad_electrodes=trial.bad)
    if trial.is_beyond_repair:
        return replace(nothing, rejected=[f"too many bad electrodes ({listing(labels(trial.bad), 8)})"])
    rest = _resting(settings, baseline, electrodes) if settings.baseline != "none" else Pieces({})
    if settings.baseline != "none" and not rest.on_grid(0, round(settings.rate)).parts:
        return replace(nothing, rejected=["a baseline without a good second"])

    margin = round((settings.context_s or 0) * settings.rate)
    while True:  # a window that is too large becomes a gap, or the filters would spread it to its neighbours
        broadband = trial.resampled(crop)
        if not broadband.parts:
            return replace(nothing, rejected=trial.causes(crop))
        pieces = _band_passed(broadband, settings).within(first - margin, last + margin)
        amplitudes = pieces.within(*crop).rms()  # before a reference or scaling hides a noisy electrode
        pieces = _referenced(pieces, electrodes, settings)
        if settings.ica:
            artefacts = _artefacts(_referenced(broadband.within(*crop), electrodes, settings), electrodes, settings)
            pieces = pieces.map(artefacts.removed_from)
        if not (too_large := _too_large(pieces, first, settings)):
            break
        trial.gaps += [(*span, f"amplitudes over {settings.reject_uv:g} µV") for span in too_large]
    if settings.ica:
        rest = rest.map(artefacts.removed_from)

    pieces, rest = _scaled(pieces, rest, crop, settings)
    if settings.features == "de":
        pieces = _entropy(pieces, rest, crop, settings)
    else:
        pieces = Pieces({start - first: part for start, part in pieces.within(*crop).parts.items()})
    for (start, stop), part in zip(pieces.spans, pieces.parts.values(), strict=True):
        rows[start:stop] = part.T
    longest = max(broadband.within(*crop).parts.values(), key=np.size)
    return replace(
        nothing,
        removed=artefacts.kinds if settings.ica else [],
        amplitudes=amplitudes.tolist(),
        good=pieces.spans,
        rejected=trial.causes(crop),
        swing=swing(longest, settings.rate) if longest.shape[1] >= SHORTEST_WINDOW else 0.0,
        levels=band_levels(longest, settings.rate),
    )


class _Screened:
    """A signal with what surrounds it, and its bad data found. Rows count at the new rate, from its first sample."""

    def __init__(
        self, settings: Preprocessing, signal: np.ndarray, sfreq: float, electrodes: Sequence[str], context: Context
    ) -> None:
        self.settings, self.sfreq, self.electrodes = settings, sfreq, tuple(electrodes)
        self.ratio = filters.resampling_ratio(sfreq, settings.rate)
        signal, context = context.on_clock(signal)
        self.n_rows = ceil(signal.shape[1] * self.ratio)
        self.signal, self.lead = context.around(signal, int((settings.context_s or 0) * sfreq))
        self.names = (*electrodes, *context.spare)
        if settings.bad_data == "keep":
            joins = [gap for gap in context.bad_spans if gap[2] == DISCONTINUITY]
            found = Screening(dict.fromkeys(context.absent_electrodes, "absent"), joins)
        else:
            own = self.lead, self.lead + signal.shape[1]
            found = screen(self.signal, sfreq, self.names, own, context, rereferenced=settings.rereferences)
        self.sources = [row for row, name in enumerate(self.names) if name not in found.electrodes]
        self.bad = {name: found.electrodes[name] for name in electrodes if name in found.electrodes}
        self.gaps = [(floor(start * self.ratio), ceil(stop * self.ratio), cause) for start, stop, cause in found.spans]

    @property
    def is_beyond_repair(self) -> bool:
        return len(self.bad) > MOST_INTERPOLATED * len(self.electrodes)

    def causes(self, rows: Span) -> list[str]:
        return sorted({cause for start, stop, cause in self.gaps if start < rows[1] and stop > rows[0]})

    def resampled(self, rows: Span) -> Pieces:
        """The good pieces that reach into these rows, with bad electrodes interpolated."""
        extent = ceil(-self.lead * self.ratio), ceil((self.signal.shape[1] - self.lead) * self.ratio)
        spans = between([gap[:2] for gap in self.gaps], *extent)
        shortest = max(SHORTEST_WINDOW, ceil(4 * self.ratio)) if self.gaps else 1
        kept = [(start, stop) for start, stop in spans if min(stop, rows[1]) - max(start, rows[0]) >= shortest]
        return Pieces({start: self._interpolated(self._piece(start, stop)) for start, stop in kept})

    def _piece(self, first_row: int, last_row: int) -> np.ndarray:
        start = ceil(first_row / self.ratio)
        signal = self.signal[:, self.lead + start : self.lead + floor(last_row / self.ratio)]
        # An amplifier's offset (4,200 uV on DREAMER) would ring through every filter.
        signal = signal - signal.mean(axis=1, keepdims=True, dtype=np.float64)
        if self.settings.notch:
            signal = filters.notch(signal, self.sfreq, self.settings.notch)
        # Resampling must begin where a sample and a row coincide, or the piece would slip off the trial's grid.
        early = start % self.ratio.denominator
        late = int(ceil((start + signal.shape[1]) * self.ratio) < last_row)
        if early or late:
            signal = np.pad(signal, [(0, 0), (early, late)], "reflect")
        skipped = first_row - int((start - early) * self.ratio)
        return filters.resample(signal, self.sfreq, self.settings.rate)[:, skipped : skipped + last_row - first_row]

    def _interpolated(self, signal: np.ndarray) -> np.ndarray:
        if self.bad:
            matrix = interpolation_matrix(list(self.bad), [self.names[row] for row in self.sources])
            signal[[self.names.index(name) for name in self.bad]] = matrix @ signal[self.sources]
        return signal[: len(self.electrodes)]


def _resting(settings: Preprocessing, baseline: Baseline | None, electrodes: Sequence[str]) -> Pieces:
    if baseline is None or baseline.signal.shape[1] < baseline.sfreq:
        raise UserError("there is no baseline of a second or more. Set preprocessing.baseline=none.")
    _require_finite(baseline.signal, electrodes)
    rest = _Screened(settings, baseline.signal, baseline.sfreq, electrodes, baseline.context)
    pieces = Pieces({}) if rest.is_beyond_repair else rest.resampled((0, rest.n_rows))
    return _referenced(_band_passed(pieces, settings), electrodes, settings)


def _artefacts(pieces: Pieces, electrodes: Sequence[str], settings: Preprocessing) -> Artefacts:
    joins = np.cumsum([stop - start for start, stop in pieces.spans])[:-1]
    return find_artefacts(pieces.joined(), settings.rate, electrodes, joins.tolist())


def _too_large(pieces: Pieces, origin: int, settings: Preprocessing) -> list[Span]:
    """The windows, and parts of windows, in which an electrode's peak-to-peak amplitude is over the limit."""
    if not settings.reject_uv:
        return []
    window, stride, found = settings.window_samples, settings.stride_samples, []
    for start, part in pieces.parts.items():
        # A piece's ends belong to no whole window, but would still reach scaling and the filters.
        lead = (origin - start) % stride
        for first, last in [(0, lead), *((at, at + window) for at in range(lead, part.shape[1], stride))]:
            if last and np.ptp(part[:, first:last], axis=1).max() > settings.reject_uv:
                found.append((start + first, start + min(last, part.shape[1])))
    return found


def _scaled(pieces: Pieces, rest: Pieces, crop: Span, settings: Preprocessing) -> tuple[Pieces, Pieces]:
    """The trial after its baseline correction, and both after normalisation."""
    if settings.baseline == "mean_second":
        second = round(settings.rate)
        seconds = rest.on_grid(0, second).joined()
        mean = seconds.reshape(len(seconds), -1, second).mean(axis=1)
        phases = {start: (np.arange(start, stop) - crop[0]) % second for start, stop in pieces.spans}
        pieces = Pieces({start: part - mean[:, phases[start]] for start, part in pieces.parts.items()})
    elif settings.baseline == "scale":
        at_rest = _divisor(rest.rms())
        pieces = pieces.map(lambda part: part / at_rest)
    if settings.normalize == "none":
        return pieces, rest
    # Unit RMS, not unit length: a plain L2 norm would write the trial's duration into its amplitude.
    rms = pieces.within(*crop).rms()
    scale = _divisor(rms if settings.normalize == "electrode" else np.sqrt(np.square(rms).mean(keepdims=True)))
    return pieces.map(lambda part: part / scale), rest.map(lambda part: part / scale)


def _entropy(pieces: Pieces, rest: Pieces, crop: Span, settings: Preprocessing) -> Pieces:
    """DE as pieces of (electrodes, windows * bands), placed by the store's rows."""
    window, stride, bands, at_rest = settings.window_samples, settings.stride_samples, settings.bands, 0.0
    if settings.baseline == "entropy":
        length = min(window, max(stop - start for start, stop in rest.spans))
        rest = Pieces({start: part for start, part in rest.parts.items() if part.shape[1] >= length})
        entropy = rest.map(lambda part: differential_entropy(part, settings.rate, bands, length))
        at_rest = entropy.joined().mean(axis=1, keepdims=True)
    parts = {}
    for (start, stop), part in zip(pieces.spans, pieces.parts.values(), strict=True):
        number = max(0, -((crop[0] - start) // stride))  # of the first whole window
        starts = slice(crop[0] + number * stride - start, min(stop, crop[1]) - start - window + 1, stride)
        if starts.stop > starts.start:
            values = differential_entropy(part, settings.rate, bands, window, starts) - at_rest
            parts[number * len(bands)] = values.reshape(len(part), -1)
    return Pieces(parts)


def _require_finite(signal: np.ndarray, electrodes: Sequence[str]) -> None:
    if signal.shape[1] < 2:
        raise UserError("it is empty. Leave the trial out.")
    finite = np.isfinite(signal).reshape(len(signal), -1).all(axis=1)
    if not finite.all():
        names = ", ".join(np.asarray(labels(electrodes))[~finite][:5])
        raise UserError(f"it has NaN or infinite samples ({names}). Repair them, or leave the trial out.")


def _band_passed(pieces: Pieces, settings: Preprocessing) -> Pieces:
    return pieces.map(lambda part: filters.band_pass(part, settings.rate, settings.band or (None, None)))


def _referenced(pieces: Pieces, electrodes: Sequence[str], settings: Preprocessing) -> Pieces:
    if not settings.rereferences:
        return pieces
    if settings.reference == "average":
        return pieces.map(lambda part: part - part.mean(axis=0))
    names = [chosen_electrode(name, electrodes, "preprocessing.reference") for name in settings.reference or ()]
    return pieces.map(lambda part: part - part[[electrodes.index(name) for name in names]].mean(axis=0))


def _crop(n_rows: int, settings: Preprocessing) -> Span:
    edges = [None if edge is None else round(edge * settings.rate) for edge in settings.crop or (None, None)]
    start, stop, _ = slice(*edges).indices(n_rows)
    if stop - start < settings.window_samples:
        raise too_short(max(0, stop - start) / settings.rate, settings.window_s)
    return start, stop


def too_short(seconds: float, window_s: float) -> UserError:
    return UserError(
        f"it lasts {seconds:g} s after any cropping, less than one window of {window_s:g} s. "
        "Shorten the window with preprocessing.window_s, or leave the trial out."
    )


def _divisor(rms: np.ndarray) -> np.ndarray:
    return np.where(rms > SILENT_MICROVOLTS, rms, 1.0)[:, None]  # a flat electrode stays flat


def _as_rows(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values.reshape(len(values), -1).T, dtype=np.float32)
