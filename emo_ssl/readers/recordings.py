"""Continuous recordings in any format that MNE opens."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.dsp.electrodes import canonical_name
from emo_ssl.dsp.quiet import quiet_mne
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.checks import FETCH_AGAIN, parsing

_EDF_FAMILY = (".edf", ".bdf")


class Recording:
    """An opened file. Samples are read only on request."""

    def __init__(self, path: Path, raw: Any = None, **mne_options: object) -> None:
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
        self.electrodes: dict[str, int] = {}  # canonical name to channel index
        self.other_signals: list[str] = []
        self._sort_channels()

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

    def annotated(self) -> list[tuple[int, int]]:
        """The first sample and the one after the last of each annotation, but for those that mark bad data."""
        marks = self._raw.annotations
        edges = (marks.onset - self._raw.first_time + [0 * marks.duration, marks.duration]) * self.sfreq
        spans = zip(marks.description, *edges.round().clip(0, self.n_samples).astype(int).tolist(), strict=True)
        return [(start, stop) for text, start, stop in spans if not text.lower().startswith(("bad", "edge"))]

    def _sort_channels(self) -> None:
        names = self._raw.ch_names
        for index, (name, kind) in enumerate(zip(names, self._raw.get_channel_types(), strict=True)):
            electrode = canonical_name(name) if kind == "eeg" else None
            if electrode is None:
                self.other_signals.append(name)
            elif self.electrodes.setdefault(electrode, index) != index:
                raise UserError(
                    f"{self.path}: '{names[self.electrodes[electrode]]}' and '{name}' "
                    f"are both electrode {electrode}. Rename or remove one."
                )
        if not self.electrodes:
            raise UserError(
                f"{self.path} has no scalp electrodes among its signals ({listing(names)}). "
                "Name the EEG channels by their 10-20 sites, such as Fp1 or Cz."
            )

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
