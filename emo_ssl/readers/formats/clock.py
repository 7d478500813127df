"""When each sample was recorded, in a file that may have pauses and lost packets."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from emo_ssl.readers.events import JOIN, Marker

SHORTEST_GAP_S = 0.03  # less than one Bluetooth packet of a Muse
_SHORTEST_JITTERED_GAP_S = 0.1  # beyond the usual wait for a packet
_CATCH_UP_S = 2  # samples that arrive late, but are not lost, have all arrived by then
_SHORTEST_FIT_S = 10  # in less, jitter hides the true rate
_LATEST_RESUMPTION_S = 1


@dataclass(frozen=True)
class Clock:
    """One entry for each unbroken run of samples."""

    starts: tuple[int, ...]  # its first sample
    times: tuple[float, ...]  # seconds from the file's first sample to that one
    rates: tuple[float, ...]  # Hz

    @classmethod
    def steady(cls, sfreq: float) -> "Clock":
        return cls((0,), (0.0,), (sfreq,))

    def sample_at(self, seconds: float) -> int:
        """A time within a pause gives the first sample after it."""
        run = max(bisect_right(self.times, seconds) - 1, 0)
        sample = self.starts[run] + round((seconds - self.times[run]) * self.rates[run])
        return min([sample, *self.starts[run + 1 : run + 2]])

    def seconds_at(self, sample: int) -> float:
        run = max(bisect_right(self.starts, sample) - 1, 0)
        return self.times[run] + (sample - self.starts[run]) / self.rates[run]

    def joins(self) -> list[Marker]:
        return [Marker(JOIN, start, start) for start in self.starts[1:]]

    def place(self, events: Iterable[tuple[str, float, float]]) -> list[Marker]:
        """Markers from (text, onset, duration) in seconds, without those that happened while nothing was recorded."""
        markers = []
        for text, onset, duration in events:
            marker = Marker(text, self.sample_at(onset), self.sample_at(onset + duration))
            # Moved to the end of a long pause, a marker would label signal that has nothing to do with it.
            if marker.start < marker.stop or self.seconds_at(marker.start) - onset <= _LATEST_RESUMPTION_S:
                markers.append(marker)
        return markers


def stamped_rate(stamps: np.ndarray) -> float:
    """Hz, roughly, whatever the gaps and the jitter. It is 0 if the stamps do not advance."""
    step = min(480, max(len(stamps) // 4, 1))
    seconds = np.median(stamps[step:] - stamps[:-step]) if len(stamps) > 1 else 0
    return float(step / seconds) if seconds > 0 else 0.0


def stamped_clock(stamps: np.ndarray, sfreq: float, known_gaps: Iterable[int] = ()) -> tuple[Clock, float]:
    """The clock behind each sample's time stamp, and the stamp that its first sample would have without jitter."""
    from scipy.ndimage import minimum_filter1d

    # Stamps often tell when a packet arrived. A late packet is made up for soon, whereas a gap delays all that follow.
    delay = stamps - stamps[0] - np.arange(len(stamps)) / sfreq
    ahead = round(_CATCH_UP_S * sfreq) | 1
    lasting = minimum_filter1d(delay, ahead, origin=-(ahead // 2), mode="nearest")
    steps, shortest = np.diff(delay, prepend=0), SHORTEST_GAP_S
    if np.quantile(np.abs(steps), 0.99) > 0.5 / sfreq:  # jitter
        waits = steps[steps > 0]
        shortest = _SHORTEST_JITTERED_GAP_S + (np.median(waits) if len(waits) else 0)
    is_gap = (np.diff(lasting) > shortest) | (np.diff(stamps) < -1)
    starts = sorted({0, *(np.flatnonzero(is_gap) + 1).tolist(), *known_gaps})

    times, rates, end = [], [], -np.inf
    for start, stop in pairwise([*starts, len(stamps)]):
        index, run = np.arange(stop - start), stamps[start:stop] - stamps[0]
        step = np.polyfit(index, run, 1)[0] if len(run) > _SHORTEST_FIT_S * sfreq else 1 / sfreq
        times.append(max(float(np.median(run - step * index)), end))
        rates.append(float(1 / step))
        end = times[-1] + step * len(run)
    return Clock(tuple(starts), tuple(time - times[0] for time in times), tuple(rates)), stamps[0] + times[0]
