"""Finding the electrodes and stretches of a trial that hold no usable EEG."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from emo_ssl.dsp.electrodes import distances

Span = tuple[int, int]  # a first sample, and the one after the last
Gap = tuple[int, int, str]  # such a span of bad data, and its cause
MARKED, DISCONTINUITY = "BAD spans", "discontinuities"

LAG_S = 0.01  # over which an electrode's movement is measured
MOST_INTERPOLATED = 0.2  # the share of a trial's electrodes that may be estimated from the others
FLAT_S = 0.25  # coarsely rounded EEG repeats a value, but not for this long
RAILED_S, RAILED_RUN = 0.1, 3  # in all, in runs of at least so many samples at an electrode's extreme
FAINT_RATIO, FAINT_MICROVOLTS = 0.05, 0.5  # an electrode is flat if it moves less than both, the ratio to the median's
HUGE_RATIO, HUGE_MICROVOLTS = 20, 100  # and oversized if it moves more than both
MOST_STUCK = 0.5  # of a trial's seconds; an electrode that spoils more is interpolated instead
REFERENCE_MISFIT = 1.8  # a reference electrode has about 1, and a dead one about 4


@dataclass(frozen=True)
class Context:
    """What a recording holds and says about a trial, beyond the trial's own samples."""

    bad_electrodes: tuple[str, ...] = ()  # marked so
    absent_electrodes: tuple[str, ...] = ()  # their rows are zeros
    bad_spans: tuple[Gap, ...] = ()  # counted from the trial's first sample
    pauses: tuple[tuple[int, int], ...] = ()  # within the trial: the sample after each, and how many were not recorded
    before: np.ndarray | None = None  # (electrodes, samples), for the filters to settle on
    after: np.ndarray | None = None
    spare: Mapping[str, np.ndarray] = field(default_factory=dict)  # more to interpolate from, with before and after
    passband: tuple[float, float] | None = None  # Hz, by the header

    def on_clock(self, signal: np.ndarray) -> tuple[np.ndarray, "Context"]:
        """With zeros in each pause, so that what follows keeps its time since the trial began."""
        if not self.pauses:
            return signal, self
        missing = np.repeat(*np.transpose(self.pauses))  # the sample before which each zero goes
        lead = 0 if self.before is None else self.before.shape[1]
        spare = {name: np.insert(row, lead + missing, 0) for name, row in self.spare.items()}
        spans = tuple(
            (int(start + missing.searchsorted(start)), int(stop + missing.searchsorted(stop, "right")), cause)
            for start, stop, cause in self.bad_spans
        )
        return np.insert(signal, missing, 0, axis=1), replace(self, bad_spans=spans, pauses=(), spare=spare)

    def around(self, signal: np.ndarray, most: int) -> tuple[np.ndarray, int]:
        """`signal` with up to `most` samples on each side and the spare electrodes below; and where it begins."""
        before, after = (signal[:, :0] if side is None else side for side in (self.before, self.after))
        if not (before.size or after.size or self.spare):
            return signal, 0
        whole = np.hstack([before, signal, after])
        whole = np.vstack([whole, *self.spare.values()]) if self.spare else whole
        lead = min(most, before.shape[1])
        return whole[:, before.shape[1] - lead : before.shape[1] + signal.shape[1] + most], lead


@dataclass(frozen=True)
class Screening:
    electrodes: dict[str, str]  # the bad ones, each with its cause
    spans: list[Gap]


def screen(
    signal: np.ndarray, sfreq: float, electrodes: Sequence[str], trial: Span, context: Context, *, rereferenced: bool
) -> Screening:
    """`signal` is (electrodes, samples), of which `trial` is the trial and the rest its surroundings."""
    first, _ = trial
    spans = list(context.bad_spans)
    usable = np.ones(signal.shape[1], bool)
    for start, stop, _ in spans:
        usable[max(0, first + start) : max(0, first + stop)] = False
    bad = dict.fromkeys(context.absent_electrodes, "absent") | dict.fromkeys(context.bad_electrodes, "marked bad")
    live = [row for row, name in enumerate(electrodes) if name not in bad]
    hop = max(1, round(LAG_S * sfreq))
    # Enough to clear most electrodes. In rows, along which every check runs.
    coarse = (
        np.ascontiguousarray(signal[:, ::hop]) if usable.all() else signal[:, ::hop].compress(usable[::hop], axis=1)
    )
    if not live or coarse.shape[1] < 2:
        return Screening(bad, spans)

    steps = np.diff(coarse)
    swings = np.sqrt(np.maximum(np.vecdot(steps, steps) / steps.shape[1] - steps.mean(axis=1) ** 2, 0))
    typical = np.median(swings[live])
    rounding = 1e-4 * typical
    bad |= {electrodes[row]: "flat" for row in live if swings[row] < min(FAINT_RATIO * typical, FAINT_MICROVOLTS)}
    live = [row for row in live if electrodes[row] not in bad]
    bad |= {electrodes[row]: "oversized" for row in _oversized(steps, swings, live)}
    suspects = np.intersect1d(live, np.flatnonzero(_may_be_stuck(coarse, steps, rounding, sfreq / hop)))
    if len(suspects):
        flat, railed = np.stack([_stuck(signal[row], usable, rounding, sfreq) for row in suspects], axis=1)
        stuck = flat | railed  # (suspects, samples)
        dropout = stuck.sum(axis=0) > (1 - MOST_INTERPOLATED) * len(live)  # of the amplifier, not of an electrode
        spoils = _share_of_seconds(stuck[:, slice(*trial)], (usable & ~dropout)[slice(*trial)], sfreq) > MOST_STUCK
        for n in np.flatnonzero(spoils):
            bad[electrodes[suspects[n]]] = "flat" if 2 * flat[n].sum() >= stuck[n].sum() else "railed"
        spoilt = _runs(dropout | stuck[[electrodes[row] not in bad for row in suspects]].any(axis=0)) - first
        spans += [(start, stop, "flat or railed stretches") for start, stop in spoilt.tolist()]

    # A model that keeps the recorded reference was not trained on zeros where an electrode is absent.
    causes = ("flat", "absent") if rereferenced else ("flat",)
    zeros = [name for name, cause in bad.items() if cause in causes and abs(coarse[electrodes.index(name)]).max() < 1]
    if reference := _reference_among(zeros, steps, electrodes, bad):
        del bad[reference]
    return Screening(bad, spans)


