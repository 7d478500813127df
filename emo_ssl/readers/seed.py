"""SEED (Zheng and Lu, 2015) and SEED-IV (Zheng et al., 2019): 15 subjects watch film clips in three sessions.

Both name their signals and their features like 1_20131027.mat, and people sort those into folders by subject or by
session. So the dataset and the kind of file come from its variables, and the session from its date.
"""

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

from emo_ssl.dsp import caps
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.base import Annotations, Catalog, Labels, Source, Trial
from emo_ssl.readers.checks import FETCH_AGAIN, numbers
from emo_ssl.readers.dataset_files import (
    SignalsOrFeatures,
    by_folder,
    find_downloads,
    missing_note,
    one_copy_each,
    published_stem,
)
from emo_ssl.readers.labels import clip_codes, find_label_file, named_labels
from emo_ssl.readers.matlab import MatFile

SESSIONS = (1, 2, 3)
BANDS = ((1.0, 4.0), (4.0, 8.0), (8.0, 14.0), (14.0, 31.0), (31.0, 50.0))
SEED_CODES = (1, 0, -1, -1, 0, 1, -1, 0, 1, 1, 0, -1, 0, 1, -1)
SEED_IV_CODES = {
    1: (1, 2, 3, 0, 2, 0, 0, 1, 0, 1, 2, 1, 1, 1, 2, 3, 2, 2, 3, 3, 0, 3, 0, 3),
    2: (2, 1, 3, 0, 0, 2, 0, 2, 3, 3, 2, 3, 2, 0, 1, 1, 2, 1, 0, 3, 0, 1, 3, 1),
    3: (1, 2, 2, 1, 3, 3, 3, 1, 1, 2, 1, 0, 2, 3, 3, 0, 2, 3, 0, 0, 2, 0, 1, 0),
}

Kind = Literal["signals", "features", "4 s features"]
Notes = tuple[str, ...]

_RATES: dict[Kind, float] = {"signals": 200, "features": 1, "4 s features": 0.25}  # Hz
_SIGNAL_PREFIX = r".*eeg"  # the subject's initials come first
_FIRST_CLIP_IN_4_S_STEPS = (58, 59)  # SEED's lasts 235 s

