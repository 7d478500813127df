"""Choosing a file's reader, and saying truly why a file cannot be read."""

import re
import struct
from dataclasses import replace
from importlib.util import find_spec
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.dsp.electrodes import canonical_name
from emo_ssl.errors import UserError, missing_extra
from emo_ssl.readers.checks import refuse_stand_in, truncated
from emo_ssl.readers.formats import edf, headsets, xdf
from emo_ssl.readers.formats.contents import Contents, StatedUnit, epochs_contents, raw_contents
from emo_ssl.readers.matlab import MatFile
from emo_ssl.readers.units import microvolts_in

_HEADER_OF = {".eeg": ".vhdr", ".dat": ".vhdr", ".vmrk": ".vhdr", ".fdt": ".set"}
_EXTRAS = {"ant": ["antio"], "egi": ["mffpy", "defusedxml"], "curry": ["curryreader"]}
_CURRY = (".cdt", ".cdt.dpa", ".cdt.cef", ".dap", ".rs3", ".cef")
_BRAINVISION_SCALES = {"µV": 1e-6, "uV": 1e-6, "mV": 1e-3, "nV": 1e-9}  # those that MNE applies
_FIF_START, _FIF_END = b"\0\0\0\x64\0\0\0\x1f", b"\xff\xff\xff\xff"
_NEUROSCAN_START = b"Version"


def open_file(path: Path, sfreq: float | None, **mne_options: Any) -> Contents:
    import mne

    refuse_stand_in(path)
    _refuse_part(path)
    name = path.name.lower()
    if name.endswith(edf.SUFFIXES):
        return edf.read_edf(path, **mne_options)
    if name.endswith(headsets.SUFFIXES):
        return headsets.read_headset(path, sfreq)
    if name.endswith(xdf.SUFFIXES):
        return xdf.read_xdf(path, sfreq)
    if name.endswith((".vhdr", ".ahdr")):
        return _read_brainvision(path)
    if name.endswith((".fif", ".fif.gz")):
        return _read_fif(path)
    if name.endswith(".set"):
        return _in_microvolts(_read_eeglab(path))
    if name.endswith(".cnt"):
        return _in_microvolts(_read_cnt(path))
    if name.endswith(".raw"):
        return _in_microvolts(raw_contents(mne.io.read_raw_egi(path)))
    if name.endswith(".mat") and _first_bytes(path).startswith(b"MATLAB"):
        raise UserError(
            f"{path} holds MATLAB variables, which have no fixed place for the electrodes' names and the rate. "
            "Save the recording as EEGLAB's .set, or as EDF."
        )
    if name.endswith(".mff"):
        _require(path, "egi")
    if name.endswith(_CURRY):
        _require(path, "curry")
    try:
        # As with EDF, MNE misreads a stretch of a GDF file whose channels differ in rate.
        return _in_microvolts(raw_contents(mne.io.read_raw(path, preload=name.endswith(".gdf"))))
    except ValueError as error:
        if "Unsupported file type" not in str(error):
            raise
        raise UserError(
            f"{path} has a suffix of no format that can be read. Export it as EDF, BDF, BrainVision, EEGLAB or FIF."
        ) from None


def open_object(data: Any) -> Contents:
    """From an mne Raw or Epochs."""
    import mne

    if isinstance(data, mne.BaseEpochs):
        return epochs_contents(data)
    source = Path(data.filenames[0] or "")
    is_edf = source.suffix.lower() in edf.SUFFIXES and source.is_file()
    return edf.edf_raw_contents(data, source) if is_edf else raw_contents(data)


