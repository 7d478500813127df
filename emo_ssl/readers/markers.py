"""Cutting a recording into trials at its markers: annotations, or the triggers on a stimulus channel."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from emo_ssl.dsp.screening import Span
from emo_ssl.errors import UserError
from emo_ssl.names import listing, natural_key
from emo_ssl.readers.cells import LIKE_START, annotations_of, category, refuse_unread_time, time_columns
from emo_ssl.readers.recordings import Marker, Recording
from emo_ssl.readers.tables import read_table

_TIMES = {
    "duration_s": ("duration", "dur", "length"),
    "offset_s": ("offset", "delay", "skip", "tmin"),
    "baseline_s": ("baseline",),
}


@dataclass(frozen=True)
class TrialKind:
    """One row of the markers table."""

    where: str
    marker: str
    end_marker: str  # empty where the trial has a duration instead
    duration_s: float
    offset_s: float  # from the marker to the trial's start
    baseline_s: float
    annotations: dict[str, str]  # every column that could be the target


class MarkedTrial(NamedTuple):
    kind: TrialKind
    span: Span
    baseline: Span | None
    where: str  # "the trial at marker '11' (12.5 s) in p01.edf"


def read_markers(path: Path) -> list[TrialKind]:
    table = read_table(path, ["marker"])
    times = time_columns(table, _TIMES)
    if not table.uses(times["offset_s"]):  # a start may count from the marker or from the file's beginning
        refuse_unread_time(table, times.values(), LIKE_START, "offset_s")
    kinds = []
    for row, duration_s, offset_s, baseline_s in zip(table.rows, *map(table.numbers, times.values()), strict=True):
        marker, end_marker = row.required("marker"), row.cells.get("end_marker", "")
        if bool(end_marker) == (duration_s is not None):
            raise UserError(
                f"{row.where} needs either a duration_s or an end_marker, and has "
                f"{'both' if end_marker else 'neither'}. Its columns are {listing(table.columns)}."
            )
        if (duration_s is not None and duration_s <= 0) or (baseline_s or 0) < 0:
            raise UserError(f"{row.where}: duration_s must be more than 0, and baseline_s 0 or more.")
        annotations = annotations_of(row, but=("end_marker", *times.values()))
        kinds.append(
            TrialKind(row.where, marker, end_marker, duration_s or 0, offset_s or 0, baseline_s or 0, annotations)
        )
    return kinds


def cut_at_markers(recording: Recording, kinds: Sequence[TrialKind], within: Span | None = None) -> list[MarkedTrial]:
    """A trial for each occurrence of a listed marker, in time order. Only those `within` that span begin one."""
    first, last = within or (0, recording.n_samples)
    markers = recording.markers()
    samples_of = _occurrences(kinds, markers)
    starts = sorted({sample for kind in kinds for sample in samples_of[kind.marker]})
    wanted = range(first, last + (last == recording.n_samples))  # markers past the end are moved onto it
    try:
        if not any(sample in wanted for sample in starts):
            part = "" if (first, last) == (0, recording.n_samples) else " between that row's start and end"
            raise UserError(
                f"{recording.path} has none of the listed markers ({listing(kind.marker for kind in kinds)}){part}. "
                "Correct the markers table, or leave the file out."
            )
        trials = [
            _trial(recording, kind, sample, _end(recording, kind, sample, samples_of, starts))
            for kind in kinds
            for sample in samples_of[kind.marker]
            if sample in wanted
        ]
        trials.sort(key=lambda trial: trial.span)
        _refuse_overlap(recording, trials)
    except UserError as error:
        raise UserError(f"{error}\n{markers_found(marker.text for marker in markers)}") from None
    return trials


def absent_markers(kinds: Sequence[TrialKind], texts_by_file: Mapping[str, Sequence[str]]) -> list[str]:
    """Notes on the listed markers that some files lack. One that all of them lack is a mistake."""
    recorded = {file: [Marker(text, 0, 0) for text in set(texts)] for file, texts in texts_by_file.items()}
    samples = {file: _occurrences(kinds, markers) for file, markers in recorded.items()}
    for kind in kinds:
        if not any(own[kind.marker] for own in samples.values()):
            raise UserError(
                f"{kind.where}: the marker '{kind.marker}' occurs in no recording. Correct it, or delete the row.\n"
                + markers_found(text for texts in texts_by_file.values() for text in texts)
            )
    lacking = {file: [kind.marker for kind in kinds if not own[kind.marker]] for file, own in samples.items()}
    cases = [f"{file} ({listing(markers)})" for file, markers in lacking.items() if markers]
    return [f"Listed markers that a file lacks: {listing(cases)}."] if cases else []


def markers_found(texts: Iterable[str]) -> str:
    counts = Counter(texts)
    shown = (f"'{text[:40]}' ({counts[text]}x)" for text in sorted(counts, key=natural_key))
    return f"Markers found: {listing(shown, 30) or 'none, neither annotations nor triggers'}."


def end_of(recording: Recording) -> float:
    return recording.seconds_at(recording.n_samples - 1) + 1 / recording.sfreq


def span_between(recording: Recording, start_s: float, end_s: float, where: str, remedy: str) -> Span:
    """The samples between two times by the recording's clock, which must lie within it."""
    length_s = end_of(recording)
    if start_s < -0.5 / recording.sfreq:
        raise UserError(f"{where} begins {-start_s:g} s before the recording does. {remedy}")
    if start_s >= length_s or end_s > length_s + 1 / recording.sfreq:  # times are often rounded
        raise UserError(
            f"{where} reaches {max(start_s, end_s):g} s, but {recording.path.name} ends at {length_s:g} s. {remedy}"
        )
    # Times halfway between samples all round up, or a trial could fall a sample short of its last window.
    start, stop = (min(recording.sample_at(max(s, 0) + 1e-9), recording.n_samples) for s in (start_s, end_s))
    if start >= stop:
        cause = (
            "lies in a pause of the recording"
            if end_s - start_s > 1 / recording.sfreq
            else "is shorter than one sample"
        )
        raise UserError(f"{where} {cause}. {remedy}")
    return start, stop


