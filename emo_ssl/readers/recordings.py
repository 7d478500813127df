"""The one place that opens a recording, whatever its format, and cuts trials from it, for training and prediction."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.console import mne_silenced
from emo_ssl.dsp.electrodes import label
from emo_ssl.dsp.screening import DISCONTINUITY, MARKED, Context, Span
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.base import Reading
from emo_ssl.readers.channels import sort_channels
from emo_ssl.readers.checks import parsing
from emo_ssl.readers.events import Marker, is_listed
from emo_ssl.readers.formats.clock import Clock
from emo_ssl.readers.formats.contents import StatedUnit
from emo_ssl.readers.formats.opening import open_file, open_object
from emo_ssl.readers.units import Size, judge_units, measure

AS_RECORDED = Reading()
_MEASURED_SECONDS = 9  # spread over the file, to tell how large its signal is
_ONE_READ_SECONDS = 30  # so short a file is read sooner whole than piece by piece

MOST_CONTEXT_S = 3.0  # three cycles of a 1 Hz edge
LONGEST_PAUSE_S = 60  # in all, or as long as the trial; after more, no stimulus is still running
SHORT_TRIAL_S = 30  # in a longer one, the filters' ends are too small a part to pay for more reading


class Recording:
    """An opened file. Beyond a few seconds that check its units, samples are read on request if the format allows."""

    def __init__(
        self,
        path: Path,
        raw: Any = None,
        reading: Reading = AS_RECORDED,
        cap: Sequence[str] = (),
        listed: Collection[str] = (),
        **mne_options: object,
    ) -> None:
        """With `raw`, an mne Raw or Epochs that is already open, `path` only names it.

        cap: the electrodes that are wanted, which lend their positions to the channels with their labels
        listed: the markers at which the user cuts trials, which mark no bad data whatever their names
        """
        self.path, self._listed = path, listed
        with self._parsing():
            self._contents = open_file(path, reading.sfreq, **mne_options) if raw is None else open_object(raw)
        info = self._contents.info
        self.sfreq = float(reading.sfreq or info["sfreq"])
        self.n_samples = self._contents.n_samples
        self._speed = self.sfreq / info["sfreq"]  # 1 unless the header's rate is overruled
        self._clock = self._contents.clock or Clock.steady(info["sfreq"])
        self.electrodes, self.other_signals = self._sorted_channels(info, reading, cap)
        self.other_signals += self._contents.unread
        self._gains, self.size = self._judge_units(reading.unit)
        if listed and (lost := self._contents.lost_markers) and not self.markers():
            raise UserError(f"{path} keeps its markers in {lost.name}, which is missing. Put that file beside it.")

    @property
    def files(self) -> tuple[Path, ...]:
        """The file itself, then any that hold its samples or markers, as BrainVision's .eeg and .vmrk do."""
        others = (file.resolve() for file in self._contents.files)
        return tuple(dict.fromkeys([self.path, *(file for file in others if file != self.path.resolve())]))

    def microvolts(self, electrodes: Sequence[str], start: int = 0, stop: int | None = None) -> np.ndarray:
        """(electrodes, samples) between two sample indices."""
        if absent := [name for name in electrodes if name not in self.electrodes]:
            raise UserError(
                f"{self.path} lacks the electrodes {listing(map(label, absent))}. Use a complete recording."
            )
        indices = [self.electrodes[name] for name in electrodes]
        signal = self.channels(indices, start, stop)
        signal *= self._gains[indices, None]
        return signal

    def channels(self, indices: Sequence[int], start: int = 0, stop: int | None = None) -> np.ndarray:
        """(channels, samples) as the format's reader gives them. Negative indices count from the last channel."""
        picks = np.arange(self._contents.info["nchan"])[list(indices)]
        with self._parsing():
            return np.require(self._contents.read(picks, start, stop), requirements="O")  # never a Raw's own memory

    @property
    def bad_electrodes(self) -> tuple[str, ...]:
        """Those that the file marks as bad."""
        names, bads = self._contents.info.ch_names, self._contents.info["bads"]
        return tuple(electrode for electrode, index in self.electrodes.items() if names[index] in bads)

    @property
    def passband(self) -> tuple[float, float]:
        """Hz: the filters that the header names for the electrodes."""
        info = self._contents.info
        shared = info["highpass"], info["lowpass"]
        bands = [self._contents.filters.get(index, shared) for index in self.electrodes.values()] or [shared]
        highpass, lowpass = max(band[0] for band in bands), min(self._contents.lowpass, *(band[1] for band in bands))
        return highpass, self.sfreq / 2 if lowpass >= info["sfreq"] / 2 else min(lowpass, self.sfreq / 2)

    def sample_at(self, seconds: float) -> int:
        """The sample that was recorded this long after the first, or the next one if the recording was paused then."""
        return self._clock.sample_at(seconds * self._speed)

    def seconds_at(self, sample: int) -> float:
        """How long after the first this sample was recorded, pauses included."""
        return self._clock.seconds_at(sample) / self._speed

    def markers(self) -> list[Marker]:
        """Annotations and triggers in time order, without those that mark bad data or discontinuities."""
        return [marker for marker in self._events if not self._is_bad(marker)]

    def bad_spans(self) -> list[Span]:
        """Stretches that are marked as bad. An empty one is a discontinuity, which no window may span."""
        marks = filter(self._is_bad, self._events)
        spans = {(event.start, event.start if event.is_join else event.stop) for event in marks}
        return sorted(span for span in spans if span[1] > 0 and span[0] < self.n_samples)

    def _is_bad(self, event: Marker) -> bool:
        return event.is_join or (event.is_bad and not is_listed(event.text, self._listed))

    def epochs(self) -> list[Span]:
        """Pieces of one length, each with a marker that runs to its end. Any other recording is one piece."""
        joins = [start for start, stop in self.bad_spans() if start == stop]
        pieces = list(pairwise([0, *joins, self.n_samples]))
        is_even = len({stop - start for start, stop in pieces}) == 1
        are_epochs = is_even and {stop for _, stop in pieces} <= {mark.stop for mark in self.markers()}
        return pieces if are_epochs else [(0, self.n_samples)]

    @cached_property
    def _events(self) -> list[Marker]:
        with self._parsing():
            triggers = self._contents.triggers()
        annotated = {event[:2] for event in self._contents.events}
        events = [*self._contents.events, *(trigger for trigger in triggers if trigger[:2] not in annotated)]
        within = [
            Marker(text, *(min(max(edge, 0), self.n_samples) for edge in (start, stop)))
            for text, start, stop in events
            if stop >= 0
        ]
        return sorted(within, key=lambda event: event.start)

    def _sorted_channels(self, info: Any, reading: Reading, cap: Sequence[str]) -> tuple[dict[str, int], list[str]]:
        return sort_channels(self.path, info, reading, cap)

    def _stated_unit(self, index: int) -> StatedUnit:
        return self._contents.units.get(index, StatedUnit("V"))

    def _judge_units(self, given: str | None) -> tuple[np.ndarray, Size]:
        """What turns each channel into microvolts, and the size of a typical electrode's signal in them."""
        indices = list(self.electrodes.values())
        stated = [self._stated_unit(index) for index in indices]
        scales = np.array([unit.scale for unit in stated])
        length = min(max(round(self.sfreq), 2), self.n_samples)
        starts = np.linspace(0, self.n_samples - length, min(_MEASURED_SECONDS, self.n_samples // length)).astype(int)
        bad = [event for event in self._contents.events if self._is_bad(event) and not event.is_join]
        clean = [start for start in starts if not any(b.start < start + length and start < b.stop for b in bad)]
        if self.n_samples <= _ONE_READ_SECONDS * length:
            whole = self.channels(indices)
            pieces = np.stack([whole[:, start : start + length] for start in clean or starts])
        else:
            pieces = np.stack([self.channels(indices, start, start + length) for start in clean or starts])
        pieces[:, [name in self.bad_electrodes for name in self.electrodes]] = 0  # as flat ones, these have no say
        size = measure(pieces / scales[:, None], self.sfreq)
        units = judge_units(self.path, list(map(label, self.electrodes)), [unit.text for unit in stated], size, given)
        gains = np.ones(self._contents.info["nchan"])
        gains[indices] = units / scales
        return gains, size.typical(units)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        with (
            parsing(str(self.path), "a recording of the format that its name says", quote_library=True),
            mne_silenced(),
        ):
            yield


def excerpt(
    recording: Recording, electrodes: Sequence[str], span: Span, baseline: Span | None = None, context_s: float = 0
) -> dict[str, Any]:
    """The fields of a Trial that come from the recording. An electrode that it lacks is a row of zeros."""
    signal, context = _cut(recording, electrodes, span, int(context_s * recording.sfreq))
    rest, rest_context = _cut(recording, electrodes, baseline, 0) if baseline else (None, Context())
    return {
        "signal": signal,
        "sfreq": recording.sfreq,
        "baseline": rest,
        "start_s": span[0] / recording.sfreq,
        "context": context,
        "baseline_context": rest_context,
    }


def free_context_s(files: Iterable[tuple[Sequence[Span], float]]) -> float:
    """The context that every trial can have without sharing a sample with another. Each file gives its spans and rate.

    One length serves the whole dataset, and is saved with its models. A trial's values then never depend on which
    other trials are listed with it.
    """
    free_s, is_wanted = MOST_CONTEXT_S, False
    for spans, sfreq in files:
        gaps = (later[0] - earlier[1] for earlier, later in pairwise(sorted(spans)))
        free_s = min([free_s, *(gap / 2 / sfreq for gap in gaps)])
        is_wanted |= any(start > 0 and stop - start < SHORT_TRIAL_S * sfreq for start, stop in spans)
    return free_s if is_wanted else 0.0


def _cut(recording: Recording, electrodes: Sequence[str], span: Span, margin: int) -> tuple[np.ndarray, Context]:
    start, stop = span
    first, last = max(0, start - margin), min(recording.n_samples, stop + margin)
    absent = [name for name in electrodes if name not in recording.electrodes]
    marked = recording.bad_electrodes
    bad = [name for name in electrodes if name in marked]
    spare = [name for name in recording.electrodes if name not in (*electrodes, *marked)] if absent or bad else []
    present = [name for name in (*electrodes, *spare) if name not in absent]
    samples = recording.microvolts(present, first, last)
    if absent:
        samples = np.insert(samples, [electrodes.index(name) - n for n, name in enumerate(absent)], 0, axis=0)

    spans = [(begin, end) for begin, end in recording.bad_spans() if begin < last and end > first]
    if not np.isfinite(samples.sum()):  # what is marked as bad may be NaN
        is_marked = np.zeros(samples.shape, bool)
        is_marked[[electrodes.index(name) for name in bad]] = True
        for begin, end in spans:
            is_marked[:, max(0, begin - first) : end - first] = True
        samples[is_marked & ~np.isfinite(samples)] = 0
        spare_rows = np.isfinite(samples[len(electrodes) :]).all(axis=1)
        spare = [name for name, is_finite in zip(spare, spare_rows, strict=True) if is_finite]
        samples = np.vstack([samples[: len(electrodes)], samples[len(electrodes) :][spare_rows]])
        if margin and not np.isfinite(samples).all():
            return _cut(recording, electrodes, span, 0)
    before, signal, after = np.split(samples[: len(electrodes)], [start - first, stop - first], axis=1)
    return signal, Context(
        bad_electrodes=tuple(bad),
        absent_electrodes=tuple(absent),
        bad_spans=tuple((a - start, b - start, MARKED if b > a else DISCONTINUITY) for a, b in spans),
        pauses=pauses_within(recording, span),
        before=before,
        after=after,
        spare=dict(zip(spare, samples[len(electrodes) :], strict=True)),
        passband=recording.passband,
    )


def pauses_within(recording: Recording, span: Span) -> tuple[tuple[int, int], ...]:
    """Those through which a trial's windows keep to the clock, as in Context."""
    joins = [begin for begin, end in recording.bad_spans() if span[0] < begin == end < span[1]]
    clock, sfreq = recording.seconds_at, recording.sfreq
    missing = {join - span[0]: round((clock(join) - clock(join - 1)) * sfreq) - 1 for join in joins}
    pauses = tuple((sample, n) for sample, n in missing.items() if n > 0)
    return pauses if sum(n for _, n in pauses) <= max(LONGEST_PAUSE_S * sfreq, span[1] - span[0]) else ()
