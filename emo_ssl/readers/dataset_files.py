"""Finding a dataset's files wherever its owner has put them."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

from pydantic import field_validator

from emo_ssl.errors import UserError
from emo_ssl.names import listing, natural_key, plain_text
from emo_ssl.readers.base import Reader
from emo_ssl.readers.checks import parsing, refuse_archive

_NUMBERED = r"( ?\(\d+\)|-\d{3})"  # as in "s01 (1).dat" and "s01-003.dat"
MAX_DEPTH = 6  # folders below the root
MAX_ENTRIES = 200_000  # files and folders seen in one search

# Hidden files, the Mac's "._s01.dat" and its folder in zip archives, and Excel's lock files.
_LITTER = (".", "__MACOSX", "~$")
_EYE_FOLDER = re.compile(r"eye_.*(features?|smooth|data)", re.IGNORECASE)

Key = TypeVar("Key", bound=Hashable)
_GENERIC = {
    *("all", "bids", "data", "dataset", "datasets", "eeg", "files", "index", "labels", "list", "manifest", "metadata"),
    *("participant", "raw", "rawdata", "recordings", "sub", "subject", "table", "trials"),
    *("desktop", "documents", "downloads", "mnt", "scratch", "tmp"),
}


class FileReader(Reader):
    """A reader of files under `root`."""

    root: Path | None = None

    wanted: ClassVar[str]  # completes "Found no ..."
    how_to_get: ClassVar[str]

    @field_validator("root")
    @classmethod
    def _expand_home(cls, root: Path | None) -> Path | None:
        # Path.expanduser would raise for an unknown "~name"; this leaves it to be reported as missing.
        return root and Path(os.path.expanduser(root))  # noqa: PTH111

    def existing_root(self) -> Path:
        if self.root is None:
            raise self._no_data("data.root is not set.")
        if not os.path.exists(self.root):  # noqa: PTH110 - Path.exists raises inside a locked folder
            raise self._no_data(f"data.root does not exist: {self.root}")
        refuse_archive(self.root)
        return self.root.absolute()

    def folder(self) -> Path:
        """Where to search. One of the dataset's files stands for the folder that holds it."""
        root = self.existing_root()
        return root if root.is_dir() else root.parent

    def not_found(self) -> UserError:
        archives = find_files(self.folder(), r".*\.(zip|7z|rar|tar|tgz|tar\.gz)")
        hint = f" {archives[0]} is an archive: unpack it." if archives else ""
        return self._no_data(f"Found no {self.wanted} in {self.folder()} or {MAX_DEPTH} levels below it.{hint}")

    def _no_data(self, cause: str) -> UserError:
        return UserError(
            f"{cause}\n{self.how_to_get}\n"
            f"Then pass data.root=PATH, the place of the {self.wanted}.\n"
            "To try the framework without any data, pass data=synthetic."
        )


def dataset_name(place: Path, subjects: Collection[str]) -> str | None:
    """The last part of `place` that says more than "data" or "trials". None if that could be a person's name.

    One person's data are often filed under their name, and a home folder is.
    """
    place, home = Path(os.path.normpath(place)), Path.home()
    people = {word for name in (*subjects, home.name) for word in _words(name) if len(word) > 2} - _GENERIC
    for path in (place, *place.parents[:2]) if len(subjects) > 1 else ():
        if _words(path.name) & people or home.is_relative_to(path) or path.parent.name.lower() in ("home", "users"):
            return None
        if _words(path.name) - _GENERIC:
            return path.name[:40]
    return None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", plain_text(re.sub("(?<=[a-z])(?=[A-Z])", " ", name))))


class SignalsOrFeatures(FileReader):
    """A dataset whose authors distribute both its signals and their DE features."""

    features: str | None = None  # None reads the signals

    known_as: ClassVar[str]
    signals_folder: ClassVar[str]
    features_folder: ClassVar[str]
    usual_features: ClassVar[str] = "de"

    def other_release_only(self) -> UserError:
        if self.features:
            return UserError(
                f"{self.folder()} holds {self.known_as}'s signals but not its {self.features_folder}. "
                "Point data.root at those, or pass data.features=null to use the signals."
            )
        return UserError(
            f"{self.folder()} holds {self.known_as}'s features but not its {self.signals_folder}. Point data.root at "
            f"that, or pass data.features={self.usual_features} with a method that works on features."
        )


def find_files(folder: Path, pattern: str, depth: int = MAX_DEPTH) -> list[Path]:
    """Files whose whole name matches `pattern` in any letter case, the shallowest first."""
    found: list[Path] = []
    visited: set[Path] = set()  # links can lead to a folder twice, or in a circle
    entries = 0
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        if here.resolve() in visited:
            subfolders.clear()
            continue
        visited.add(here.resolve())
        entries += len(subfolders) + len(names)
        if entries > MAX_ENTRIES:
            raise UserError(
                f"{folder} holds over {MAX_ENTRIES:,} files, too many to search. "
                "Point data.root at the dataset's own folder."
            )
        at_bottom = len(here.relative_to(folder).parts) >= depth
        subfolders[:] = [] if at_bottom else sorted(_without_litter(subfolders))
        found += [here / name for name in _without_litter(names) if re.fullmatch(pattern, name, re.I)]
    found = [path for path in found if os.path.isfile(path)]  # noqa: PTH113 - a broken link is a missing file
    return sorted(found, key=lambda path: (len(path.parts), natural_key(str(path))))


def find_downloads(folder: Path, pattern: str) -> list[Path]:
    """As `find_files`, and where a name is absent, the file that a browser or Google Drive has numbered."""
    found = find_files(folder, rf"{pattern}|.+{_NUMBERED}\.\w+")
    plain = {path: path.with_stem(published_stem(path)) for path in found}
    return [
        path
        for path, own in plain.items()
        if re.fullmatch(pattern, own.name, re.I) and (own == path or own not in plain)
    ]


def published_stem(path: Path) -> str:
    return re.sub(f"(?<=.){_NUMBERED}$", "", path.stem)


def _without_litter(names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith(_LITTER)]


def one_copy_each(
    paths: Iterable[Path], key: Callable[[Path], Key], show: Callable[[Path], str] = str
) -> dict[Key, Path]:
    """The first file for each key. An archive unpacked twice is harmless; rival versions are refused."""
    chosen: dict[Key, Path] = {}
    for path in paths:
        first = chosen.setdefault(key(path), path)
        with parsing(show(path), "readable"):
            is_copy = first == path or filecmp.cmp(first, path)
        if not is_copy:
            raise UserError(
                f"{show(first)} and {show(path)} are different versions of one recording. "
                "Point data.root at a folder that holds only one of them."
            )
    return chosen


def by_folder(paths: Iterable[Path]) -> list[list[Path]]:
    """Each folder's files, with those of its numbered folders. Eye movements, under the same names, are skipped."""
    groups = defaultdict(list)
    for path in paths:
        groups[path.parent.parent if path.parent.name.isdigit() else path.parent].append(path)
    return [own for folder, own in groups.items() if not _EYE_FOLDER.fullmatch(folder.name)]


def missing_note(what: str, missing: Sequence[object]) -> tuple[str, ...]:
    """The note on a partial download, or none for a whole one."""
    return (f"Partial download: no {what} {listing(missing)}.",) if missing else ()