def _occurrences(kinds: Sequence[TrialKind], markers: Sequence[Marker]) -> dict[str, list[int]]:
    """Each listed marker's samples. One that is listed exactly as recorded stands for no other spelling."""
    listed = {text for kind in kinds for text in (kind.marker, kind.end_marker) if text}
    meant = {
        text: [text] if text in listed else [typed for typed in listed if _bare(typed) in _spellings(text)]
        for text in {marker.text for marker in markers}
    }
    samples: dict[str, set[int]] = {typed: set() for typed in listed}  # a trigger may be annotated too
    for marker in markers:
        for typed in meant[marker.text]:
            samples[typed].add(marker.start)
    return {typed: sorted(found) for typed, found in samples.items()}


def _bare(text: str) -> str:
    return re.sub(r"^(stimulus/)?s0+(?=\d)", r"\1s", category(text).replace(" ", ""))


def _spellings(recorded: str) -> set[str]:
    """BrainVision's "Stimulus/S  7" is also "S 7" and trigger 7. Its "Response/R  7" is not that trigger."""
    name = re.sub("^(stimulus|response|comment|/marker)/", "", _bare(recorded))
    with_idle_bits = {str(0xFF00 + int(name))} if re.fullmatch("[0-9]{1,3}", name) else set()  # as BioSemi's show
    return {_bare(recorded), name, re.sub(r"^s(?=\d+$)", "", name), *with_idle_bits}


def _end(
    recording: Recording, kind: TrialKind, sample: int, samples_of: dict[str, list[int]], starts: list[int]
) -> int | None:
    """The trial's end marker. One that follows the next trial's start is that trial's own."""
    if not kind.end_marker:
        return None
    end, next_start = (next(iter(s[bisect_right(s, sample) :]), None) for s in (samples_of[kind.end_marker], starts))
    if end is None or (next_start is not None and next_start < end):
        limit = "the file ends" if next_start is None else f"the next trial, at {recording.seconds_at(next_start):g} s"
        raise UserError(
            f"{kind.where}: {_named(recording, kind, sample)} has no end marker '{kind.end_marker}' before {limit}. "
            "Correct end_marker, or give a duration_s instead."
        )
    return end


def _trial(recording: Recording, kind: TrialKind, sample: int, end: int | None) -> MarkedTrial:
    name, marker_s = _named(recording, kind, sample), recording.seconds_at(sample)
    start_s = marker_s + kind.offset_s
    end_s = start_s + kind.duration_s if end is None else recording.seconds_at(end)
    remedy = "Check duration_s and offset_s, in seconds. To skip this marker, give the file a start_s or an end_s."
    span = span_between(recording, start_s, end_s, f"{kind.where}: {name}", remedy)
    baseline = baseline_before(recording, min(marker_s, start_s), kind.baseline_s, f"{kind.where}: {name}")
    return MarkedTrial(kind, span, baseline, name)


def baseline_before(recording: Recording, onset_s: float, baseline_s: float, where: str) -> Span | None:
    if not baseline_s:
        return None
    return span_between(recording, onset_s - baseline_s, onset_s, f"{where} has a baseline that", "Shorten baseline_s.")


def _named(recording: Recording, kind: TrialKind, sample: int) -> str:
    return f"the trial at marker '{kind.marker}' ({recording.seconds_at(sample):g} s) in {recording.path.name}"


def _refuse_overlap(recording: Recording, trials: Sequence[MarkedTrial]) -> None:
    for earlier, later in pairwise(trials):
        if (excess := earlier.span[1] - later.span[0]) > 0:
            raise UserError(
                f"{earlier.kind.where}: {earlier.where} overlaps {later.where} by {excess / recording.sfreq:g} s. "
                "Shorten duration_s, and list only the markers at which trials begin, each once."
            )
