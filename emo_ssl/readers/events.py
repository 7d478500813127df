"""A recording's annotations and triggers: which are markers, and which mark bad data or a discontinuity."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

JOIN = "boundary"  # the text of a discontinuity
_JOINS = re.compile(r"(comment/)?(boundary|-99(\.0)?|new segment(/.*)?|dc correction(/.*)?)", re.IGNORECASE)
_BAD = re.compile(  # MNE's marks, without the words that merely begin as they do
    r"(comment/)?(bad(?![a-z])|(?-i:[Bb]ad[A-Z]|BAD[a-z])|edge($|_| boundary))", re.IGNORECASE
)
_TRIGGER_CHANNEL = re.compile(
    r"status|(sti|stim|stimulus|trig|trigger|marker|event)s?[ _]?(channel|\d*)|markervalueint|(eeg\.)?marker_?hardware",
    re.IGNORECASE,
)


class Marker(NamedTuple):
    """An annotation, or a trigger on a stimulus channel."""

    text: str  # a trigger's is its number
    start: int  # samples
    stop: int

    @property
    def is_join(self) -> bool:
        return bool(_JOINS.fullmatch(self.text.strip()))

    @property
    def is_bad(self) -> bool:
        return self.is_join or bool(_BAD.match(self.text))


def is_listed(text: str, listed: Collection[str]) -> bool:
    """Whether the user names this event. A class called "bad" does not name MNE's "BAD"."""
    name = text.removeprefix("Comment/")
    is_like = name.casefold() in map(str.casefold, listed) and not name.startswith("BAD")
    return is_like or text in listed or name in listed


def is_trigger_channel(name: str) -> bool:
    return bool(_TRIGGER_CHANNEL.fullmatch(name.strip()))


def triggers(values: np.ndarray) -> list[Marker]:
    """A marker wherever a stimulus channel, (samples,), turns to a code other than 0."""
    values = np.nan_to_num(values)
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])
    codes = values[starts].round().astype(np.int64)
    if len(starts) < 2 or np.mean(np.abs(values[starts] - codes) > 0.1) > 0.5:  # constant, or an analogue input
        return []
    changes = np.r_[True, codes[1:] != codes[:-1]]
    starts, codes = starts[changes], codes[changes]
    if codes.min() > 0:
        codes &= ~(np.bitwise_and.reduce(codes) & ~0xFF)  # inputs that are high throughout
    lengths = np.diff(starts, append=len(values))
    if buttons := _buttons(codes, lengths):
        apart = (triggers(np.repeat(codes & bits, lengths)) for bits in (~buttons, buttons))
        return sorted((marker for markers in apart for marker in markers), key=lambda marker: marker.start)

    # A port's bits need not switch within the same sample, which mimics another code for that sample.
    in_passing = np.zeros(len(codes), dtype=bool)
    for side in (-1, 1):
        in_passing |= (lengths == 1) & (np.roll(lengths, side) > 1) & (codes & np.roll(codes, side) == codes)
    kept = (codes != 0) & ~in_passing
    return [Marker(str(code), start, start) for code, start in zip(codes[kept], starts[kept].tolist(), strict=True)]


def _buttons(codes: np.ndarray, lengths: np.ndarray) -> int:
    """The inputs above the eighth that switch apart from the first eight, as in 256, 267, 256. 0 if there are none."""
    low, high = codes[1:-1] & 0xFF, codes[1:-1] & ~0xFF
    overlaps = (low > 0) & (high > 0)
    for side in (slice(None, -2), slice(2, None)):
        overlaps &= ((codes[side] == low) | (codes[side] == high)) & (lengths[side] > 1)
    return int(np.bitwise_or.reduce(high[overlaps]))
