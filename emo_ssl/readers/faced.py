"""FACED: 123 subjects watch 28 video clips of nine emotions (Chen et al., 2023)."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from emo_ssl.dsp import caps
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.base import Annotations, Catalog, Labels, Source, Trial, row_readings
from emo_ssl.readers.checks import USE_ORIGINAL, numbers
from emo_ssl.readers.dataset_files import (
    SignalsOrFeatures,
    by_folder,
    find_downloads,
    find_files,
    missing_note,
    one_copy_each,
)
from emo_ssl.readers.labels import find_label_file, named_labels
from emo_ssl.readers.pickles import read_array
from emo_ssl.readers.tables import read_table

N_SUBJECTS, N_ROWS, SFREQ = 123, 32, 250
PASSBAND = (0.0, 47.0)  # its high-pass, at 0.05 Hz, does little more to a clip of 30 s than to remove the mean
BANDS = ((1.0, 4.0), (4.0, 8.0), (8.0, 14.0), (14.0, 30.0), (30.0, 47.0))
NEGATIVE, POSITIVE = ("anger", "disgust", "fear", "sadness"), ("amusement", "inspiration", "joy", "tenderness")
EMOTIONS = (*NEGATIVE, "neutral", *POSITIVE)
CLIPS = tuple(emotion for emotion in EMOTIONS for _ in range(4 if emotion == "neutral" else 3))

# The scalp electrodes among the first cohort's rows. It was recorded with the mastoids in rows 17 and 18, and the
# authors' preprocessing moves them to the end, where the second cohort has them.
ROWS = {"reordered": list(range(30)), "as_recorded": [*range(16), *range(18, 32)]}

_LARGEST_DE = 100  # the power spectra, whose files have the same names and shapes, reach far more
_SMALLEST_PEAK = 0.1  # microvolts


class FACED(SignalsOrFeatures):
    target: Literal["emotion", "valence"] = "emotion"
    features: Literal["de"] | None = None
    rows: Literal["reordered", "as_recorded"] = "reordered"

    known_as: ClassVar = "FACED"
    wanted: ClassVar = "FACED files (Processed_data/sub000.pkl, ...)"
    how_to_get: ClassVar = "Get FACED's Processed_data at https://www.synapse.org/Synapse:syn50614194"
    signals_folder: ClassVar = "Processed_data"
    features_folder: ClassVar = "EEG_Features/DE"

    def catalog(self) -> Catalog:
        paths = self._files()
        files = dict(sorted(one_copy_each(paths, _subject).items()))
        unordered = self._first_cohort(paths[0].parent, files) if self.rows == "as_recorded" else set()
        sources = tuple(
            Source(path.name, (path,), {"subject": n, "rows": self.rows if n in unordered else "reordered"}, str(n))
            for n, path in files.items()
        )
        notes = missing_note("file for subjects", [n for n in range(N_SUBJECTS) if n not in files])
        if self.features:
            return Catalog(sources, caps.FACED, 1, bands=BANDS, notes=notes)
        return Catalog(sources, caps.FACED, SFREQ, PASSBAND, notes=notes)

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        path = source.paths[0]
        clip_shape = ("steps", len(BANDS)) if self.features else ("samples",)
        clips = numbers(read_array(path), (len(CLIPS), N_ROWS, *clip_shape), str(path))
        notes: tuple[str, ...] = ()
        # Most subjects were recorded in volts, which the authors' preprocessing converts and others' may not.
        if not self.features and 0 < np.abs(clips[..., ::SFREQ]).max(initial=0) < _SMALLEST_PEAK:
            clips, notes = 1e6 * clips, ("Some files' numbers are too small for microvolts, and are read as volts.",)
        for clip, (signal, emotion) in enumerate(zip(clips, CLIPS, strict=True), start=1):
            yield Trial(
                subject=str(source.details["subject"]),
                session="1",
                number=clip,
                stimulus=str(clip),
                annotations={"emotion": emotion},
                signal=signal[ROWS[source.details["rows"]]],
                sfreq=catalog.sfreq,
                notes=notes,
            )

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        emotions = [str(trial["emotion"]) for trial in annotations]
        if self.target == "emotion":
            return named_labels(emotions, EMOTIONS)
        valence = dict.fromkeys(NEGATIVE, "negative") | dict.fromkeys(POSITIVE, "positive")
        valences = [valence.get(emotion, emotion) for emotion in emotions]
        return named_labels(valences, ("negative", "positive"), "the neutral clips are left out")

    def row_readings(self) -> Mapping[str, Sequence[str | None]]:
        return row_readings(ROWS, self.rows, caps.FACED)

    def _files(self) -> list[Path]:
        """Signals, DE and power spectra may all be called sub000.pkl, so each folder is judged by its first file."""
        folders = by_folder(find_downloads(self.folder(), r"sub\d{3}(\.pkl){1,2}"))
        kinds = [next(filter(None, map(_kind, paths)), None) for paths in folders]
        for wanted in (self.features or "signals", None):  # reading what was not recognised will say what is wrong
            if found := [path for paths, kind in zip(folders, kinds, strict=True) if kind == wanted for path in paths]:
                # The authors' code keeps a second version, filtered from 4 Hz, in Clisa_data.
                return [path for path in found if path.parent.name.lower() == "processed_data"] or found
        if {"signals", "de"} & set(kinds):
            raise self.other_release_only()
        raise self.not_found()

    def _first_cohort(self, signals_folder: Path, subjects: Collection[int]) -> set[int]:
        name = r"Recording_info\.csv"
        path = next(iter(find_files(self.folder(), name)), None) or find_label_file(name, signals_folder)
        if path is None:
            raise UserError("data.rows=as_recorded needs each subject's cohort. Put Recording_info.csv in data.root.")
        table = read_table(path, ("sub", "cohort"))
        cohorts = {}
        for row, cohort in zip(table.rows, table.numbers("cohort"), strict=True):
            number = row.required("sub").lower().removeprefix("sub")
            if cohort not in (1, 2) or not number.isdecimal():
                raise UserError(f"{row.where} should name a subject, such as sub000, and cohort 1 or 2. {USE_ORIGINAL}")
            cohorts[int(number)] = cohort
        if unlisted := [subject for subject in subjects if subject not in cohorts]:
            raise UserError(f"{path} gives no cohort for subjects {listing(unlisted)}. {USE_ORIGINAL}")
        return {subject for subject, cohort in cohorts.items() if cohort == 1}


def _subject(path: Path) -> int:
    return int(path.name[3:6])


def _kind(path: Path) -> str | None:
    content = None
    with suppress(UserError):  # the next file can tell; this one is reported if it turns out to be needed
        content = read_array(path)
    if not isinstance(content, np.ndarray) or content.ndim not in (3, 4):
        return None
    if content.ndim == 3:
        return "signals"
    return "psd" if path.parent.name.lower() == "psd" or (content > _LARGEST_DE).any() else "de"
