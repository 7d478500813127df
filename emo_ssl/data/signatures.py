"""Signatures, by which a recording is recognised however it is cut, saved or reduced in electrodes.

A trial's signature is the text `digest:landmarks:file:start:stop`. The last three are a digest of the file that it was
cut from, and its place there in milliseconds. Any but the first may be missing, as all are in models of format 1.
"""

from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Sequence
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from emo_ssl.fingerprint import digest
from emo_ssl.names import name_key
from emo_ssl.readers.base import Trial

_DIGEST, _LANDMARKS, _FILE, _START, _STOP = range(5)
FILE_END_BYTES = 2**20

# A hash's lowest bit says whether it is bipolar. The wait is counted in ticks from the landmark before.
LANDMARK = np.dtype([("hash", "<u4"), ("wait", "<u2")])
TICKS_PER_S, _ROUNDING_TICKS = 32, 2
KEPT_PER_S, KEPT_AT_LEAST = 4, 192
SHORT_S, AROUND_S = 5, 1  # a landmark takes up 1.5 s, so those of a short trial need the signal on each side of it

# Trials share a stretch if landmarks agree, at one lag, in so many half seconds, which rules out chance; and if
# they are such a share of those in the overlap, which rules out a waveform that a stimulus evokes in everyone.
LEAST_MOMENTS, LEAST_SHARE = 3, 0.3
MOST_NAMESAKES = 8  # compared with any one landmark, which keeps the work linear


def file_digest(paths: Sequence[Path]) -> str:
    """Of the size and both ends of the file that holds the samples, since rows may use little of a long recording."""
    path = max(filter(Path.is_file, paths), key=lambda path: path.stat().st_size, default=None)
    if path is None:
        return ""
    size = path.stat().st_size
    offsets = (0, max(0, size - FILE_END_BYTES))
    return digest(size, *(np.fromfile(path, np.uint8, min(size, FILE_END_BYTES), offset=at) for at in offsets))


def person_digest(kind: str, folder: Path | None, subject: str) -> str:
    """Equal for subjects of one name in one folder and kind of dataset. Neither can be read back from it."""
    return sha256(ascii((kind, str(folder), name_key(subject))).encode()).hexdigest()[:16] if folder else ""


def is_short(trial: Trial) -> bool:
    """Whether it is cut from a continuous recording, and its signature needs `AROUND_S` of context."""
    return trial.context.before is not None and trial.signal.shape[1] < SHORT_S * trial.sfreq


def signature_of(trial: Trial, exact: str, electrodes: Sequence[str], file: str) -> str:
    """`exact` is the digest of the trial's samples, and `file` the `file_digest` of its source."""
    signal, span = trial.signal, None
    if is_short(trial):
        signal, lead = trial.context.around(signal, round(AROUND_S * trial.sfreq))
        signal, span = signal[: len(trial.signal)], (lead, lead + trial.signal.shape[1])
    signature = f"{exact}:{landmarks_of(signal, trial.sfreq, electrodes, span)}"
    if trial.start_s is None or not file:
        return signature
    stop_s = trial.start_s + trial.signal.shape[1] / trial.sfreq
    return f"{signature}:{file}:{round(1000 * trial.start_s)}:{round(1000 * stop_s)}"


def landmarks_of(
    signal: np.ndarray, sfreq: float, electrodes: Sequence[str], span: tuple[int, int] | None = None
) -> str:
    """`signal` is (electrodes, samples), or ready-made DE (electrodes, steps, bands), where any step is a landmark.

    span: the samples that are the trial's own, if the signal holds more
    """
    if signal.ndim == 2:
        from emo_ssl.dsp.landmarks import find_landmarks  # a warm start should not wait for numba

        patterns, seconds, is_bipolar = find_landmarks(signal, sfreq, electrodes)
    else:
        bits = signal.astype(np.float32).view(np.uint32).astype(np.uint64)
        patterns = (bits * _mixed(np.arange(1, signal.shape[2] + 1))).sum(axis=2).ravel()
        seconds = np.tile(np.arange(signal.shape[1]) / sfreq, len(signal))
        is_bipolar = np.zeros(len(patterns), bool)
    if span:  # it ends a little early, so that rounding gives no landmark to the next trial too
        is_own = (seconds >= span[0] / sfreq) & (seconds < span[1] / sfreq - _ROUNDING_TICKS / TICKS_PER_S)
        patterns, seconds, is_bipolar = patterns[is_own], seconds[is_own] - span[0] / sfreq, is_bipolar[is_own]
    # A copy keeps the same ones, the lowest hashes, without knowing what else the original held.
    hashes, index = _sorted(_mixed(patterns) >> 33)
    is_new = np.r_[True, hashes[1:] != hashes[:-1], True]
    n_kept = max(KEPT_AT_LEAST, round(KEPT_PER_S * signal.shape[1] / sfreq))
    kept = np.flatnonzero(is_new[1:] & is_new[:-1])[: min(n_kept, len(hashes))]  # what repeats identifies nothing
    hashes, index = hashes[kept], index[kept]
    order = np.argsort(seconds[index], kind="stable")
    landmarks = np.empty(len(order), LANDMARK)
    landmarks["hash"] = (2 * hashes + is_bipolar[index])[order]
    landmarks["wait"] = np.diff(np.round(seconds[index][order] * TICKS_PER_S), prepend=0).clip(max=2**16 - 1)
    return b64encode(landmarks.tobytes()).decode()


