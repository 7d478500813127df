"""The text exports of Muse (muse-lsl and Mind Monitor), Emotiv and OpenBCI headsets."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.dsp.electrodes import canonical_name
from emo_ssl.errors import UserError
from emo_ssl.readers.events import Marker, is_trigger_channel, triggers
from emo_ssl.readers.formats.clock import SHORTEST_GAP_S, stamped_clock, stamped_rate
from emo_ssl.readers.formats.contents import Contents, StatedUnit, array_reader

SUFFIXES = (".csv", ".txt")
_MUSE_RATES = (220, 256, 500)  # its exports state none
_TIME, _COUNTER, _ELEMENTS, _INTERPOLATED = "timestamp", "sample index", "elements", "interpolated"


@dataclass(frozen=True)
class _Layout:
    n_header_lines: int
    columns: list[str]
    eeg: dict[int, str]  # channel names by column
    sfreq: float | None = None

    def find(self, name: str) -> int | None:
        plain = [column.lower().removeprefix("eeg.").replace("timestamps", _TIME) for column in self.columns]
        return plain.index(name) if name in plain else None


def is_headset_export(path: Path) -> bool:
    """Whether this is a recording, though it has a table's suffix. Only its first lines are read."""
    try:
        return path.suffix.lower() in SUFFIXES and _layout(path) is not None
    except OSError:  # whoever reads it next says why
        return False


def read_headset(path: Path, sfreq: float | None) -> Contents:
    import mne
    import pandas as pd

    layout = _layout(path)
    if layout is None:
        raise UserError(
            f"{path} is not a recording: it is no export of muse-lsl, Mind Monitor, EmotivPRO or the OpenBCI GUI "
            "with its header lines. Use the file that the recorder wrote."
        )
    if not layout.eeg:
        raise UserError(f"{path} has no columns of raw EEG. Export the recording again, with its raw EEG.")
    special = {name: layout.find(name) for name in (_TIME, _COUNTER, _ELEMENTS, _INTERPOLATED)}
    coded = [n for n, name in enumerate(layout.columns) if is_trigger_channel(name)]
    table = pd.read_csv(
        path,
        skiprows=layout.n_header_lines,
        names=range(len(layout.columns)),
        usecols=sorted({*layout.eeg, *coded, *(n for n in special.values() if n is not None)}),
        index_col=False,
        skipinitialspace=True,
        low_memory=False,
        encoding_errors="replace",
    )
    eeg = table[list(layout.eeg)].apply(pd.to_numeric, errors="coerce")
    # Other rows hold events, or stand for samples that were lost.
    is_sample = eeg.loc[:, eeg.notna().any()].notna().all(axis=1).to_numpy() & eeg.notna().any(axis=1).to_numpy()
    if is_sample.sum() < 2:
        raise UserError(f"{path} has a header but no samples. Use another recording.")
    samples = eeg[is_sample].fillna(0).to_numpy(np.float64).T  # (channels, samples)
    sample_of_row = np.cumsum(is_sample) - is_sample
    column = {name: table[n] for name, n in special.items() if n is not None}

    stamps = _seconds(column[_TIME][is_sample]) if _TIME in column else np.zeros(samples.shape[1])
    sfreq = sfreq or layout.sfreq or _muse_rate(path, stamped_rate(stamps))
    n_lost = np.diff(np.flatnonzero(is_sample)) - 1 if _ELEMENTS not in column else np.zeros(len(stamps) - 1)
    if _COUNTER in column:
        n_lost = np.maximum(n_lost, _skipped(column[_COUNTER][is_sample].to_numpy(np.float64)))
    if not np.isclose(stamped_rate(stamps), sfreq, rtol=0.5):  # absent, or not in seconds
        stamps = np.cumsum([0, *(1 + n_lost)]) / sfreq
    clock, _ = stamped_clock(stamps, sfreq, (np.flatnonzero(n_lost > SHORTEST_GAP_S * sfreq) + 1).tolist())

    events = clock.joins()
    texts: list[tuple[Any, int]] = list(_filled(column[_ELEMENTS])) if _ELEMENTS in column else []
    for n in coded:
        codes = pd.to_numeric(table[n], errors="coerce")
        texts += [(marker.text, marker.start) for marker in triggers(codes.to_numpy(np.float64))]
        texts += _filled(table[n][codes.isna()])
    events += [Marker(str(text).strip(), *[int(sample_of_row[row])] * 2) for text, row in texts]
    if _INTERPOLATED in column:
        edges = np.flatnonzero(np.diff(column[_INTERPOLATED][is_sample].to_numpy() > 0, prepend=False, append=False))
        runs = edges.reshape(-1, 2).tolist()
        events += [Marker("BAD_lost", start, stop) for start, stop in runs if stop - start > SHORTEST_GAP_S * sfreq]
    info = mne.create_info(list(layout.eeg.values()), sfreq, "eeg")
    units = dict.fromkeys(range(len(samples)), StatedUnit("uV"))
    return Contents(info, samples.shape[1], array_reader(samples), events, clock=clock, units=units)


