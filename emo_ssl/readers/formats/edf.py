"""EDF and BDF. MNE reads the EEG, but not rightly beside other rates, nor pauses, units and scaled triggers."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from emo_ssl.dsp.electrodes import canonical_name
from emo_ssl.errors import UserError
from emo_ssl.readers.checks import truncated
from emo_ssl.readers.events import JOIN, Marker, is_trigger_channel, triggers
from emo_ssl.readers.formats.clock import Clock
from emo_ssl.readers.formats.contents import Contents, StatedUnit, raw_contents
from emo_ssl.readers.units import microvolts_in

SUFFIXES = (".edf", ".bdf")
_FIELD_WIDTHS = (16, 80, 8, 8, 8, 8, 8, 80, 8)  # of a signal's header, in the order of _Signal
_MNE_SCALES = {"uV": 1e-6, "\xb5V": 1e-6, "\x83\xcaV": 1e-6, "mV": 1e-3}  # it takes every other unit for volts
_ANNOTATION = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14([^\0]*)")
_FILTER = re.compile(rb"(HP|LP):\s*(\d*[.,]?\d+)(?:Hz|(?![\w.]|,\d| +(?:s|kHz)))")
_BIOSEMI_RANGE = 262_143
_BIOSEMI_RESUMED = 1 << 16  # the status bit that rises when a paused recording goes on


class _Signal(NamedTuple):
    label: str
    transducer: str
    unit: str
    physical: tuple[float, float]
    digital: tuple[float, float]
    passband: tuple[float, float]  # Hz
    per_record: int  # samples
    offset: int  # samples of other signals before it in a record

    @property
    def holds_annotations(self) -> bool:
        return self.label in ("EDF Annotations", "BDF Annotations")

    @property
    def holds_triggers(self) -> bool:
        return is_trigger_channel(self.label) or self.transducer.startswith("Triggers")


@dataclass(frozen=True)
class _File:
    path: Path
    signals: list[_Signal]
    width: int  # bytes a sample
    record_s: float
    n_promised: int  # records; -1 if the recorder never said
    may_pause: bool

    @property
    def record_bytes(self) -> int:
        return self.width * sum(signal.per_record for signal in self.signals)

    @property
    def header_bytes(self) -> int:
        return 256 * (1 + len(self.signals))

    @property
    def n_records(self) -> int:
        return (self.path.stat().st_size - self.header_bytes) // self.record_bytes

    def records(self, signal: _Signal) -> list[bytes]:
        """One signal's part of each record, without reading the others'."""
        parts, step = [], self.record_bytes
        first = self.header_bytes + self.width * signal.offset
        with self.path.open("rb", buffering=0) as file:
            for position in range(first, first + self.n_records * step, step):
                file.seek(position)
                parts.append(file.read(self.width * signal.per_record))
        return parts


def read_edf(path: Path, **mne_options: Any) -> Contents:
    import mne

    file = _read_header(path)
    signals = [signal for signal in file.signals if not signal.holds_annotations]
    if not signals:
        raise UserError(f"{path} holds only annotations, and no signal. Use the file with the EEG that they describe.")
    if file.n_records < max(file.n_promised, 1):  # MNE takes the length from the file's size
        held_s, promised_s = file.n_records * file.record_s, file.n_promised * file.record_s
        if file.n_promised < 1:
            raise UserError(f"{path} has a header but no samples. Use another recording.")
        raise truncated(path, f"it holds {held_s:g} s of the {promised_s:g} s in its header")

    lengths = _eeg_lengths(signals)
    unread = tuple(dict.fromkeys(signal.label for signal in signals if signal.per_record not in lengths))
    kept = [signal for signal in signals if signal.label not in unread]
    raw = (mne.io.read_raw_bdf if file.width == 3 else mne.io.read_raw_edf)(
        path,
        exclude=list(unread),
        preload=len(lengths) > 1,  # MNE brings electrodes to a common rate rightly only in one go
        encoding="latin1",  # which never fails; the annotations are read below
        **(mne_options or {"misc": [signal.label for signal in kept if signal.holds_triggers]}),
    )
    clock, events = _annotations(file, raw.info["sfreq"])
    return replace(
        raw_contents(raw),
        events=[*clock.place(events), *clock.joins()],
        triggers=partial(_triggers, file, max(lengths)),
        clock=clock,
        units={n: StatedUnit(signal.unit, _MNE_SCALES.get(signal.unit, 1)) for n, signal in enumerate(kept)},
        unread=unread,
        lowpass=min(lengths) / file.record_s / 2,
        filters={n: signal.passband for n, signal in enumerate(kept)},
    )


def edf_raw_contents(raw: Any, path: Path) -> Contents:
    """From a Raw that the user has opened from this file with MNE."""
    file = _read_header(path)
    if not raw.preload and len({signal.per_record for signal in file.signals if not signal.holds_annotations}) > 1:
        raw = raw.copy().load_data()
    contents = raw_contents(raw)
    if file.may_pause and _annotations(file, raw.info["sfreq"])[0].joins():
        raise UserError(f"{path} was paused, which MNE ignores, so its events are misplaced. Give its path, not a Raw.")
    # MNE's are the narrowest filters of any channel. One that no channel states was applied since.
    stated = {signal.label: signal.passband for signal in file.signals}
    highpass = 0 if raw.info["highpass"] in (band[0] for band in stated.values()) else raw.info["highpass"]
    lowpass = np.inf if raw.info["lowpass"] in (band[1] for band in stated.values()) else raw.info["lowpass"]
    own = {n: stated[name] for n, name in enumerate(raw.ch_names) if name in stated}
    return replace(contents, filters={n: (max(low, highpass), min(high, lowpass)) for n, (low, high) in own.items()})


def _passband(prefilter: bytes) -> tuple[float, float]:
    """From a signal's field, such as "HP:0.1Hz LP:70Hz"."""
    hertz = {kind: float(number.replace(b",", b".")) for kind, number in _FILTER.findall(prefilter)}
    highpass, lowpass = hertz.get(b"HP", 0.0), hertz.get(b"LP") or np.inf
    return (highpass, lowpass) if highpass < lowpass else (0.0, np.inf)


