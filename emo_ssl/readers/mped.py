"""MPED: 23 subjects watch 28 film clips of seven emotions (Song et al., 2019).

Its files and folders are named after the participants. Messages and trials therefore never quote such a path:
they give the participant's number, which is their place in alphabetical order.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Literal

from pydantic import field_validator

from emo_ssl.dsp import caps
from emo_ssl.readers.base import Annotations, Catalog, Labels, Source, Trial, row_readings
from emo_ssl.readers.checks import numbers
from emo_ssl.readers.dataset_files import FileReader, find_files, missing_note, one_copy_each
from emo_ssl.readers.labels import clip_codes, find_label_file, named_labels
from emo_ssl.readers.matlab import MatFile

N_SUBJECTS = 23
SFREQ = 1000
N_ROWS = 67
CODE_NAMES = ("rest", "neutral", "joy", "funny", "anger", "fear", "disgust", "sadness", "undocumented")
EMOTIONS = CODE_NAMES[1:8]
PUBLISHED_CODES = (
    *(0, 2, 1, 4, 3, 5, 6, 7, 8, 1, 2, 3, 8, 6, 7, 4, 5),
    *(0, 1, 5, 6, 2, 2, 1, 8, 7, 6, 4, 4, 3, 5, 3, 7, 8),
)
SEGMENTS = {"d": range(1, 18), "dd": range(18, 35)}  # by the ending of the file that holds them

# The download lists no rows. Both readings in use follow SEED's cap, and differ on whether the mastoids
# M1 and M2 lie among its electrodes.
_MASTOID_ROWS = (32, 42)
ROWS = {
    "skip_mastoids": [row for row in range(64) if row not in _MASTOID_ROWS],
    "first_62": list(range(62)),
}

_FILE_NAME = r".+_dd?\.mat"


class MPED(FileReader):
    target: Literal["emotion", "code"] = "emotion"
    rows: Literal["skip_mastoids", "first_62"] = "skip_mastoids"

    wanted: ClassVar = "raw MPED files (raw_EEG_signals/<name>/<name>_d.mat)"
    how_to_get: ClassVar = "MPED is licensed: request it at https://github.com/Tengfei000/MPED"

    @field_validator("root")
    @classmethod
    def _above_participant(cls, root: Path | None) -> Path | None:
        """A participant's file or folder stands for the dataset, which keeps the name out of results."""
        if root is None:
            return None
        folder = root.parent if re.fullmatch(_FILE_NAME, root.name, re.I) else root
        is_own_folder = find_files(folder, re.escape(folder.name) + r"_dd?\.mat", depth=0)
        return folder.parent if is_own_folder else folder

    def catalog(self) -> Catalog:
        folder = self.folder()
        paths = [path for path in find_files(folder, _FILE_NAME) if not _is_peripheral(path, folder)]
        if not paths:
            raise self.not_found()
        subject_of = {name: n for n, name in enumerate(sorted(set(map(_participant, paths))), start=1)}

        def key(path: Path) -> tuple[int, str]:
            return subject_of[_participant(path)], _ending(path)

        files = one_copy_each(paths, key, show=lambda path: _shown(*key(path)))
        codes, notes = _codes(paths[0].parent)
        sources = tuple(
            Source(
                _shown(subject, ending), (path,), {"subject": subject, "ending": ending, "codes": codes}, str(subject)
            )
            for (subject, ending), path in sorted(files.items())
        )
        expected = [(subject, ending) for subject in subject_of.values() for ending in SEGMENTS]
        notes += missing_note("file", [_shown(*file) for file in expected if file not in files])
        if len(subject_of) < N_SUBJECTS:
            notes += (
                f"Partial download: {len(subject_of)} of {N_SUBJECTS} participants. They are numbered "
                "alphabetically, so their numbers will change when others are added.",
            )
        notes += (f"MPED does not document its {N_ROWS} rows; they are read as data.rows={self.rows}.",)
        return Catalog(sources, caps.SEED, SFREQ, notes=notes)

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        file = MatFile(source.paths[0], source.name)
        codes = source.details["codes"]
        for segment in SEGMENTS[source.details["ending"]]:
            variable, code = f"raw_eeg{segment}", codes[segment - 1]
            signal = numbers(file.load(variable), (N_ROWS, "samples"), f"{file.name}: '{variable}'")
            signal = signal[ROWS[self.rows]]
            yield Trial(
                subject=str(source.details["subject"]),
                session="1",
                number=segment,
                stimulus=str(segment),
                annotations={"emotion": CODE_NAMES[code]},
                signal=signal,
                sfreq=SFREQ,
                standard_test=code not in codes[segment:],  # the authors test on each class's last clip
            )

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        emotions = [trial["emotion"] for trial in annotations]
        if self.target == "emotion":
            return named_labels(emotions, EMOTIONS, "rest and the undocumented code 8 are left out")
        return named_labels(emotions, CODE_NAMES, "all nine codes: not comparable with seven-class results")

    def row_readings(self) -> Mapping[str, Sequence[str | None]]:
        return row_readings(ROWS, self.rows, caps.SEED)


def _participant(path: Path) -> str:
    return path.stem.rpartition("_")[0].lower()


def _ending(path: Path) -> str:
    return path.stem.rpartition("_")[2].lower()


def _shown(subject: int, ending: str) -> str:
    return f"<participant {subject}>_{ending}.mat"


def _is_peripheral(path: Path, folder: Path) -> bool:
    """GSR_RSP_ECG_raw_signals lies beside the EEG and may name its files alike."""
    return any(part.upper().startswith("GSR") for part in path.relative_to(folder).parts[:-1])


def _codes(signals_folder: Path) -> tuple[list[int], tuple[str, ...]]:
    """The label file's codes if it has one per segment, which is likely but unconfirmed."""
    path = find_label_file(r"raw_EEG_Label\.mat", signals_folder)
    if path is not None:
        file = MatFile(path, path.name)
        if sorted(file.shapes().get("eeg_label", ())) == [1, len(PUBLISHED_CODES)]:
            return clip_codes(file, "eeg_label", PUBLISHED_CODES)
    return list(PUBLISHED_CODES), ("No raw_EEG_Label.mat lists the 34 codes, so the published order is used.",)
