"""Which of SEED's files is which subject's session.

Signals, features and SEED-IV all use names like 1_20131027.mat, and people sort them into folders by subject
or by session. So the kind of file comes from its variables, and the session from its date.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from emo_ssl.errors import UserError
from emo_ssl.readers.finding import find_files, one_copy_each
from emo_ssl.readers.matlab import MatFile

N_CLIPS = 15
SIGNAL_PREFIX = r".*eeg"  # the subject's initials come first

# The published recording dates by subject. They number the sessions of a partial download.
_DATES = {
    1: ("20131027", "20131030", "20131107"),
    2: ("20140404", "20140413", "20140419"),
    3: ("20140603", "20140611", "20140629"),
    4: ("20140621", "20140702", "20140705"),
    5: ("20140411", "20140418", "20140506"),
    6: ("20130712", "20131016", "20131113"),
    7: ("20131027", "20131030", "20131106"),
    8: ("20140511", "20140514", "20140521"),
    9: ("20140620", "20140627", "20140704"),
    10: ("20131130", "20131204", "20131211"),
    11: ("20140618", "20140625", "20140630"),
    12: ("20131127", "20131201", "20131207"),
    13: ("20140527", "20140603", "20140610"),
    14: ("20140601", "20140615", "20140627"),
    15: ("20130709", "20131016", "20131105"),
}
_FIRST_CLIP_IN_4_S_STEPS = (58, 59)  # it lasts 235 s

Kind = Literal["signals", "features", "4 s features", "another dataset"]


@dataclass(frozen=True)
class Session:
    subject: int
    number: int
    path: Path


def files_by_kind(folder: Path) -> dict[Kind | None, list[Path]]:
    """None holds the files of folders in which nothing could be recognised."""
    by_folder = defaultdict(list)
    for path in find_files(folder, r"(\d+|[a-z]+)_\d{8}\.mat"):
        by_folder[path.parent].append(path)
    by_kind: dict[Kind | None, list[Path]] = defaultdict(list)
    for paths in by_folder.values():
        by_kind[next(filter(None, map(_kind, paths)), None)] += paths
    return dict(by_kind)


def trial_variables(variables: Iterable[str], prefix: str) -> dict[int, str]:
    """Variables by the clip number that ends their name; their stored order means nothing."""
    return {int(match[1]): name for name in variables if (match := re.fullmatch(rf"{prefix}(\d+)", name))}


def sessions(paths: list[Path]) -> tuple[list[Session], list[str]]:
    """The sessions in order, and notes on any numbering that had to be assumed."""
    numbered = [path for path in paths if _owner(path).isdigit()]
    files = one_copy_each(numbered or paths, lambda path: (_owner(path), _date(path)), show=shown)
    dates_of = defaultdict(list)
    for owner, date in sorted(files):
        dates_of[owner].append(date)
    subject_of, notes = _subject_numbers(dates_of)

    found = []
    for owner, dates in dates_of.items():
        subject = subject_of[owner]
        published = _DATES.get(subject, ())
        are_published = set(dates) <= set(published)
        order = published if are_published else dates
        if not are_published and len(dates) != 3:
            notes.append(f"Subject {subject}'s sessions are numbered by the order of their dates.")
        found += [Session(subject, order.index(date) + 1, files[owner, date]) for date in dates]
    return sorted(found, key=lambda session: (session.subject, session.number)), notes


def missing(found: list[Session]) -> list[str | int]:
    """Single sessions that are absent, then whole subjects."""
    present = {(session.subject, session.number) for session in found}
    gaps = {subject: [n for n in (1, 2, 3) if (subject, n) not in present] for subject in _DATES}
    some_sessions = [f"{subject} (session {n})" for subject, gap in gaps.items() if len(gap) < 3 for n in gap]
    return [*some_sessions, *(subject for subject, gap in gaps.items() if len(gap) == 3)]


def shown(path: Path) -> str:
    """The path for messages. The oldest release names its files after the participants."""
    return str(path if _owner(path).isdigit() else path.with_name(f"<name>_{_date(path)}.mat"))


def _owner(path: Path) -> str:
    return path.stem.partition("_")[0].lower().lstrip("0") or "0"


def _date(path: Path) -> str:
    return path.stem.partition("_")[2]


def _kind(path: Path) -> Kind | None:
    shapes = {}
    with suppress(UserError):  # the next file can tell; this one is reported if it turns out to be needed
        shapes = MatFile(path, shown(path)).shapes()
    signals, features = trial_variables(shapes, SIGNAL_PREFIX), trial_variables(shapes, "de_[A-Za-z]+")
    if max([*signals, *features], default=0) > N_CLIPS:
        return "another dataset"
    if 1 in features:
        steps = shapes[features[1]][1]
        in_4_s_steps = steps in _FIRST_CLIP_IN_4_S_STEPS or any(f.name.endswith("_4s") for f in path.parents[:2])
        return "4 s features" if in_4_s_steps else "features"
    return "signals" if signals else None


def _subject_numbers(dates_of: dict[str, list[str]]) -> tuple[dict[str, int], list[str]]:
    """Files named after participants are matched to today's numbers by their dates."""
    if all(owner.isdigit() for owner in dates_of):
        return {owner: int(owner) for owner in dates_of}, []
    matched = {}
    for owner, dates in dates_of.items():
        candidates = [subject for subject, published in _DATES.items() if set(dates) <= set(published)]
        if len(candidates) == 1:
            matched[owner] = candidates[0]
    if len(set(matched.values())) == len(dates_of):
        return matched, []
    alphabetical = {owner: number for number, owner in enumerate(sorted(dates_of), start=1)}
    return alphabetical, ["The files carry no subject numbers, so subjects are numbered alphabetically."]