def _read_header(path: Path) -> _File:
    def number(field: bytes) -> float:
        return float(field.partition(b"\0")[0].replace(b",", b"."))

    with path.open("rb") as file:
        head = file.read(256)
        if not head.startswith((b"0", b"\xffBIOSEMI")):
            raise ValueError("it does not begin as EDF and BDF files do")
        n_signals = int(number(head[252:])) if len(head) == 256 else 1
        if path.stat().st_size < 256 * (1 + n_signals):
            raise truncated(path, "it ends within its header")
        columns = [[file.read(width).strip() for _ in range(n_signals)] for width in _FIELD_WIDTHS]
    if (head[0] == 0xFF) != (path.suffix.lower() == ".bdf"):
        actual = "bdf" if head[0] == 0xFF else "edf"
        raise UserError(f"{path} is in {actual.upper()} format. Rename it to end in .{actual}.")
    signals, offset = [], 0
    for *texts, low, high, digital_low, digital_high, prefilter, per_record in zip(*columns, strict=True):
        label, transducer, unit = (text.decode("latin1") for text in texts)
        ranges = (number(low), number(high)), (number(digital_low), number(digital_high))
        signals.append(_Signal(label, transducer, unit, *ranges, _passband(prefilter), int(number(per_record)), offset))
        offset += signals[-1].per_record
    width, record_s = 3 if head[0] == 0xFF else 2, number(head[244:252]) or 1.0
    return _File(path, signals, width, record_s, int(number(head[236:244])), head[195:197] == b"+D")


def _eeg_lengths(signals: list[_Signal]) -> set[int]:
    """The EEG's samples per record. There are several only where named electrodes differ in rate."""
    by_length = defaultdict(list)
    for signal in signals:
        by_length[signal.per_record].append(signal)
    if len(by_length) == 1:
        return set(by_length)
    named = [signal.per_record for signal in signals if canonical_name(signal.label)]

    def likeness(length: int) -> tuple[int, ...]:
        group = [signal for signal in by_length[length] if not signal.holds_triggers]
        called_eeg = sum(signal.label.upper().startswith("EEG") for signal in group)
        return called_eeg, sum(microvolts_in(signal.unit) is not None for signal in group), len(group), length

    return set(named) or {max(by_length, key=likeness)}


def _annotations(file: _File, sfreq: float) -> tuple[Clock, list[tuple[str, float, float]]]:
    """The records' own time stamps as a clock, and each annotation's text, onset and duration in seconds."""
    channels = [file.records(signal) for signal in file.signals if signal.holds_annotations]
    if not channels:
        return Clock.steady(sfreq), []
    stamps = [_ANNOTATION.match(record) for record in channels[0]]
    first = float(stamps[0][1]) if stamps[0] and stamps[0][3].startswith(b"\x14") else 0.0
    starts, times, per_record = [0], [0.0], round(file.record_s * sfreq)
    for record, stamp in enumerate(stamps if file.may_pause else ()):
        expected = times[-1] + (record * per_record - starts[-1]) / sfreq
        if stamp and float(stamp[1]) - first - expected > max(1 / sfreq, 0.001):  # less is rounding
            starts.append(record * per_record)
            times.append(float(stamp[1]) - first)
    events = [
        (text.decode(errors="replace").partition("@@")[0], float(onset) - first, float(duration or 0))
        for records in channels
        for onset, duration, texts in _ANNOTATION.findall(b"\0".join(records))
        for text in texts.split(b"\x14")
        if text
    ]
    return Clock(tuple(starts), tuple(times), (sfreq,) * len(starts)), events


def _triggers(file: _File, eeg_per_record: int) -> list[Marker]:
    markers = []
    for signal in (signal for signal in file.signals if signal.holds_triggers):
        stored = np.frombuffer(b"".join(file.records(signal)), np.uint8).reshape(-1, file.width)
        padded = np.pad(stored, ((0, 0), (4 - file.width, 0)))
        digital = padded.view("<i4")[:, 0] >> 8 * (4 - file.width)
        (low, high), (digital_low, digital_high) = signal.physical, signal.digital
        if file.width == 3 and min(-low, high) >= _BIOSEMI_RANGE:  # 16 trigger bits below 8 of the amplifier's state
            resumed = np.flatnonzero(np.diff(digital & _BIOSEMI_RESUMED) > 0) + 1
            found = [*triggers(digital & 0xFFFF), *(Marker(JOIN, start, start) for start in resumed.tolist())]
        else:
            codes = low + (digital - digital_low) * (high - low) / (digital_high - digital_low or 1)
            found = triggers(codes.round() if high - low > 0.1 * (digital_high - digital_low) else codes)
        for marker in found:
            start = round(marker.start * eeg_per_record / signal.per_record)
            markers.append(Marker(marker.text, start, start))
    return markers
