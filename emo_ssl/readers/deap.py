"""DEAP: 32 subjects rate 40 one-minute music videos (Koelstra et al., 2012)."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from emo_ssl.dsp import caps
from emo_ssl.errors import UserError
from emo_ssl.readers import deap_ratings
from emo_ssl.readers.base import Annotations, Catalog, Labels, Source, Trial
from emo_ssl.readers.checks import FETCH_AGAIN, USE_ORIGINAL, numbers
from emo_ssl.readers.dataset_files import (
    FileReader,
    find_downloads,
    missing_note,
    one_copy_each,
    published_stem,
)
from emo_ssl.readers.deap_ratings import N_VIDEOS, SCALES
from emo_ssl.readers.labels import RULE_FIELDS, RatingRule, Threshold, scales_of
from emo_ssl.readers.matlab import MatFile
from emo_ssl.readers.pickles import read_arrays
from emo_ssl.readers.recordings import Recording

N_SUBJECTS = 32
PREPROCESSED_SFREQ = 128
PREPROCESSED_PASSBAND = (4.0, 45.0)

_SUFFIXES = {"preprocessed": (".dat", ".mat"), "original": (".bdf",)}  # in order of preference
_CHANNEL_COUNTS = (40, len(caps.DEAP))  # with the peripheral signals, which come last, or without

BASELINE_S = 3  # as much of the fixation as the preprocessed release keeps
VIDEO_S = 60

_VIDEO_STARTS, _VIDEO_ENDS = 4, 5  # status codes
_UNRECORDED = {28: (23, 24, 25)}  # by subject: indices, in the order shown, of videos absent from the file


class DEAP(FileReader, RatingRule):
    target: Literal["valence", "arousal", "dominance", "liking", "quadrant"] = "valence"
    threshold: Threshold = 5
    release: Literal["auto", "preprocessed", "original"] = "auto"

    label_fields: ClassVar = RULE_FIELDS
    wanted: ClassVar = "DEAP files (s01.dat, s01.mat or s01.bdf, ...)"
    how_to_get: ClassVar = "DEAP is licensed: request it at https://www.eecs.qmul.ac.uk/mmv/datasets/deap/"

    def catalog(self) -> Catalog:
        files = self._files()
        first = next(iter(files.values()))
        table_path = deap_ratings.find_table(self.folder(), first.parent)
        tables = deap_ratings.read_ratings(table_path, list(files)) if table_path else {}
        sources = tuple(
            Source(path.name, (path,), {"subject": subject, "table": tables.get(subject)}, str(subject))
            for subject, path in files.items()
        )
        notes = missing_note("file for subjects", [n for n in range(1, N_SUBJECTS + 1) if n not in files])
        if not _is_original(first):
            return Catalog(sources, caps.DEAP, PREPROCESSED_SFREQ, PREPROCESSED_PASSBAND, notes=notes)
        if not tables:
            raise UserError(
                f"The .bdf files in {first.parent} hold neither ratings nor the order of the videos. "
                + deap_ratings.WHERE_TABLE_GOES
            )
        notes += ("DEAP's .bdf files keep their eye artefacts.",)
        return Catalog(sources, caps.DEAP, Recording(first).sfreq, notes=notes)

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        if _is_original(source.paths[0]):
            return _read_bdf(source, catalog.electrodes)
        return _read_preprocessed(source)

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        deap_ratings.refuse_emptied_quadrant(annotations)
        return self.rating_labels(annotations, scales_of(self.target))

    def _files(self) -> dict[int, Path]:
        """Each subject's file, all from one release. The .dat and .mat forms may be mixed."""
        found = find_downloads(self.folder(), r"s\d\d\.(dat|mat|bdf)")
        if not found:
            raise self.not_found()
        release = self.release
        if release == "auto":
            only_original = all(map(_is_original, found))
            release = "original" if only_original or _is_original(self.existing_root()) else "preprocessed"
        files: dict[int, Path] = {}
        for suffix in _SUFFIXES[release]:
            files |= one_copy_each(
                [path for path in found if path.suffix.lower() == suffix and _subject(path) not in files],
                _subject,
            )
        if not files:
            raise UserError(
                f"{self.folder()} holds no {' or '.join(_SUFFIXES[release])} files, which "
                f"data.release={release} needs. Pass data.release=auto to use the release that is there."
            )
        return dict(sorted(files.items()))


def _subject(path: Path) -> int:
    return int(published_stem(path)[1:])


