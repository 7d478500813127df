"""Continuous recordings in any format that MNE opens."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emo_ssl.dsp.quiet import quiet_mne
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.channels import sort_channels
from emo_ssl.readers.checks import FETCH_AGAIN, parsing
from emo_ssl.readers.reading import Reading

_EDF_FAMILY = (".edf", ".bdf")
AS_RECORDED = Reading()
Span = tuple[int, int]  # a first sample, and the one after the last


class Marker(NamedTuple):
    """An annotation, or a trigger on a stimulus channel."""

    text: str  # a trigger's is its number
    start: int  # samples
    stop: int


class Recording:
    """An opened file. Samples are read only on request."""

    def __init__(self, path: Path, raw: Any = None, reading: Reading = AS_RECORDED, **mne_options: object) -> None:
        """With `raw`, an mne Raw that is already open, `path` only names it."""
        import mne

        self.path = path
        is_edf = path.suffix.lower() in _EDF_FAMILY
        if is_edf:
            mne_options["encoding"] = "latin1"  # an annotation's wording must not fail the file
        with self._parsing():
            self._raw = mne.io.read_raw(path, **mne_options) if raw is None else raw
            self.sfreq = float(self._raw.info["sfreq"])
            self.n_samples = int(self._raw.n_times)
            if is_edf:
                self._refuse_short_edf()
        self.electrodes, self.other_signals = sort_channels(path, self._raw.info, reading)

    @property
    def files(self) -> tuple[Path, ...]:
        """The file itself, then any that hold its samples, as BrainVision's .eeg does."""
        return tuple(dict.fromkeys([self.path, *(Path(name).resolve() for name in self._raw.filenames if name)]))

    def microvolts(self, electrodes: Sequence[str], start: int = 0, stop: int | None = None) -> np.ndarray:
        """(electrodes, samples) between two sample indices."""
        if absent := [name for name in electrodes if name not in self.electrodes]:
            raise UserError(f"{self.path} lacks the electrodes {listing(absent)}. Use a complete recording.")
        return 1e6 * self.channels([self.electrodes[name] for name in electrodes], start, stop)

    def channels(self, indices: Sequence[int], start: int = 0, stop: int | None = None) -> np.ndarray:
        """(channels, samples) in MNE's units. Negative indices count from the last channel."""
        picks = np.arange(len(self._raw.ch_names))[list(indices)]
        with self._parsing():
            return self._raw.get_data(picks, start, stop)

    @property
    def bad_electrodes(self) -> tuple[str, ...]:
        """Those that the file marks as bad."""
        names, bads = self._raw.ch_names, self._raw.info["bads"]
        return tuple(electrode for electrode, index in self.electrodes.items() if names[index] in bads)

    @property
    def passband(self) -> tuple[float, float]:
        """Hz: the filters that the header names."""
        return self._raw.info["highpass"], self._raw.info["lowpass"]

    def sample_at(self, seconds: float) -> int:
        """The sample that was recorded this long after the first."""
        return round(seconds * self.sfreq)

    def markers(self) -> list[Marker]:
        """In time order, without those that mark bad data or discontinuities."""
        return [marker for marker in self._annotations() if not _marks_bad_data(marker)]

    def bad_spans(self) -> list[Span]:
        """Stretches that are marked as bad. An empty one is a discontinuity, which no window may span."""
        return [(marker.start, marker.stop) for marker in self._annotations() if _marks_bad_data(marker)]

    def _annotations(self) -> list[Marker]:
        marks = self._raw.annotations
        edges = (marks.onset - self._raw.first_time + [0 * marks.duration, marks.duration]) * self.sfreq
        return list(map(Marker, marks.description, *edges.round().clip(0, self.n_samples).astype(int).tolist()))

    def _refuse_short_edf(self) -> None:
        """MNE takes the length from the file's size, so a download that broke off would pass unnoticed."""
        with self.path.open("rb") as file:
            header = file.read(252).replace(b"\0", b" ")
        promised_s = int(header[236:244]) * float(header[244:252])  # negative if the recorder never said
        if round(promised_s * self.sfreq) > self.n_samples:
            raise UserError(
                f"{self.path} is truncated: it holds {self.n_samples / self.sfreq:g} s "
                f"of the {promised_s:g} s in its header. {FETCH_AGAIN}"
            )

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        with parsing(str(self.path), "a recording that MNE reads", quote_library=True), quiet_mne():
            yield


def _marks_bad_data(marker: Marker) -> bool:
    return marker.text.lower().startswith(("bad", "edge"))
