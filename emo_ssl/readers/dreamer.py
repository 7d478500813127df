"""DREAMER: 23 subjects rate 18 film clips, wearing an Emotiv headset (Katsigiannis and Ramzan, 2018)."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np

from emo_ssl.dsp import caps
from emo_ssl.dsp.electrodes import canonical_name
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.base import Annotations, Catalog, Labels, Source, Trial
from emo_ssl.readers.checks import USE_ORIGINAL, numbers
from emo_ssl.readers.dataset_files import FileReader, find_files, missing_note, one_copy_each
from emo_ssl.readers.labels import RULE_FIELDS, RatingRule, Threshold, scales_of
from emo_ssl.readers.matlab import MatFile

N_SUBJECTS = 23
N_CLIPS = 18
SFREQ = 128
SCALES = ("valence", "arousal", "dominance")


class DREAMER(FileReader, RatingRule):
    target: Literal["valence", "arousal", "dominance", "quadrant"] = "valence"
    threshold: Threshold = 3

    label_fields: ClassVar = RULE_FIELDS
    wanted: ClassVar = "file DREAMER.mat"
    how_to_get: ClassVar = "DREAMER is licensed: request it at https://zenodo.org/records/546113"

    def catalog(self) -> Catalog:
        path = self._file()
        return Catalog((Source(path.name, (path,)),), caps.DREAMER, SFREQ)

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        path = source.paths[0]
        dreamer = MatFile(path, str(path)).load("DREAMER")
        where = f"{path}: DREAMER"
        sfreq = _field(dreamer, "EEG_SamplingRate", where)
        if not np.array_equal(sfreq, SFREQ):
            raise UserError(f"{where}.EEG_SamplingRate is {sfreq}, not {SFREQ}. {USE_ORIGINAL}")
        columns = _columns(_cells(dreamer, "EEG_Electrodes", where), where)
        subjects = _cells(dreamer, "Data", where)
        notes = missing_note("data for subjects", range(len(subjects) + 1, N_SUBJECTS + 1))
        for subject, record in enumerate(subjects, start=1):
            own = f"{where}.Data{{{subject}}}"
            scores = {scale: _scores(record, scale, own) for scale in SCALES}
            eeg = _field(record, "EEG", own)
            stimuli, baselines = (_clips(eeg, part, f"{own}.EEG") for part in ("stimuli", "baseline"))
            for index in range(N_CLIPS):
                yield Trial(
                    subject=str(subject),
                    session="1",
                    number=index + 1,
                    stimulus=str(index + 1),
                    annotations={scale: float(scores[scale][index]) for scale in SCALES},
                    signal=stimuli[index].T[columns],
                    sfreq=SFREQ,
                    baseline=baselines[index].T[columns],
                    notes=notes,
                )

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        return self.rating_labels(annotations, scales_of(self.target))

    def _file(self) -> Path:
        """The root itself, whatever its name; else DREAMER.mat; else a renamed copy."""
        root = self.existing_root()
        if root.suffix.lower() == ".mat" and not root.is_dir():
            return root
        candidates = find_files(self.folder(), r".*dreamer.*\.mat")
        found = [path for path in candidates if path.stem.upper() == "DREAMER"] or candidates
        if not found:
            raise self.not_found()
        return one_copy_each(found, key=lambda _: "DREAMER")["DREAMER"]


def _field(struct: Any, name: str, where: str) -> Any:
    if not isinstance(struct, dict) or name not in struct:
        raise UserError(f"{where} has no field '{name}'. {USE_ORIGINAL}")
    return struct[name]


def _cells(struct: Any, name: str, where: str) -> list[Any]:
    """A cell array's items. One of a single item loads as that item."""
    cells = _field(struct, name, where)
    return list(cells) if isinstance(cells, list | np.ndarray) else [cells]


def _columns(names: list[Any], where: str) -> list[int]:
    electrodes = [canonical_name(str(name)) for name in names]
    if len(electrodes) != len(caps.DREAMER) or set(electrodes) != set(caps.DREAMER):
        raise UserError(f"{where}.EEG_Electrodes are {listing(names)}, not the headset's 14. {USE_ORIGINAL}")
    return [electrodes.index(name) for name in caps.DREAMER]


def _clips(eeg: Any, part: str, where: str) -> list[np.ndarray]:
    """One (samples, electrodes) array per clip: DREAMER stores time first."""
    clips = _cells(eeg, part, where)
    if len(clips) != N_CLIPS:
        raise UserError(f"{where}.{part} holds {len(clips)} clips, not {N_CLIPS}. {USE_ORIGINAL}")
    shape = ("samples", len(caps.DREAMER))
    return [numbers(clip, shape, f"{where}.{part}{{{n}}}") for n, clip in enumerate(clips, start=1)]


def _scores(record: Any, scale: str, where: str) -> np.ndarray:
    name = f"Score{scale.title()}"
    scores = numbers(_field(record, name, where), (N_CLIPS,), f"{where}.{name}")
    for clip, score in enumerate(scores, start=1):
        if score < 1 or score > 5:  # NaN is a rating that was not given
            raise UserError(f"{where}.{name} is {score:g} for clip {clip}, not from 1 to 5. {USE_ORIGINAL}")
    return scores
