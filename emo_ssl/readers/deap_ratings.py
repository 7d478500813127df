"""DEAP's ratings: the table participant_ratings, and the altered labels of a widely mirrored copy.

In that copy, wherever valence and arousal are both above 5, each was replaced by 9 minus itself. Altered
values look like real low ones, so only the table, which is intact, can restore them.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from emo_ssl.errors import UserError
from emo_ssl.readers.base import Annotations
from emo_ssl.readers.checks import FETCH_AGAIN
from emo_ssl.readers.dataset_files import find_files
from emo_ssl.readers.tables import read_table

SCALES = ("valence", "arousal", "dominance", "liking")
N_VIDEOS = 40
WHERE_TABLE_GOES = "Put participant_ratings.csv or .xls, from DEAP's metadata, anywhere under data.root."

_FORMATS = (".csv", ".xlsx", ".xls")  # in order of preference
_NAME = r"participant_ratings\.(csv|xlsx?)"
_COLUMNS = ("participant_id", "trial", "experiment_id", *SCALES)

SubjectTable = dict[str, list]
""""videos": their numbers in the order shown. "ratings": (videos, scales) in the order of those numbers."""


def find_table(root: Path, signals_folder: Path) -> Path | None:
    """The table under the root, or else in the metadata that is unpacked beside the signals' folder."""
    download = signals_folder.parent
    beside = [folder for folder in sorted(download.glob("[Mm]eta[Dd]ata*")) if folder.is_dir()]
    found = find_files(root, _NAME) or [
        *find_files(download, _NAME, depth=0),
        *(path for folder in beside for path in find_files(folder, _NAME)),
    ]
    return min(found, key=lambda path: _FORMATS.index(path.suffix.lower()), default=None)


def read_ratings(path: Path, subjects: Sequence[int]) -> dict[int, SubjectTable]:
    table = read_table(path, _COLUMNS)
    rows_of = defaultdict(list)
    for row, *values in zip(table.rows, *map(table.numbers, _COLUMNS), strict=True):
        for column in _COLUMNS[: -len(SCALES)]:
            row.required(column)
        rows_of[values[0]].append(values[1:])

    by_subject = {}
    for subject in subjects:
        rows = np.array(sorted(rows_of[subject], key=lambda row: row[:2]), float).reshape(-1, 2 + len(SCALES))
        positions, videos, ratings = rows[:, 0], rows[:, 1], rows[:, 2:]
        if not positions.tolist() == sorted(videos) == list(range(1, N_VIDEOS + 1)):
            raise UserError(
                f"{path} should list trials and videos 1 to {N_VIDEOS} once each for participant {subject}, "
                f"and its {len(rows)} rows do not. {FETCH_AGAIN}"
            )
        by_subject[subject] = {
            "videos": videos.astype(int).tolist(),
            "ratings": ratings[videos.argsort()].tolist(),
        }
    return by_subject


def trusted_ratings(stored: np.ndarray, table: SubjectTable | None, path: Path) -> tuple[np.ndarray, tuple[str, ...]]:
    """The (videos, scales) ratings to use for a file that holds `stored`, NaN if missing, and notes on that choice."""
    if np.isinf(stored).any():
        raise UserError(f"{path} has a rating that is infinite. {FETCH_AGAIN}")
    below_scale = (stored[:, :2] < 1).any()
    if table is None:
        if below_scale:
            raise _altered_copy(f"{path} has ratings below 1 on a scale from 1 to 9")
        return stored, ()

    listed = np.array(table["ratings"])
    agrees = np.isclose(stored, listed, rtol=0, atol=0.011)  # both are rounded to two decimals
    agrees |= np.isnan(stored) | np.isnan(listed)
    if agrees.all():
        return listed, ()
    if agrees[:, 2:].all():  # dominance and liking are intact in the copy, so they confirm the join
        return listed, (
            "Valence and arousal in the signal files were altered, as in a widely mirrored copy of DEAP. "
            "The labels come from participant_ratings instead.",
        )
    if below_scale:
        raise UserError(
            f"{path} has altered labels, and participant_ratings cannot restore them: the two disagree on "
            "dominance or liking too. Use the table that came with these files."
        )
    return stored, (f"participant_ratings disagrees with {path.name}; the labels in {path.name} are used.",)


def annotate(ratings: Sequence[float], has_table: bool) -> Annotations:
    return {**dict(zip(SCALES, map(float, ratings), strict=True)), "has_table": float(has_table)}


def refuse_emptied_quadrant(annotations: Sequence[Annotations]) -> None:
    """A third of DEAP's trials are high in both valence and arousal. The altered copy has none."""
    unconfirmed = [trial for trial in annotations if not trial["has_table"]]
    unconfirmed = [trial for trial in unconfirmed if np.isfinite([trial["valence"], trial["arousal"]]).all()]
    if len(unconfirmed) >= N_VIDEOS and not any(
        float(trial["valence"]) > 5 and float(trial["arousal"]) > 5 for trial in unconfirmed
    ):
        raise _altered_copy("No trial in these DEAP files has both valence and arousal above 5")


def _altered_copy(evidence: str) -> UserError:
    return UserError(
        f"{evidence}.\nThat marks a widely mirrored copy of DEAP in which a third of the valence and arousal "
        f"labels were replaced by 9 minus the rating. The files alone cannot be repaired.\n{WHERE_TABLE_GOES}"
    )
