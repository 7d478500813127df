"""One recording of a BIDS dataset, with what its sidecars say about it."""

import glob
import json
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emo_ssl.dsp.electrodes import canonical_name, label_key
from emo_ssl.dsp.screening import Span
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.base import Reading
from emo_ssl.readers.cells import annotations_of
from emo_ssl.readers.channels import sort_channels
from emo_ssl.readers.checks import parsing, refuse_stand_in
from emo_ssl.readers.events import Marker, is_listed
from emo_ssl.readers.formats.contents import StatedUnit
from emo_ssl.readers.montages import Points, read_points
from emo_ssl.readers.recordings import Recording
from emo_ssl.readers.tables import Row, read_table
from emo_ssl.readers.units import microvolts_in

TYPE_COLUMNS = ("trial_type", "event_type", "value")
LONGEST_INSTANT_S = 0.02  # converters give a trigger the length of a sample or two

_SIDECARS = {"events": ".tsv", "channels": ".tsv", "electrodes": ".tsv", "coordsystem": ".json"}
_IN_DATASET = re.compile(r"(.*/)sub-[^/]+/(ses-[^/]+/)?eeg/sub-[^/]+_eeg\.\w+")
_NOSE_ALONG_X = ("CTF", "EEGLAB", "EEGLAB-HJ", "4DBti", "KitYokogawa")
_LANDMARKS = {"NAS": "nasion", "LPA": "lpa", "RPA": "rpa"}


class Event(NamedTuple):
    where: str
    onset_s: float
    duration_s: float  # 0 for an instant
    types: list[str]  # its cells in TYPE_COLUMNS, of which the first is shown to the user
    annotations: dict[str, str]
    is_listed: bool  # by the user, as a trial

    @property
    def is_join(self) -> bool:
        return any(Marker(text, 0, 0).is_join or text.lower() == "discontinuity" for text in self.types)

    @property
    def marks_bad_data(self) -> bool:
        marks = (Marker(text, 0, 0) for text in self.types if text not in ("bad", "Bad"))  # those may be a class
        return self.is_join or (not self.is_listed and any(mark.is_bad for mark in marks))


class BIDSFile:
    """A recording's name and sidecars. None of them is read until it is needed."""

    def __init__(self, path: Path, root: Path, listed: Collection[str] = ()) -> None:
        """listed: the events that the user names as trials"""
        from mne_bids import get_entities_from_fname

        self.path, self.root, self.listed = path, root, listed
        self.entities = {key: value for key, value in get_entities_from_fname(path.name, "ignore").items() if value}
        self.subject, self.session = self.entities.get("subject", ""), self.entities.get("session", "1")
        self.task = self.entities.get("task", "")

    @cached_property
    def sidecars(self) -> dict[str, Path]:
        """By suffix. One in a higher folder applies where there is no nearer one."""
        from mne_bids import BIDSPath, get_entities_from_fname

        found = {}
        with parsing(str(self.path), "named as BIDS prescribes", quote_library=True):
            own = BIDSPath(**self.entities, datatype="eeg", root=glob.escape(self.root.as_posix()), check=False)
        for suffix, extension in _SIDECARS.items():
            try:
                sidecar = Path(own.find_matching_sidecar(suffix, extension))
            except RuntimeError as error:
                if suffix in ("events", "channels") and not str(error).startswith("Did not find"):
                    raise UserError(f"Several {suffix}.tsv files apply to {self.path}. Keep only one.") from None
                continue
            # mne-bids also offers the sidecar of a run or an acquisition to a recording that names none.
            named = {key for key, value in get_entities_from_fname(sidecar.name, "ignore").items() if value}
            if named - {"space"} <= set(self.entities):
                found[suffix] = fetched(sidecar)
        return found

    @cached_property
    def events(self) -> list[Event]:
        """In time order."""
        if "events" not in self.sidecars or len(self.sidecars["events"].read_bytes().strip().splitlines()) < 2:
            return []
        table = read_table(self.sidecars["events"], ("onset",))
        events = []
        for row, onset_s, duration_s in zip(table.rows, table.numbers("onset"), table.numbers("duration"), strict=True):
            if onset_s is not None:
                types = [row.cells[column] for column in TYPE_COLUMNS if row.cells.get(column)] or ["n/a"]
                lasting_s = duration_s if duration_s and duration_s > LONGEST_INSTANT_S else 0.0
                cells, is_trial = (
                    annotations_of(row, ("onset", "duration")),
                    any(is_listed(t, self.listed) for t in types),
                )
                events.append(Event(row.where, onset_s, lasting_s, types, cells, is_trial))
        return sorted(events, key=lambda event: event.onset_s)

    def channel_rows(self, names: Sequence[str]) -> dict[int, Row]:
        """The row of channels.tsv for each channel's index: by name, or by order where it renames the channels."""
        if "channels" not in self.sidecars:
            return {}
        rows = read_table(self.sidecars["channels"], ("name",)).rows
        index_of = {_key(name): index for index, name in enumerate(names)}
        index_of |= {name: index for index, name in enumerate(names)}
        indices = [index_of.get(row.cells["name"], index_of.get(_key(row.cells["name"]))) for row in rows]
        if len(rows) == len(names) and all(index in (None, place) for place, index in enumerate(indices)):
            return dict(enumerate(rows))
        for row, index in zip(rows, indices, strict=True):
            if index is None and _is_bad(row):
                raise UserError(
                    f"{row.where} marks '{row.cells['name']}' as bad, but {self.path.name} has no such channel "
                    f"({listing(names)}). Spell it as the recording does."
                )
        return {index: row for row, index in zip(rows, indices, strict=True) if index is not None}

    def points(self) -> Points:
        """From electrodes.tsv, turned so that x points right and y to the nose, or with the landmarks that tell how."""
        if "electrodes" not in self.sidecars:
            return {}
        points = read_points(self.sidecars["electrodes"])
        if "coordsystem" not in self.sidecars:
            return points
        with parsing(str(self.sidecars["coordsystem"]), "a BIDS coordinate system"):
            described = json.loads(self.sidecars["coordsystem"].read_bytes())
            system = described.get("EEGCoordinateSystem")
            if described.get("AnatomicalLandmarkCoordinateSystem") == system:
                given = described.get("AnatomicalLandmarkCoordinates", {})
                points |= {name: np.array(given[key], float) for key, name in _LANDMARKS.items() if key in given}
        if system in _NOSE_ALONG_X:
            return {name: np.array([-y, x, z]) for name, (x, y, z) in points.items()}
        return points