def _is_original(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES["original"]


def _read_preprocessed(source: Source) -> Iterator[Trial]:
    path, table = source.paths[0], source.details["table"]
    load = read_arrays(path).get if path.suffix.lower() == ".dat" else MatFile(path, str(path)).load
    data = numbers(load("data"), (N_VIDEOS, "channels", "samples"), f"{path}: 'data'")
    stored = numbers(load("labels"), (N_VIDEOS, len(SCALES)), f"{path}: 'labels'")

    _, n_channels, n_samples = data.shape
    seconds, leftover = divmod(n_samples, PREPROCESSED_SFREQ)
    if n_channels not in _CHANNEL_COUNTS or leftover or seconds <= BASELINE_S:
        raise UserError(f"{path}: 'data' has shape {data.shape}, not (40, 40, 8064). {USE_ORIGINAL}")
    ratings, notes = deap_ratings.trusted_ratings(stored, table, path)
    n_baseline = BASELINE_S * PREPROCESSED_SFREQ
    if seconds == VIDEO_S:
        n_baseline = 0
        notes += (f"Trials last {VIDEO_S} s, so DEAP's {BASELINE_S} s baseline is taken to be already cut off.",)
    elif seconds != BASELINE_S + VIDEO_S:
        notes += (f"Trials last {seconds} s, not DEAP's 63 s; the first {BASELINE_S} s are taken as baseline.",)

    for video, (signal, rating) in enumerate(zip(data[:, : len(caps.DEAP)], ratings, strict=True), start=1):
        yield Trial(
            subject=str(source.details["subject"]),
            session="1",
            number=video,
            stimulus=str(video),
            annotations=deap_ratings.annotate(rating, has_table=table is not None),
            signal=signal[:, n_baseline:],
            sfreq=PREPROCESSED_SFREQ,
            baseline=signal[:, :n_baseline] if n_baseline else None,
            notes=notes,
        )


def _read_bdf(source: Source, electrodes: Sequence[str]) -> Iterator[Trial]:
    """From the original release: one continuous recording for each subject, with the videos in the order shown."""
    subject, table = source.details["subject"], source.details["table"]
    # The status channel is always last, but from subject 24 on it has no name.
    recording = Recording(source.paths[0], stim_channel=-1)
    stretches = _video_stretches(recording)
    videos, notes = _recorded_videos(subject, table["videos"], len(stretches), recording)
    n_baseline = round(BASELINE_S * recording.sfreq)
    for video, (start, stop) in sorted(zip(videos, stretches, strict=True)):
        if start < n_baseline or stop > recording.n_samples:
            raise UserError(f"{recording.path} holds only part of video {video}. {FETCH_AGAIN}")
        signal = recording.microvolts(electrodes, start - n_baseline, stop)
        yield Trial(
            subject=str(subject),
            session="1",
            number=video,
            stimulus=str(video),
            annotations=deap_ratings.annotate(table["ratings"][video - 1], has_table=True),
            signal=signal[:, n_baseline:],
            sfreq=recording.sfreq,
            baseline=signal[:, :n_baseline],
            notes=notes,
        )


def _video_stretches(recording: Recording) -> list[tuple[int, int]]:
    """Each video's first sample, and the one after its last."""
    codes = recording.channels([-1])[0].astype(np.int64) & 0xFF  # higher bits differ between laboratories
    rises = np.flatnonzero(np.diff(codes) > 0) + 1  # a code's bits may fall one by one, mimicking lower codes
    starts, ends = (rises[codes[rises] == code] for code in (_VIDEO_STARTS, _VIDEO_ENDS))
    stretches = []
    for start in starts:
        marked_s = (ends[ends > start + recording.sfreq / 2] - start) / recording.sfreq
        # Whole seconds, so that jitter in the markers leaves all videos equally long.
        seconds = min(VIDEO_S, round(marked_s[0])) if len(marked_s) else VIDEO_S
        stretches.append((int(start), int(start + round(seconds * recording.sfreq))))
    return stretches


def _recorded_videos(
    subject: int, shown: list[int], n_recorded: int, recording: Recording
) -> tuple[list[int], tuple[str, ...]]:
    """The video behind each onset in the file, and a note on any that are absent."""
    if n_recorded == N_VIDEOS:
        return shown, ()
    absent = [shown[index] for index in _UNRECORDED.get(subject, ())]
    if n_recorded + len(absent) != N_VIDEOS:
        raise UserError(
            f"{recording.path} marks the start of {n_recorded} videos, not {N_VIDEOS}, so they cannot be "
            "paired with their ratings. Download it again, or move it out of data.root."
        )
    note = f"{recording.path.name} lacks {len(absent)} videos, taken to be the 24th to 26th shown, as reported."
    return [video for video in shown if video not in absent], (note,)
