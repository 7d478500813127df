"""Signatures, by which a recording is recognised however it is cut, saved or reduced in electrodes.

A trial's signature is the text `digest:landmarks:file:start:stop`. The last three are a digest of the file that it was
cut from, and its place there in milliseconds. Any but the first may be missing, as all are in models of format 1.
"""

from base64 import b64decode, b64encode
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from emo_ssl.fingerprint import digest
from emo_ssl.readers.base import Trial

_DIGEST, _LANDMARKS, _FILE, _START, _STOP = range(5)
FILE_END_BYTES = 2**20

# A hash's lowest bit says whether it is bipolar. The wait is counted in ticks from the landmark before.
LANDMARK = np.dtype([("hash", "<u4"), ("wait", "<u2")])
TICKS_PER_S, _ROUNDING_TICKS = 32, 2
KEPT_PER_S, KEPT_AT_LEAST = 4, 192

# Two trials share a stretch if landmarks agree, at one lag, in so many half seconds, which rules out chance; and if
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


def signature_of(trial: Trial, exact: str, electrodes: Sequence[str], file: str) -> str:
    """`exact` is the digest of the trial's samples, and `file` the `file_digest` of its source."""
    signature = f"{exact}:{landmarks_of(trial.signal, trial.sfreq, electrodes)}"
    if trial.start_s is None or not file:
        return signature
    stop_s = trial.start_s + trial.signal.shape[1] / trial.sfreq
    return f"{signature}:{file}:{round(1000 * trial.start_s)}:{round(1000 * stop_s)}"


def landmarks_of(signal: np.ndarray, sfreq: float, electrodes: Sequence[str]) -> str:
    """`signal` is (electrodes, samples), or ready-made DE (electrodes, steps, bands), where any step is a landmark."""
    if signal.ndim == 2:
        from emo_ssl.dsp.landmarks import find_landmarks  # a warm start should not wait for numba

        patterns, seconds, is_bipolar = find_landmarks(signal, sfreq, electrodes)
    else:
        bits = signal.astype(np.float32).view(np.uint32).astype(np.uint64)
        patterns = (bits * _mixed(np.arange(1, signal.shape[2] + 1))).sum(axis=2).ravel()
        seconds = np.tile(np.arange(signal.shape[1]) / sfreq, len(signal))
        is_bipolar = np.zeros(len(patterns), bool)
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
    """Those of many trials, end to end."""

    def __init__(self, signatures: Collection[str]) -> None:
        packed = [b64decode(text) for text in _part(signatures, _LANDMARKS)]
        landmarks = np.frombuffer(b"".join(packed), LANDMARK)
        self.first = np.cumsum([0, *map(len, packed)]) // LANDMARK.itemsize  # (trials + 1,) where each begins
        self.hashes = landmarks["hash"]
        self.ticks = landmarks["wait"].cumsum(dtype=np.int64)  # only differences within a trial mean anything

    def trial_of(self, positions: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.first, positions, side="right") - 1

    def of_trial(self, trial: int) -> tuple[np.ndarray, np.ndarray]:
        span = slice(self.first[trial], self.first[trial + 1])
        return self.hashes[span], self.ticks[span]


def agreements(
    ours: Collection[str], theirs: Collection[str] | None = None, least: int = LEAST_MOMENTS
) -> Iterator[tuple[int, int, int, float]]:
    """For trials with `least` hashes in common: their positions, the moments that agree, and the share that does."""
    own = _Landmarks(ours)
    other = own if theirs is None else _Landmarks(theirs)
    here, there = _namesakes(own, other)
    pairs = own.trial_of(here) * len(other.first) + other.trial_of(there)
    lags = own.ticks[here] - other.ticks[there]
    order = np.lexsort((lags, pairs))
    pairs, starts, counts = np.unique(pairs[order], return_index=True, return_counts=True)
    for pair, start, count in np.c_[pairs, starts, counts][counts >= least].tolist():
        index, partner = divmod(pair, len(other.first))
        common, lag = here[order[start : start + count]], lags[order[start : start + count]]
        stops = np.searchsorted(lag, lag + _ROUNDING_TICKS, side="right")
        best = np.argmax(stops - np.arange(count))
        moments = np.unique(own.ticks[common[best : stops[best]]] // (TICKS_PER_S // 2))
        # Bipolar landmarks are counted apart, since they alone survive a new reference. Those at other lags count
        # too, since a copy may have had stretches cut out.
        found = np.bincount(own.hashes[common] % 2, minlength=2)
        shares = found / _comparable(own.of_trial(index), other.of_trial(partner), lag[best]).clip(min=1)
        yield index, partner, len(moments), float(shares[found >= least].max(initial=0))


def _comparable(own: tuple[np.ndarray, ...], other: tuple[np.ndarray, ...], lag: int) -> np.ndarray:
    """How many plain and bipolar landmarks two trials would share if they were copies of each other at this lag."""
    sides = [own, (other[0], other[1] + lag)]
    begin, end = max(ticks[0] for _, ticks in sides), min(ticks[-1] for _, ticks in sides)
    highest = min(hashes.max() for hashes, _ in sides)  # above it, one of the two has kept none
    counts = []
    for hashes, ticks in sides:
        overlaps = (ticks >= begin - _ROUNDING_TICKS) & (ticks <= end + _ROUNDING_TICKS)
        counts.append(np.bincount(hashes[overlaps & (hashes <= highest)] % 2, minlength=2))
    return np.minimum(*counts)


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
