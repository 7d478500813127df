"""Labels for datasets in which the clip decides the emotion, and one small file lists them for everyone."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.base import Labels
from emo_ssl.readers.checks import USE_ORIGINAL, numbers
from emo_ssl.readers.finding import find_files
from emo_ssl.readers.matlab import MatFile


def find_label_file(name: str, signals_folder: Path) -> Path | None:
    """The file beside the signals, or one level up where they are sorted into folders."""
    found = (path for folder in (signals_folder, signals_folder.parent) for path in find_files(folder, name, 0))
    return next(found, None)


def clip_codes(file: MatFile, variable: str, published: Sequence[int]) -> tuple[list[int], tuple[str, ...]]:
    """The file's code for each clip, and a note if they are not the published ones."""
    where = f"{file.name}: '{variable}'"
    codes = numbers(file.load(variable), (len(published),), where)
    valid = sorted(set(published))
    for clip, code in enumerate(codes, start=1):
        if code not in valid:
            raise UserError(
                f"{where} is {code:g} for clip {clip}, not one of {listing(map(str, valid))}. {USE_ORIGINAL}"
            )
    same = np.array_equal(codes, published)
    notes = () if same else (f"{file.path.name} differs from the published label order, and is used as it is.",)
    return codes.astype(int).tolist(), notes


def named_labels(emotions: Sequence[float | str], classes: tuple[str, ...], rule: str = "") -> Labels:
    """Trials whose emotion is not among `classes` are left out."""
    index_of: dict[float | str, int] = {name: index for index, name in enumerate(classes)}
    return Labels(classes, np.array([index_of.get(emotion, -1) for emotion in emotions], dtype=int), rule)
