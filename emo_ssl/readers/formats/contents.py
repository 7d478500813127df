"""What every format is turned into."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emo_ssl.readers.events import JOIN, Marker, is_trigger_channel, triggers
from emo_ssl.readers.formats.clock import Clock


class StatedUnit(NamedTuple):
    text: str  # as in the header
    scale: float = 1.0  # what `read` has multiplied the file's numbers by


@dataclass(frozen=True)
class Contents:
    info: Any  # an mne Info
    n_samples: int
    read: Callable[[np.ndarray, int, int | None], np.ndarray]  # (channels, samples) from indices, start and stop
    events: Sequence[Marker] = ()  # also bad spans and discontinuities
    triggers: Callable[[], list[Marker]] = list  # on request, since that takes a pass through the file
    clock: Clock | None = None  # where time is not simply the sample's number over the rate
    units: Mapping[int, StatedUnit] = field(default_factory=dict)  # by channel; volts unless listed
    files: tuple[Path, ...] = ()  # those that hold its samples and markers
    unread: tuple[str, ...] = ()  # signals that `info` leaves out
    lowpass: float = np.inf  # Hz, where it is known to be lower than `info` says
    filters: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # passbands in Hz; `info`'s unless listed
    lost_markers: Path | None = None  # a file of markers that the header names, and that is not there


def raw_contents(raw: Any) -> Contents:
    """From an mne Raw."""
    sfreq, marks = raw.info["sfreq"], raw.annotations
    events = []
    for text, onset, duration in zip(marks.description, marks.onset - raw.first_time, marks.duration, strict=True):
        marker = Marker(str(text), round(onset * sfreq), round((onset + np.nan_to_num(duration)) * sfreq))
        # EEGLAB puts a boundary halfway between two samples.
        events.append(marker._replace(start=ceil(onset * sfreq - 0.25)) if marker.is_join else marker)
    return Contents(
        raw.info,
        int(raw.n_times),
        raw.get_data,
        events,
        partial(_raw_triggers, raw),
        files=tuple(Path(name) for name in raw.filenames if name),
    )


def _raw_triggers(raw: Any) -> list[Marker]:
    kinds = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True))
    names = [name for name, kind in kinds.items() if kind == "stim" or is_trigger_channel(name)]
    names = [name for name in names if name in ("STI 014", "STI101")] or names  # these sum up the others
    markers = []
    for name in names:
        values = raw.get_data([raw.ch_names.index(name)])[0]
        found = triggers(values) if np.abs(values).max() > 0.5 else triggers(values / 1e-6)  # taken for microvolts
        is_one_line = len(names) > 1 and len({marker.text for marker in found}) == 1  # as EGI has for each event
        markers += [marker._replace(text=name) for marker in found] if is_one_line else found
    return markers


def array_reader(samples: np.ndarray) -> Callable[[np.ndarray, int, int | None], np.ndarray]:
    """For (channels, samples) that stay in memory, in the type that they came in."""
    return lambda picks, start, stop: samples[picks, start:stop].astype(np.float64, copy=False)


def epochs_contents(epochs: Any, names: Sequence[str] | None = None) -> Contents:
    """From mne Epochs, with a discontinuity between them. Each has its event as a marker, from time 0 to its end."""
    samples = epochs.get_data(copy=False)  # (epochs, channels, samples)
    length = samples.shape[2]
    name_of = {code: name for name, code in epochs.event_id.items()}
    zero = round(-epochs.tmin * epochs.info["sfreq"])
    zero = zero if 0 <= zero < length - 1 else 0
    events = []
    for n, name in enumerate(names or [name_of[code] for code in epochs.events[:, 2]]):
        events += [Marker(JOIN, n * length, n * length), Marker(str(name), n * length + zero, (n + 1) * length)]
    return Contents(epochs.info, len(samples) * length, array_reader(np.concatenate(samples, axis=1)), events)
