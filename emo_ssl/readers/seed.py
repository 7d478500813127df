"""SEED: 15 subjects watch the same 15 film clips in each of three sessions (Zheng and Lu, 2015).

Signals, features and SEED-IV all use names like 1_20131027.mat, and people sort them into folders by subject
or by session. So the kind of file comes from its variables, and the session from its date.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from emo_ssl.dsp import caps
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.base import Annotations, Catalog, Labels, Source, Trial
from emo_ssl.readers.checks import FETCH_AGAIN, numbers
from emo_ssl.readers.dataset_files import FileReader, find_files, missing_note, one_copy_each
from emo_ssl.readers.labels import clip_codes, find_label_file, named_labels
from emo_ssl.readers.matlab import MatFile

EMOTIONS = {-1: "negative", 0: "neutral", 1: "positive"}
PUBLISHED_CODES = (1, 0, -1, -1, 0, 1, -1, 0, 1, 1, 0, -1, 0, 1, -1)
N_TRAINING_CLIPS = 9  # the standard split tests on the other six
PASSBAND = (0.0, 75.0)
BANDS = ((1.0, 4.0), (4.0, 8.0), (8.0, 14.0), (14.0, 31.0), (31.0, 50.0))

Kind = Literal["signals", "features", "4 s features", "another dataset"]
_RATES: dict[Kind, float] = {"signals": 200, "features": 1, "4 s features": 0.25}  # Hz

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


class SEED(FileReader):
    target: Literal["emotion"] = "emotion"
    features: Literal["de_LDS", "de_movingAve"] | None = None  # None reads the signals

    wanted: ClassVar = "SEED files (1_20131027.mat, ...)"
    how_to_get: ClassVar = "SEED is licensed: request it at https://bcmi.sjtu.edu.cn/home/seed/"

    def catalog(self) -> Catalog:
        kind, paths = self._files()
        sessions, numbering_notes = _numbered_sessions(paths)
        codes, label_notes = _codes(sessions[0].path.parent)
        sources = tuple(
            Source(
                f"subject {session.subject}, session {session.number}",
                (session.path,),
                {"subject": session.subject, "session": session.number, "codes": codes},
                str(session.subject),
            )
            for session in sessions
        )
        notes = (
            *missing_note("file for subjects", _missing(sessions)),
            *numbering_notes,
            *label_notes,
        )
        passband, bands = (None, BANDS) if self.features else (PASSBAND, None)
        return Catalog(sources, caps.SEED, _RATES[kind], passband, bands, notes)

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        file = MatFile(source.paths[0], _shown(source.paths[0]))
        variables = _trial_variables(file.shapes(), self.features or SIGNAL_PREFIX)
        if absent := [clip for clip in range(1, N_CLIPS + 1) if clip not in variables]:
            raise UserError(
                f"{file.name} has no {self.features or 'signals'} for clips {listing(absent)}: "
                f"it is incomplete or is another file. {FETCH_AGAIN}"
            )
        shape = (len(caps.SEED), "steps", len(BANDS)) if self.features else (len(caps.SEED), "samples")
        for clip, code in enumerate(source.details["codes"], start=1):
            yield Trial(
                subject=str(source.details["subject"]),
                session=str(source.details["session"]),
                number=clip,
                stimulus=str(clip),
                annotations={"emotion": EMOTIONS[code]},
                signal=numbers(file.load(variables[clip]), shape, f"{file.name}: clip {clip}"),
                sfreq=catalog.sfreq,
                standard_test=clip > N_TRAINING_CLIPS,
            )

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        return named_labels([trial["emotion"] for trial in annotations], tuple(EMOTIONS.values()))

    def folder(self) -> Path:
        """A file in a folder of one subject or session stands for that folder's siblings too."""
        folder = super().folder()
        return folder.parent if folder.name.isdigit() and self.existing_root().is_file() else folder

    def _files(self) -> tuple[Kind, list[Path]]:
        by_kind = _files_by_kind(self.folder())
        usable: tuple[Kind, ...] = ("features", "4 s features") if self.features else ("signals",)
        for kind in usable:
            if kind in by_kind:
                return kind, by_kind[kind]
        if None in by_kind:  # reading them will say what is wrong
            return usable[0], by_kind[None]
        if "signals" in by_kind:
            raise UserError(
                f"{self.folder()} holds SEED's signals but not its ExtractedFeatures. "
                "Point data.root at those, or pass data.features=null to use the signals."
            )
        if by_kind.keys() - {"another dataset"}:
            raise UserError(
                f"{self.folder()} holds SEED's features but not its Preprocessed_EEG. "
                "Point data.root at that, or pass data.features=de_LDS with a method that works on features."
            )
        if by_kind:
            raise UserError(
                f"The files in {self.folder()} hold more than {N_CLIPS} clips each, as SEED-IV's do. "
                "Point data.root at SEED itself."
            )
        raise self.not_found()


def _codes(signals_folder: Path) -> tuple[list[int], tuple[str, ...]]:
    path = find_label_file(r"label\.mat", signals_folder)
    if path is None:
        return list(PUBLISHED_CODES), ("There is no label.mat, so the published label order is used.",)
    return clip_codes(MatFile(path, str(path)), "label", PUBLISHED_CODES)


@dataclass(frozen=True)
class Session:
    subject: int
    number: int
    path: Path


def _files_by_kind(folder: Path) -> dict[Kind | None, list[Path]]:
    """None holds the files of folders in which nothing could be recognised."""
    by_folder = defaultdict(list)
    for path in find_files(folder, r"(\d+|[a-z]+)_\d{8}\.mat"):
        by_folder[path.parent].append(path)
    by_kind: dict[Kind | None, list[Path]] = defaultdict(list)
    for paths in by_folder.values():
        by_kind[next(filter(None, map(_kind, paths)), None)] += paths
    return dict(by_kind)


def _trial_variables(variables: Iterable[str], prefix: str) -> dict[int, str]:
    """Variables by the clip number that ends their name; their stored order means nothing."""
    return {int(match[1]): name for name in variables if (match := re.fullmatch(rf"{prefix}(\d+)", name))}


def _numbered_sessions(paths: list[Path]) -> tuple[list[Session], list[str]]:
    """The sessions in order, and notes on any numbering that had to be assumed."""
    numbered = [path for path in paths if _owner(path).isdigit()]
    files = one_copy_each(numbered or paths, lambda path: (_owner(path), _date(path)), show=_shown)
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


def _missing(found: list[Session]) -> list[str | int]:
    """Single sessions that are absent, then whole subjects."""
    present = {(session.subject, session.number) for session in found}
    gaps = {subject: [n for n in (1, 2, 3) if (subject, n) not in present] for subject in _DATES}
    some_sessions = [f"{subject} (session {n})" for subject, gap in gaps.items() if len(gap) < 3 for n in gap]
    return [*some_sessions, *(subject for subject, gap in gaps.items() if len(gap) == 3)]


def _shown(path: Path) -> str:
    """The path for messages. The oldest release names its files after the participants."""
    return str(path if _owner(path).isdigit() else path.with_name(f"<name>_{_date(path)}.mat"))


def _owner(path: Path) -> str:
    return path.stem.partition("_")[0].lower().lstrip("0") or "0"


def _date(path: Path) -> str:
    return path.stem.partition("_")[2]


def _kind(path: Path) -> Kind | None:
    shapes = {}
    with suppress(UserError):  # the next file can tell; this one is reported if it turns out to be needed
        shapes = MatFile(path, _shown(path)).shapes()
    signals, features = _trial_variables(shapes, SIGNAL_PREFIX), _trial_variables(shapes, "de_[A-Za-z]+")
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
