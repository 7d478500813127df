"""The rule for every command: it moves, replaces or removes only files that it wrote."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import file_digest, sha256
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from pydantic import TypeAdapter

from emo_ssl.errors import UserError
from emo_ssl.storage import exclusively, read_json, write_file, write_json


@dataclass(frozen=True)
class Outputs:
    """One command's files in a folder. A file is its own while it matches the digest in the command's inventory."""

    folder: Path
    command: str
    option: str  # with which the user chooses another place

    def require_free(self, *names: str) -> None:
        """Refuse unless writing these relative paths would lose nothing of the user's."""
        inventory = self._inventory()
        for name in names:
            path = self.folder / name
            for parent in filter(Path.is_file, path.parents):
                raise UserError(f"{parent} is a file. Move it, or choose another place with {self.option}.")
            is_empty = path.is_file() and not path.stat().st_size  # as mktemp leaves it
            if (path.exists() or path.is_symlink()) and not is_empty and not self._own_digest(name, inventory):
                raise UserError(
                    f"{path} was not written by this command, or has been edited since. "
                    f"Move it, or choose another place with {self.option}."
                )

    def write(self, files: Mapping[str, bytes], *, remove_others: bool = False) -> None:
        """`files` by relative path; with `remove_others`, what the command wrote here earlier goes."""
        with self.held():
            self.require_free(*files)
            inventory = self._inventory()
            written = {name: [sha256(content).hexdigest()] for name, content in files.items()}
            # If the writing is cut short, both the old and the new contents still count as the command's.
            write_json(self._file, inventory | {name: [*inventory.get(name, ()), *written[name]] for name in files})
            for name, content in files.items():
                if [self._own_digest(name, inventory)] != written[name]:
                    write_file(self.folder / name, content)
            for name in inventory.keys() - files.keys() if remove_others else ():
                if self._own_digest(name, inventory):
                    (self.folder / name).unlink()
            write_json(self._file, written if remove_others else inventory | written)

    def claim(self, record: str, keys: Iterable[str], patterns: Iterable[str]) -> dict[str, Any] | None:
        """For files that many processes write: a JSON record with these keys vouches for all that match `patterns`.

        Returns that record. Without one, those names must be free.
        """
        with suppress(OSError, ValueError):
            if isinstance(content := read_json(self.folder / record), dict) and content.keys() >= set(keys):
                return content
        self.require_free(record, *(path.relative_to(self.folder).as_posix() for path in self._matching(patterns)))
        return None

    @contextmanager
    def rewriting(self, *names: str) -> Iterator[None]:
        """For claimed files that the block may write again: refuse if one was edited since it was last written."""
        self.require_free(*(name for name in names if name in self._inventory()))
        self._file.unlink(missing_ok=True)  # so that a kill leaves no outdated digest
        try:
            yield
        finally:
            present = (name for name in names if (self.folder / name).is_file())
            write_json(self._file, {name: [_digest_of(self.folder / name)] for name in present})

    def set_aside(self, patterns: Iterable[str]) -> Path:
        """Move claimed files to a new folder in previous/, which is returned."""
        (self.folder / "previous").mkdir(exist_ok=True)
        aside = Path(mkdtemp(prefix=time.strftime("%Y-%m-%d_%H-%M-%S_"), dir=self.folder / "previous"))
        aside.chmod(self.folder.stat().st_mode)
        for path in self._matching(patterns):
            inside = path.relative_to(self.folder)
            (aside / inside.parent).mkdir(parents=True, exist_ok=True)
            path.rename(aside / inside)
            with suppress(OSError):  # unless other files lie there
                for parent in inside.parents[:-1]:
                    (self.folder / parent).rmdir()
        return aside

    @contextmanager
    def held(self) -> Iterator[None]:
        with exclusively(self._file.with_suffix(".lock"), f"writing to {self.folder}"):
            yield

    @property
    def _file(self) -> Path:
        return self.folder / f".emo_ssl_{self.command}.json"

    def _matching(self, patterns: Iterable[str]) -> list[Path]:
        return list(dict.fromkeys(path for pattern in patterns for path in self.folder.glob(pattern)))

    def _inventory(self) -> dict[str, list[str]]:
        try:
            inventory = TypeAdapter(dict[str, list[str]]).validate_json(self._file.read_bytes())
        except (OSError, ValueError):
            return {}
        return {name: digests for name, digests in inventory.items() if _lies_inside(Path(name))}

    def _own_digest(self, name: str, inventory: Mapping[str, list[str]]) -> str | None:
        if name not in inventory or not (self.folder / name).is_file():
            return None
        digest = _digest_of(self.folder / name)
        return digest if digest in inventory[name] else None


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _lies_inside(path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts
