"""A signal with gaps. Each unbroken piece is filtered on its own, so nothing in a gap reaches it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from emo_ssl.dsp.screening import Span


@dataclass(frozen=True)
class Pieces:
    parts: dict[int, np.ndarray]  # (electrodes, samples) by their first sample, in order

    @property
    def spans(self) -> list[Span]:
        return [(start, start + part.shape[1]) for start, part in self.parts.items()]

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Pieces":
        return Pieces({start: function(part) for start, part in self.parts.items()})

    def within(self, first: int, last: int) -> "Pieces":
        cut = {
            max(start, first): part[:, max(0, first - start) : max(0, last - start)]
            for start, part in self.parts.items()
        }
        return Pieces({start: part for start, part in cut.items() if part.size})

    def on_grid(self, origin: int, length: int) -> "Pieces":
        """The whole windows of `length` samples, of those that follow each other from `origin`."""
        skipped = {start: (origin - start) % length for start in self.parts}
        cut = {start + skip: self.parts[start][:, skip:] for start, skip in skipped.items()}
        return Pieces(
            {at: part[:, : part.shape[1] // length * length] for at, part in cut.items() if part.shape[1] >= length}
        )

    def joined(self) -> np.ndarray:
        return np.hstack(list(self.parts.values()))

    def rms(self) -> np.ndarray:
        """(electrodes,)"""
        squares = np.sum([np.vecdot(part, part) for part in self.parts.values()], axis=0)
        return np.sqrt(squares / sum(part.shape[1] for part in self.parts.values()))


def between(gaps: Iterable[Span], first: int, last: int) -> list[Span]:
    """The spans that the gaps leave of `first` to `last`. An empty gap divides one."""
    spans = []
    for start, stop in [*sorted(gaps), (last, last)]:
        if min(start, last) > first:
            spans.append((first, min(start, last)))
        first = max(first, stop)
    return spans