class BIDSRecording(Recording):
    """A recording whose sidecars add to its header, and replace its markers."""

    def __init__(self, file: BIDSFile, reading: Reading, cap: Sequence[str] = ()) -> None:
        self._file = file
        super().__init__(file.path, reading=reading, cap=cap, listed=file.listed)

    def _sorted_channels(self, info: Any, reading: Reading, cap: Sequence[str]) -> tuple[dict[str, int], list[str]]:
        import mne

        rows = self._rows = self._file.channel_rows(info.ch_names)
        self._bad_channels = {index for index, row in rows.items() if _is_bad(row)}
        names, kinds = list(info.ch_names), info.get_channel_types()
        for index, row in rows.items():
            names[index] = row.cells["name"] or names[index]
            if row.cells.get("type", "").upper() not in ("", "EEG"):
                kinds[index] = "misc"
        described = mne.create_info(names, info["sfreq"], kinds, verbose="error")
        for channel, recorded in zip(described["chs"], info["chs"], strict=True):
            channel["loc"] = recorded["loc"]
        return sort_channels(self.path, described, reading, cap, self._file.points)

    def _stated_unit(self, index: int) -> StatedUnit:
        own = super()._stated_unit(index)
        beside = self._rows[index].cells.get("units", "") if index in self._rows else ""
        return own._replace(text=beside) if microvolts_in(beside) and not microvolts_in(own.text) else own

    @property
    def files(self) -> tuple[Path, ...]:
        return (*super().files, *self._file.sidecars.values())

    @property
    def bad_electrodes(self) -> tuple[str, ...]:
        marked = super().bad_electrodes
        return tuple(name for name, index in self.electrodes.items() if name in marked or index in self._bad_channels)

    def markers(self) -> list[Marker]:
        """An event answers to each of its types. Only the first lasts, so that it makes one trial."""
        events = [event for event in self._file.events if not event.marks_bad_data and event.onset_s >= 0]
        spans = [(event.types, *self._span(event)) for event in events]
        own = [
            Marker(text, start, start if n else stop) for types, start, stop in spans for n, text in enumerate(types)
        ]
        return own or super().markers()

    def bad_spans(self) -> list[Span]:
        """A break's duration is that of what was cut out."""
        marks = (event for event in self._file.events if event.marks_bad_data)
        spans = (self._span(event._replace(duration_s=0) if event.is_join else event) for event in marks)
        return sorted({*super().bad_spans(), *spans})

    def _span(self, event: Event) -> Span:
        start, stop = (self.sample_at(max(0, event.onset_s + after_s)) for after_s in (0, event.duration_s))
        return min(start, self.n_samples), min(stop, self.n_samples)


def open_recording(path: Path, reading: Reading, cap: Sequence[str] = (), listed: Collection[str] = ()) -> Recording:
    """With its sidecars, if it lies where a BIDS dataset keeps its recordings."""
    if found := _IN_DATASET.fullmatch(path.absolute().as_posix()):
        return BIDSRecording(BIDSFile(path, Path(found[1]), listed), reading, cap)
    return Recording(path, None, reading, cap, listed)


def fetched(path: Path) -> Path:
    """An empty sidecar is allowed."""
    if not path.is_file() or path.stat().st_size:
        refuse_stand_in(path)
    return path


def _key(name: str) -> str:
    return canonical_name(name) or label_key(name)


def _is_bad(row: Row) -> bool:
    return row.cells.get("status", "").lower() == "bad"