# The published recording dates by subject. They number the sessions of a partial download.
_SEED_DATES = {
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
_SEED_IV_DATES = {
    1: ("20160518", "20161125", "20161126"),
    2: ("20150915", "20150920", "20151012"),
    3: ("20150919", "20151018", "20151101"),
    4: ("20151111", "20151118", "20151123"),
    5: ("20160406", "20160413", "20160420"),
    6: ("20150507", "20150511", "20150512"),
    7: ("20150715", "20150717", "20150721"),
    8: ("20151103", "20151110", "20151117"),
    9: ("20151028", "20151119", "20151209"),
    10: ("20151014", "20151021", "20151023"),
    11: ("20150916", "20150921", "20151011"),
    12: ("20150725", "20150804", "20150807"),
    13: ("20151115", "20151125", "20161130"),
    14: ("20151205", "20151208", "20151215"),
    15: ("20150508", "20150514", "20150527"),
}


class SEEDFamily(SignalsOrFeatures):
    """What the laboratory's datasets share: a cap, three sessions, and clips that decide the emotion."""

    target: Literal["emotion"] = "emotion"

    n_subjects: ClassVar[int] = 15
    emotions: ClassVar[Mapping[int, str]]  # by their codes

    def labels(self, annotations: Sequence[Annotations]) -> Labels:
        return named_labels([trial["emotion"] for trial in annotations], tuple(self.emotions.values()))

    def partial_note(self, present: Collection[tuple[int, int]]) -> Notes:
        """From each subject and session that is there: single sessions that are absent, then whole subjects."""
        subjects = range(1, self.n_subjects + 1)
        gaps = {subject: [n for n in SESSIONS if (subject, n) not in present] for subject in subjects}
        sessions = [f"{subject} (session {n})" for subject, gap in gaps.items() if len(gap) < 3 for n in gap]
        return missing_note("file for subjects", [*sessions, *(n for n, gap in gaps.items() if len(gap) == 3)])


class _DatedFiles(SEEDFamily):
    """A MAT file for each subject and date, with a variable for each clip."""

    features: Literal["de_LDS", "de_movingAve"] | None = None

    usual_features: ClassVar = "de_LDS"
    dates: ClassVar[Mapping[int, Sequence[str]]]
    passband: ClassVar[tuple[float, float] | None] = None

    def catalog(self) -> Catalog:
        kind, paths = self._files()
        sessions, notes = self._sessions(paths)
        codes, label_notes = self._codes(next(iter(sessions.values())).parent)
        sources = tuple(
            Source(
                f"subject {subject}, session {session}",
                (path,),
                {"subject": subject, "session": session, "codes": codes[session]},
                str(subject),
            )
            for (subject, session), path in sessions.items()
        )
        passband, bands = (None, BANDS) if self.features else (self.passband, None)
        return Catalog(
            sources, caps.SEED, _RATES[kind], passband, bands, self.partial_note(sessions) + notes + label_notes
        )

    def read(self, source: Source, catalog: Catalog) -> Iterator[Trial]:
        file, session, codes = _mat_file(source.paths[0]), source.details["session"], source.details["codes"]
        variables = _trial_variables(file.shapes(), self.features or _SIGNAL_PREFIX)
        if absent := [clip for clip in range(1, len(codes) + 1) if clip not in variables]:
            raise UserError(
                f"{file.name} has no {self.features or 'signals'} for clips {listing(absent)}: "
                f"it is incomplete or is another file. {FETCH_AGAIN}"
            )
        shape = (len(caps.SEED), "steps", len(BANDS)) if self.features else (len(caps.SEED), "samples")
        for clip, code in enumerate(codes, start=1):
            stimulus, is_tested = self._clip(session, clip)
            yield Trial(
                subject=str(source.details["subject"]),
                session=str(session),
                number=clip,
                stimulus=stimulus,
                annotations={"emotion": self.emotions[code]},
                signal=numbers(file.load(variables[clip]), shape, f"{file.name}: clip {clip}"),
                sfreq=catalog.sfreq,
                standard_test=is_tested,
            )

    def folder(self) -> Path:
        """A file in a folder of one subject or session stands for that folder's siblings too."""
        folder = super().folder()
        return folder.parent if folder.name.isdigit() and self.existing_root().is_file() else folder

    @abstractmethod
    def _codes(self, folder: Path) -> tuple[Mapping[int, Sequence[int]], Notes]:
        """Each clip's emotion, by session."""

    @abstractmethod
    def _clip(self, session: int, clip: int) -> tuple[str, bool]:
        """Its stimulus, and whether the standard split tests on it."""

    @abstractmethod
    def _unpublished_sessions(self, subject: int, paths: Sequence[Path]) -> tuple[list[int], Notes]:
        """The sessions of a subject's files, in the order of their dates, where those are not the published ones."""

    def _files(self) -> tuple[Kind, list[Path]]:
        found: dict[tuple[str, Kind] | None, list[Path]] = defaultdict(list)  # None: nothing could be recognised
        for paths in by_folder(find_downloads(self.folder(), r"(\d+|[a-z]+)_\d{8}\.mat")):
            found[next(filter(None, map(_dataset_and_kind, paths)), None)] += paths
        usable: tuple[Kind, ...] = ("features", "4 s features") if self.features else ("signals",)
        for kind in usable:
            if (self.known_as, kind) in found:
                return kind, found[self.known_as, kind]
        if None in found:  # reading them will say what is wrong
            return usable[0], found[None]
        datasets = {key[0] for key in found if key}
        if self.known_as in datasets:
            raise self.other_release_only()
        for other in datasets:
            raise UserError(
                f"The files in {self.folder()} have the clips of {other}, not of {self.known_as}. "
                f"Pass data={other.lower().replace('-', '_')}, or point data.root at {self.known_as} itself."
            )
        raise self.not_found()

    def _sessions(self, paths: list[Path]) -> tuple[dict[tuple[int, int], Path], Notes]:
        """The file of each subject and session in order, and notes on any numbering that had to be assumed."""
        numbered = [path for path in paths if _owner(path).isdigit()]
        files = one_copy_each(numbered or paths, lambda path: (_owner(path), _date(path)), show=_shown)
        dates_of = defaultdict(list)
        for owner, date in sorted(files):
            dates_of[owner].append(date)
        subject_of, notes = self._subject_numbers(dates_of)

        found: dict[tuple[int, int], Path] = {}
        for owner, dates in dates_of.items():
            subject, own = subject_of[owner], [files[owner, date] for date in dates]
            published = self.dates.get(subject, ())
            if set(dates) <= set(published):
                sessions = [published.index(date) + 1 for date in dates]
            else:
                sessions, assumed = self._unpublished_sessions(subject, own)
                notes += assumed
            found |= {(subject, session): path for session, path in zip(sessions, own, strict=True)}
        return dict(sorted(found.items())), notes

    def _subject_numbers(self, dates_of: dict[str, list[str]]) -> tuple[dict[str, int], Notes]:
        """Files named after participants are matched to today's numbers by their dates."""
        if all(owner.isdigit() for owner in dates_of):
            return {owner: int(owner) for owner in dates_of}, ()
        matched = {}
        for owner, dates in dates_of.items():
            candidates = [subject for subject, published in self.dates.items() if set(dates) <= set(published)]
            if len(candidates) == 1:
                matched[owner] = candidates[0]
        if len(set(matched.values())) == len(dates_of):
            return matched, ()
        alphabetical = {owner: number for number, owner in enumerate(sorted(dates_of), start=1)}
        return alphabetical, ("The files carry no subject numbers, so subjects are numbered alphabetically.",)


class SEED(_DatedFiles):
    """Every session shows the same 15 clips."""

    known_as: ClassVar = "SEED"
    wanted: ClassVar = "SEED files (1_20131027.mat, ...)"
    how_to_get: ClassVar = "SEED is licensed: request it at https://bcmi.sjtu.edu.cn/home/seed/"
    signals_folder: ClassVar = "Preprocessed_EEG"
    features_folder: ClassVar = "ExtractedFeatures"
    emotions: ClassVar = {-1: "negative", 0: "neutral", 1: "positive"}
    dates: ClassVar = _SEED_DATES
    passband: ClassVar = (0.0, 75.0)

    def _codes(self, folder: Path) -> tuple[Mapping[int, Sequence[int]], Notes]:
        notes: Notes
        codes, notes = list(SEED_CODES), ("There is no label.mat, so the published label order is used.",)
        if path := find_label_file(r"label\.mat", folder):
            codes, notes = clip_codes(MatFile(path, str(path)), "label", SEED_CODES)
        return defaultdict(lambda: codes), notes

    def _clip(self, session: int, clip: int) -> tuple[str, bool]:
        return str(clip), clip > 9

    def _unpublished_sessions(self, subject: int, paths: Sequence[Path]) -> tuple[list[int], Notes]:
        note = f"Subject {subject}'s sessions are numbered by the order of their dates."
        return list(range(1, len(paths) + 1)), () if len(paths) == len(SESSIONS) else (note,)


class SEED_IV(_DatedFiles):
    """Each session has 24 clips of its own, so a wrong session would give wrong labels."""

    known_as: ClassVar = "SEED-IV"
    wanted: ClassVar = "SEED-IV files (1/1_20160518.mat, ...)"
    how_to_get: ClassVar = "SEED-IV is licensed: request it at https://bcmi.sjtu.edu.cn/home/seed/"
    signals_folder: ClassVar = "eeg_raw_data"
    features_folder: ClassVar = "eeg_feature_smooth"
    emotions: ClassVar = dict(enumerate(("neutral", "sad", "fear", "happy")))
    dates: ClassVar = _SEED_IV_DATES

    def _codes(self, folder: Path) -> tuple[Mapping[int, Sequence[int]], Notes]:
        return SEED_IV_CODES, ()  # the download has them only in the prose of ReadMe.txt

    def _clip(self, session: int, clip: int) -> tuple[str, bool]:
        codes = SEED_IV_CODES[session]
        return f"{session}-{clip}", codes[clip:].count(codes[clip - 1]) < 2  # each emotion's last two clips

    def _unpublished_sessions(self, subject: int, paths: Sequence[Path]) -> tuple[list[int], Notes]:
        folders = [path.parent.name for path in paths]
        if len({*folders} & {*map(str, SESSIONS)}) < len(paths):
            raise UserError(
                f"Subject {subject}'s files, such as {_shown(paths[0])}, do not all have SEED-IV's published dates, so "
                "their sessions and labels are unknown. Put each in the folder of its session: 1, 2 or 3."
            )
        return list(map(int, folders)), (f"Subject {subject}'s sessions are numbered by their folders.",)


def _dataset_and_kind(path: Path) -> tuple[str, Kind] | None:
    shapes = {}
    with suppress(UserError):  # the next file can tell; this one is reported if it turns out to be needed
        shapes = _mat_file(path).shapes()
    signals, features = _trial_variables(shapes, _SIGNAL_PREFIX), _trial_variables(shapes, "de_[A-Za-z]+")
    if max([*signals, *features], default=0) > len(SEED_CODES):
        return SEED_IV.known_as, "4 s features" if features else "signals"
    if 1 in features:
        steps = shapes[features[1]][1]
        in_4_s_steps = steps in _FIRST_CLIP_IN_4_S_STEPS or any(f.name.endswith("_4s") for f in path.parents[:2])
        return SEED.known_as, "4 s features" if in_4_s_steps else "features"
    return (SEED.known_as, "signals") if signals else None


def _trial_variables(variables: Iterable[str], prefix: str) -> dict[int, str]:
    """Variables by the clip number that ends their name; their stored order means nothing."""
    return {int(match[1]): name for name in variables if (match := re.fullmatch(rf"{prefix}(\d+)", name))}


def _mat_file(path: Path) -> MatFile:
    return MatFile(path, _shown(path))


def _shown(path: Path) -> str:
    """The path for messages. The oldest releases name their files after the participants."""
    return str(path if _owner(path).isdigit() else path.with_name(f"<name>_{_date(path)}.mat"))


def _owner(path: Path) -> str:
    return published_stem(path).partition("_")[0].lower().lstrip("0") or "0"


def _date(path: Path) -> str:
    return published_stem(path).partition("_")[2]