def _layout(path: Path) -> _Layout | None:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(iter(lambda: file.readline(100_000), ""), 30))
    if not lines:
        return None
    if lines[0].startswith("%"):
        return _openbci(lines)
    if re.match(r"title:.*\bsampling", lines[0]):
        return _emotiv(lines)
    columns = _cells(lines[0])
    if columns[0] == "TimeStamp" and any(name.endswith("_TP9") for name in columns):  # Mind Monitor
        return _Layout(1, columns, {n: name[4:] for n, name in enumerate(columns) if name.startswith("RAW_")})
    if "timestamps" in columns[:2] and "TP9" in columns:  # muse-lsl
        return _Layout(1, columns, _electrodes(columns))
    return None


def _emotiv(lines: list[str]) -> _Layout:
    rate = re.search(r"\bsampling(?: rate)?: *(?:eeg_)?(\d+)", lines[0])
    labels = re.search(r"\blabels:([^,]*)", lines[0])  # older versions name the columns in the first line
    columns = labels[1].split() if labels else _cells("".join(lines[1:2]))
    eeg = _electrodes(name.removeprefix("EEG.") for name in columns)
    return _Layout(1 if labels else 2, columns, eeg, float(rate[1]) if rate else None)


def _openbci(lines: list[str]) -> _Layout | None:
    comments = [line for line in lines if line.startswith("%")]
    rate = re.search(r"Sample Rate = ([\d.]+)", "".join(comments))
    if not rate:
        return None
    rest = [_cells(line) for line in lines[len(comments) :]] or [[""]]
    if rest[0][0].lower() == _COUNTER:
        columns, n_header_lines = rest[0], len(comments) + 1
    else:  # before version 5 no column is named: an index, the EEG, three accelerations, and perhaps times
        stated = re.search(r"Number of channels = (\d+)", "".join(comments))
        n_columns, n_header_lines = max(map(len, rest)), len(comments)
        n_eeg = int(stated[1]) if stated else 16 if n_columns > 16 else 8 if n_columns > 10 else 4
        columns = [_COUNTER, *(f"EXG Channel {n}" for n in range(min(n_eeg, n_columns - 1)))]
        columns += [""] * (n_columns - len(columns))
        if re.fullmatch(r"\d{13}|\d+:\d\d:[\d.]+", rest[0][-1]):
            columns[-1] = _TIME
    eeg = {n: name for n, name in enumerate(columns) if name.startswith("EXG Channel")}
    return _Layout(n_header_lines, columns, eeg, float(rate[1]))


def _cells(line: str) -> list[str]:
    return [cell.strip().strip('"') for cell in line.split(",")]


def _electrodes(columns: Iterable[str]) -> dict[int, str]:
    return {n: name for n, name in enumerate(columns) if canonical_name(name)}


def _filled(column: Any) -> list[tuple[Any, int]]:
    """The cells that are not empty, each with its row."""
    return [(text, row) for row, text in column.dropna().items()]


def _seconds(column: Any) -> np.ndarray:
    """Time stamps from seconds, milliseconds since 1970, dates or times of day. A missing one is interpolated."""
    import pandas as pd

    stamps = pd.to_numeric(column, errors="coerce")
    if stamps.isna().all():
        dated = column.astype(str).str.replace(r"^(?=\d+:)", "2000-01-01 ", regex=True)
        times = pd.to_datetime(dated, format="ISO8601", errors="coerce", utc=True)
        stamps = (times - times.min()).dt.total_seconds()
    seconds = stamps.interpolate(limit_direction="both").fillna(0).to_numpy(np.float64)
    return seconds / 1000 if seconds[0] > 1e11 else seconds


def _muse_rate(path: Path, stamped: float) -> float:
    nearest = min(_MUSE_RATES, key=lambda rate: abs(rate - stamped))
    if abs(stamped / nearest - 1) < 0.05:
        return nearest
    if 0 < stamped < 20:
        raise UserError(
            f"{path} has {stamped:.2g} rows a second, which is a summary and not the EEG itself. "
            "In Mind Monitor, set the recording interval to Constant, and record again."
        )
    raise UserError(
        f"{path} states no sampling rate, and its time stamps give {stamped:.4g} Hz, which is not a Muse's. "
        "Give the rate with data.sfreq, or --sfreq."
    )


def _skipped(counter: np.ndarray) -> np.ndarray:
    """How many samples were lost after each but the last, by a Cyton's packet counter of one byte."""
    steps = np.diff(counter) % 256
    if counter.max() not in (254, 255):
        return np.zeros(len(steps))
    return steps / max(np.median(steps), 1) - 1  # it counts in twos with the Daisy board