def _oversized(steps: np.ndarray, swings: np.ndarray, live: list[int]) -> list[int]:
    """Those that are far too large at most times and frequencies, which blinks, bursts of muscle and hum are not."""
    if not live or swings[live].max() <= max(HUGE_RATIO * np.median(swings[live]), HUGE_MICROVOLTS):
        return []
    from scipy.signal import spectrogram  # readers import this module, and must start quickly

    length = min(steps.shape[1], round(1 / LAG_S))
    levels = np.array([np.median(spectrogram(steps[row], window="hann", nperseg=length)[2]) for row in live])
    is_huge = (levels > HUGE_RATIO**2 * np.median(levels)) & (swings[live] > HUGE_MICROVOLTS)
    return np.array(live)[is_huge].tolist()


def _may_be_stuck(coarse: np.ndarray, steps: np.ndarray, rounding: float, sfreq: float) -> np.ndarray:
    """(electrodes,) False where `_stuck` would find nothing."""
    block = max(1, int(FLAT_S * sfreq - 2) // 2)
    blocks = steps[:, : steps.shape[1] // block * block].reshape(len(steps), -1, block)
    row, begun = np.nonzero(abs(blocks[..., 0]) <= rounding)  # few blocks are still from their first step on
    is_flat = np.isin(np.arange(len(steps)), row[(abs(blocks[row, begun]) <= rounding).all(axis=1)])
    at_extreme = (coarse == coarse.max(axis=1, keepdims=True)) | (coarse == coarse.min(axis=1, keepdims=True))
    n_extreme = np.bincount(np.flatnonzero(at_extreme) // coarse.shape[1], minlength=len(steps))
    return is_flat | (n_extreme > RAILED_S * sfreq / 2)


def _stuck(samples: np.ndarray, usable: np.ndarray, rounding: float, sfreq: float) -> np.ndarray:
    """(2, samples): where one electrode is flat, and where it is railed."""
    steps = abs(np.diff(samples))
    moves = steps > rounding
    starts, stops = (_runs(~moves & usable[1:] & usable[:-1]) + np.array([0, 1])).T
    is_railed = (stops - starts >= RAILED_RUN) & np.isin(
        samples[starts], [f(samples[usable]) for f in (np.min, np.max)]
    )
    # A rail is hit at speed, whereas a rounded peak is reached by the smallest step there is.
    is_railed &= np.r_[0, steps][starts] > 10 * steps.min(where=moves, initial=np.inf)
    is_railed &= (stops - starts)[is_railed].sum() >= RAILED_S * sfreq
    edges = np.zeros((2, len(samples) + 1), np.int8)
    for row, chosen in zip(edges, (stops - starts >= max(RAILED_RUN, FLAT_S * sfreq), is_railed), strict=True):
        row[starts[chosen]] += 1
        row[stops[chosen]] -= 1
    return edges.cumsum(axis=1, dtype=np.int8)[:, :-1] > 0


def _share_of_seconds(stuck: np.ndarray, usable: np.ndarray, sfreq: float) -> np.ndarray:
    """(rows,) of the seconds with usable samples, the share in which a row of (rows, samples) is stuck."""
    seconds = np.arange(0, len(usable), max(1, round(sfreq)))
    n_usable = np.logical_or.reduceat(usable, seconds).sum()
    return np.logical_or.reduceat(stuck & usable, seconds, axis=1).sum(axis=1) / max(1, n_usable)


def _runs(mask: np.ndarray) -> np.ndarray:
    """(runs, 2): where each run of True starts and stops."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _reference_among(
    zeros: Sequence[str], steps: np.ndarray, electrodes: Sequence[str], bad: Mapping[str, str]
) -> str | None:
    """The electrode that is zero because the others were measured against it, if there is one.

    Such a zero is a true reading: its neighbours foretell it as well as they do any electrode, and are small
    themselves. Labs put a scalp reference on the midline, so a site elsewhere needs a closer fit.
    """
    good = [name for name in electrodes if name not in bad]
    if not zeros or len(good) < 4:
        return None
    signal, misfits = steps[[electrodes.index(name) for name in good]], {}
    for name in zeros:
        apart = distances([*good, name], good)
        np.fill_diagonal(apart, np.inf)
        neighbours = np.zeros(apart.shape)
        np.put_along_axis(neighbours, apart.argsort(axis=1)[:, :3], 1 / 3, axis=1)
        whole = np.vstack([signal, np.zeros(signal.shape[1])])
        with np.errstate(invalid="ignore", divide="ignore"):
            error, size = (whole - neighbours @ signal).var(axis=1), (whole - whole.mean(axis=0)).var(axis=1)
            misfit = error[-1] / np.median(error[:-1]) / (size[-1] / np.median(size[:-1]))
            misfit *= neighbours[-1] @ signal.var(axis=1) / np.median(signal.var(axis=1))
        misfits[name] = np.nan_to_num(misfit, nan=np.inf) * (1 if name.endswith("z") else 1.5)
    best = min(misfits, key=misfits.__getitem__)
    return best if misfits[best] < REFERENCE_MISFIT else None