def _refuse_part(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in _HEADER_OF:
        return
    header = path.with_suffix(_HEADER_OF[suffix])
    if header.exists():
        raise UserError(f"{path} is only a part of a recording. Name its header, {header.name}, instead.")
    is_nihon_kohden = suffix == ".eeg" and _first_bytes(path).startswith((b"EEG-", b"QI-", b"DAE-"))
    if suffix != ".dat" and not is_nihon_kohden:
        raise UserError(f"{path} cannot be read without its header. Put {header.name} beside it, and name that.")


def _require(path: Path, extra: str) -> None:
    if not all(map(find_spec, _EXTRAS[extra])):
        raise missing_extra(path, extra)


def _first_bytes(path: Path, n_bytes: int = 16) -> bytes:
    with path.open("rb") as file:
        return file.read(n_bytes)


def _in_microvolts(contents: Contents) -> Contents:
    """For formats whose numbers are microvolts, so that `data.unit` speaks of those numbers and not of MNE's."""
    return replace(contents, units=dict.fromkeys(range(contents.info["nchan"]), StatedUnit("uV", 1e-6)))


def _read_brainvision(path: Path) -> Contents:
    import mne

    # Reversed, so that a channel's first line counts, and not that of its coordinates.
    header = dict(re.findall(r"^(\w+)=(.*?)\s*$", path.read_text("latin1"), re.MULTILINE)[::-1])
    parts = [path.with_name(Path(header[key]).name) for key in ("DataFile", "MarkerFile") if header.get(key)]
    for part in parts:
        if part.is_symlink() or (part.is_file() and part.stat().st_size):
            refuse_stand_in(part)
    try:
        raw = mne.io.read_raw_brainvision(path)
    except FileNotFoundError:
        if not path.with_suffix(".eeg").exists():
            raise
        raise UserError(
            f"{path}: its line DataFile={header.get('DataFile')} names a file that is not there. If the files were "
            f"renamed, open it in a text editor and write DataFile={path.stem}.eeg and MarkerFile={path.stem}.vmrk."
        ) from None
    # The format's default is microvolts. MNE takes a channel in a unit that it does not know for other than EEG.
    fields = [[*header.get(f"Ch{n + 1}", "").split(","), "", "", ""] for n in range(len(raw.ch_names))]
    stated = [(row[3].replace("\xc2", "") or "µV") for row in fields]
    for name, kind, unit in zip(raw.ch_names, raw.get_channel_types(), stated, strict=True):
        if kind == "misc" and unit not in _BRAINVISION_SCALES and (microvolts_in(unit) or canonical_name(name)):
            raw.set_channel_types({name: "eeg"}, on_unit_change="ignore")
    promised = int(header.get("DataPoints") or 0)
    if raw.n_times < promised:
        raise truncated(raw.filenames[0], f"it holds {raw.n_times} of the {promised} samples in its header")
    contents = raw_contents(raw)
    marker_files = [file for file in (*parts[1:], path.with_suffix(".vmrk")) if file.exists()][:1]
    # Most headers state no length. A file that was shortened on purpose ends with a whole sample.
    if contents.files[0].stat().st_size % (2 * len(stated)) and header.get("DataFormat") == "BINARY":
        for file in marker_files:
            if (mne.read_annotations(file, raw.info["sfreq"]).onset > raw.duration).any():
                raise truncated(contents.files[0], "it ends within a sample, and before its last marker")
    units = {n: StatedUnit(unit, _BRAINVISION_SCALES.get(unit, 1)) for n, unit in enumerate(stated)}
    lost = parts[1] if parts[1:] and not marker_files else None
    return replace(contents, units=units, files=(*contents.files, *marker_files), lost_markers=lost)


def _read_fif(path: Path) -> Contents:
    import mne

    try:
        raw = mne.io.read_raw_fif(path)
        raw.get_data([0], raw.n_times - 1)
        return raw_contents(raw)
    except Exception:
        with path.open("rb") as file:
            start = file.read(len(_FIF_START))
            file.seek(max(path.stat().st_size - len(_FIF_END), 0))
            if start == _FIF_START and file.read() != _FIF_END:
                raise truncated(path, "it lacks the tag that ends a FIF file") from None
        kind = mne.what(path)
        if kind == "epochs":
            return epochs_contents(mne.read_epochs(path, proj=False))
        if kind in ("raw", "unknown"):
            raise
        raise UserError(f"{path} holds MNE's '{kind}', not a recording or epochs. Use the file it came from.") from None


def _read_eeglab(path: Path) -> Contents:
    import mne

    samples = path.with_suffix(".fdt")
    if samples.is_symlink():
        refuse_stand_in(samples)
    MatFile(path, str(path)).refuse_truncated()
    try:
        raw = mne.io.read_raw_eeglab(path)
    except TypeError as error:
        if "number of trials" not in str(error):
            raise
        return replace(_read_eeglab_epochs(path), files=(samples,) if samples.exists() else ())
    samples = Path(raw.filenames[0])
    if samples.suffix == ".fdt" and samples.stat().st_size < 4 * raw.info["nchan"] * int(raw.n_times):
        raise truncated(samples, f"it holds fewer than the {raw.n_times} samples that {path.name} states")
    return raw_contents(raw)


def _read_eeglab_epochs(path: Path) -> Contents:
    import mne
    from pymatreader import read_mat

    try:
        epochs = mne.read_epochs_eeglab(path)
    except ValueError as error:
        sizes = re.match(r"cannot reshape array of size (\d+) into shape \((\d+),(\d+),(\d+)\)", str(error))
        if sizes and int(sizes[1]) < prod(map(int, sizes.groups()[1:])):
            raise truncated(path.with_suffix(".fdt"), f"it holds fewer epochs than {path.name} states") from None
        raise
    if not any("/" in name for name in epochs.event_id):
        return epochs_contents(epochs)
    # MNE names an epoch after all the events within it, such as "face/response". The one at time 0 is its own.
    fields = read_mat(path, variable_names=["epoch", "EEG"])
    table = fields.get("EEG", fields)["epoch"]
    names = [
        str(np.atleast_1d(kinds)[np.abs(np.atleast_1d(latencies)).argmin()])
        for kinds, latencies in zip(table["eventtype"], table["eventlatency"], strict=True)
    ]
    return epochs_contents(epochs, names)


def _read_cnt(path: Path) -> Contents:
    """Two makers use this suffix, and ANT's library crashes the process on Neuroscan's files."""
    import mne

    head = _first_bytes(path, 900)
    if head.startswith((b"RIFF", b"RF64")):
        _require(path, "ant")
        return raw_contents(mne.io.read_raw_ant(path))
    if len(head) < 900 and head.startswith(_NEUROSCAN_START):
        raise truncated(path, "it ends within its header")
    n_channels, n_stated, end = struct.unpack_from("<370xH492xi18xI", head)  # `end` is where the events begin
    start, size = 900 + 75 * n_channels, path.stat().st_size
    if end > size and head.startswith(_NEUROSCAN_START):
        raise truncated(path, "it ends before its table of events")
    per_channel = (end - start) / n_channels  # bytes
    width = next((n for n in (2, 4) if n * n_stated == per_channel), 0) or _sample_width(path, start, end, n_channels)
    is_count_wrong = not per_channel / 2 < width * n_stated <= per_channel
    recompute = is_count_wrong and size < 2e9  # beyond that, the table's position has overflowed
    return raw_contents(mne.io.read_raw_cnt(path, data_format=f"int{8 * width}", recompute_n_samples=recompute))


def _sample_width(path: Path, start: int, end: int, n_channels: int) -> int:
    """Bytes a sample, which Neuroscan's header does not state. Two 16-bit samples read as one make a wild signal."""
    n_rows = max(end - start, 0) // (4 * n_channels)
    count, skipped = min(n_rows, 5000), max(n_rows - 5000, 0) // 2
    words = np.fromfile(path, "<i4", count * n_channels, offset=start + 4 * n_channels * skipped)
    words = words.reshape(-1, n_channels)  # (samples, channels) if they have 32 bits
    steps = np.abs(np.diff(words.astype(np.int64), axis=0))
    low, high = (np.abs(np.diff(words.view("<i2")[:, n::2].astype(int), axis=0)).sum() for n in (0, 1))
    return 4 if np.sum(steps >= 2**15) < np.sum(steps > 0) / 4 or 100 * high < low else 2