def _mixed(values: np.ndarray) -> np.ndarray:
    """Integers scattered over 64 bits."""
    mixed = values.astype(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> 31) * np.uint64(0x9E3779B97F4A7C15)
    return mixed


def _sorted(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """32-bit hashes in order, and the position of each: several times faster than a stable argsort."""
    both = np.sort(hashes.astype(np.uint64) << 32 | np.arange(len(hashes), dtype=np.uint64))
    return (both >> 32).astype(np.uint32), both.astype(np.uint32)


def same_signals(ours: Collection[str], theirs: Collection[str] | None = None) -> Iterator[tuple[int, int]]:
    """Positions of a signature of ours and one of theirs that share a stretch of signal; or of two of ours.

    A trial with many such partners is named with a few of them.
    """
    yield from _equal(_part(ours, _DIGEST), None if theirs is None else _part(theirs, _DIGEST))
    yield from _overlapping(ours, theirs)
    for index, partner, n_moments, share in agreements(ours, theirs):
        if n_moments >= LEAST_MOMENTS and share >= LEAST_SHARE:
            yield index, partner


def same_files(ours: Collection[str], theirs: Collection[str]) -> Iterator[tuple[int, int]]:
    """Likewise for trials that were cut from one file, whether or not they overlap."""
    return _equal(_part(ours, _FILE), _part(theirs, _FILE))


def _part(signatures: Collection[str], part: int) -> list[str]:
    return ["".join(signature.split(":")[part : part + 1]) for signature in signatures]


def _equal(ours: list[str], theirs: list[str] | None) -> Iterator[tuple[int, int]]:
    known = {text: index for index, text in enumerate(theirs or [])}
    for index, text in enumerate(ours):
        if text and text in known:
            yield index, known[text]
        elif theirs is None:
            known[text] = index


def _overlapping(ours: Collection[str], theirs: Collection[str] | None) -> Iterator[tuple[int, int]]:
    """Stretches of one file that overlap. These may be too short to hold landmarks."""
    stretches = sorted(
        (parts[_FILE], int(parts[_START]), int(parts[_STOP]), is_ours, index)
        for is_ours, signatures in ((True, ours), (False, theirs or ()))
        for index, signature in enumerate(signatures)
        if len(parts := signature.split(":")) > _STOP
    )
    furthest: dict[tuple[str, bool], tuple[int, int]] = {}  # by file and side: the last stop so far, and whose it is
    for file, start, stop, is_ours, index in stretches:
        reached, partner = furthest.get((file, theirs is None or not is_ours), (0, 0))
        if start + 1 < reached:  # both are rounded
            yield (index, partner) if is_ours else (partner, index)
        furthest[file, is_ours] = max(furthest.get((file, is_ours), (0, 0)), (stop, index))


class _Landmarks:
    """Those of many trials, end to end. Trials that were cut from one file lie together, in order and on its clock."""

    def __init__(self, signatures: Collection[str]) -> None:
        packed = [b64decode(text) for text in _part(signatures, _LANDMARKS)]
        files, starts = _part(signatures, _FILE), [int(ms or 0) for ms in _part(signatures, _START)]
        order = sorted((n for n in range(len(packed)) if packed[n]), key=lambda n: (files[n], starts[n]))
        sizes = np.array([len(packed[n]) // LANDMARK.itemsize for n in order], int)
        landmarks = np.frombuffer(b"".join(packed[n] for n in order), LANDMARK)
        self.index = np.array(order, int)  # (trials,) among the signatures
        self.first = np.r_[0, sizes.cumsum()]  # (trials + 1,) where each begins
        is_next_file = [not files[n] or files[n] != files[before] for before, n in pairwise(order)]
        self.file_first = self.first[np.flatnonzero([True, *is_next_file, True]).clip(max=len(order))]  # (files + 1,)
        self.hashes = landmarks["hash"]
        waited = np.r_[0, landmarks["wait"].cumsum(dtype=np.int64)]
        start_ticks = np.array(starts)[self.index] * TICKS_PER_S / 1000
        self.ticks = waited[1:] + np.repeat(start_ticks - waited[self.first[:-1]], sizes)

    def trial_of(self, positions: np.ndarray) -> np.ndarray:
        return self.index[_group_of(positions, self.first)]

    def n_kept_by(self, span: slice, other: Self, other_span: slice, lag: float) -> np.ndarray:
        """How many of these plain and bipolar landmarks the other's trials would hold too, were they a copy."""
        first = other.first[slice(*np.searchsorted(other.first, [other_span.start, other_span.stop + 1]))]
        begin, end = other.ticks[first[:-1]] - _ROUNDING_TICKS, other.ticks[first[1:] - 1] + _ROUNDING_TICKS
        highest = np.maximum.reduceat(other.hashes[other_span], first[:-1] - first[0])  # above it, none was kept
        hashes, ticks = self.hashes[span], self.ticks[span] - lag
        trial = _group_of(ticks, begin)
        return np.bincount(hashes[(trial >= 0) & (ticks <= end[trial]) & (hashes <= highest[trial])] % 2, minlength=2)


def _group_of(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    return np.searchsorted(first, values, side="right") - 1


def agreements(
    ours: Collection[str], theirs: Collection[str] | None = None, least: int = LEAST_MOMENTS
) -> Iterator[tuple[int, int, int, float]]:
    """For trials with `least` hashes at one lag: their positions, the moments that agree, and the share that does.

    Trials are compared one by one, and then file by file, since a short one holds too few landmarks to tell alone.
    """
    own = _Landmarks(ours)
    other = own if theirs is None else _Landmarks(theirs)
    here, there = _namesakes(own, other)
    yield from _agreements(own, other, here, there, least, by_file=False)
    if len(own.file_first) < len(own.first) or len(other.file_first) < len(other.first):
        is_unique = ~(_recurs(own, here) | _recurs(other, there))
        yield from _agreements(own, other, here[is_unique], there[is_unique], least, by_file=True)


def _recurs(landmarks: _Landmarks, positions: np.ndarray) -> np.ndarray:
    """Whether a landmark's file holds its hash at another time too, as it does where the signal is periodic."""
    both = np.array(_namesakes(landmarks, landmarks))  # (2, pairs)
    files, ticks = _group_of(both, landmarks.file_first), landmarks.ticks[both]
    return np.isin(positions, both[:, (files[0] == files[1]) & (abs(ticks[0] - ticks[1]) > _ROUNDING_TICKS)])


def _agreements(
    own: _Landmarks, other: _Landmarks, here: np.ndarray, there: np.ndarray, least: int, *, by_file: bool
) -> Iterator[tuple[int, int, int, float]]:
    first, other_first = (side.file_first if by_file else side.first for side in (own, other))
    pairs = _group_of(here, first) * len(other_first) + _group_of(there, other_first)
    lags = own.ticks[here] - other.ticks[there]
    order = np.lexsort((lags, pairs))
    here, there, pairs, lags = here[order], there[order], pairs[order], lags[order]
    at = np.arange(least - 1, len(pairs))
    is_run = (pairs[at] == pairs[at - least + 1]) & (lags[at] - lags[at - least + 1] <= _ROUNDING_TICKS)
    for pair in np.unique(pairs[at[is_run]]).tolist():
        common = np.arange(*np.searchsorted(pairs, [pair, pair + 1]))
        stops = np.searchsorted(lags[common], lags[common] + _ROUNDING_TICKS, side="right")
        best = np.argmax(stops - np.arange(len(common)))
        agreeing, lag = common[best : stops[best]], lags[common[best]]
        n_moments = len(np.unique(own.ticks[here[agreeing]] // (TICKS_PER_S // 2)))
        # Bipolar landmarks are counted apart, since they alone survive a new reference. Within a trial, those at
        # other lags count too, since a copy may have had stretches cut out.
        found = np.bincount(own.hashes[here[agreeing if by_file else common]] % 2, minlength=2)
        group, other_group = divmod(pair, len(other_first))
        span, other_span = slice(*first[group : group + 2]), slice(*other_first[other_group : other_group + 2])
        expected = np.minimum(own.n_kept_by(span, other, other_span, lag), other.n_kept_by(other_span, own, span, -lag))
        share = float((found / expected.clip(min=1))[found >= least].max(initial=0))
        trials = zip(own.trial_of(here[agreeing]).tolist(), other.trial_of(there[agreeing]).tolist(), strict=True)
        yield from ((index, partner, n_moments, share) for index, partner in dict.fromkeys(trials))


def _namesakes(own: _Landmarks, other: _Landmarks) -> tuple[np.ndarray, np.ndarray]:
    """Positions of landmarks with one hash. Within a single set, each is paired with those before it."""
    hashes, position = _sorted(own.hashes)
    other_hashes, other_position = (hashes, position) if other is own else _sorted(other.hashes)
    stop = np.arange(len(hashes)) if other is own else np.searchsorted(other_hashes, hashes, side="right")
    here, there, pending = [], [], np.arange(len(hashes))
    for back in range(1, MOST_NAMESAKES + 1):
        pending = pending[stop[pending] >= back]
        pending = pending[other_hashes[stop[pending] - back] == hashes[pending]]
        here.append(position[pending])
        there.append(other_position[stop[pending] - back])
    return np.concatenate(here), np.concatenate(there)
