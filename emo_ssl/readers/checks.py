"""Turning damaged files and wrong contents into short errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from emo_ssl.errors import UserError

FETCH_AGAIN = "Download or copy it again."
USE_ORIGINAL = "Use the file as it was distributed."
_ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz")
_READ_COMPRESSED = (".fif.gz", ".xdf.gz")
_POINTERS = (b"/annex/objects/", b"version https://git-lfs")
_RAN_OUT = re.compile("truncated|could not read bytes|did not read any bytes|ran out of input", re.IGNORECASE)


def truncated(name: object, evidence: str) -> UserError:
    return UserError(f"{name} is truncated: {evidence}. {FETCH_AGAIN}")


def refuse_archive(path: Path) -> None:
    name = path.name.lower()
    if name.endswith(_ARCHIVES) and not name.endswith(_READ_COMPRESSED) and path.is_file():
        raise UserError(f"{path} is an archive: unpack it, and name what it holds.")


def refuse_stand_in(path: Path) -> None:
    """Refuse what only stands for a file: an archive, an empty file, or a link to content that was never fetched."""
    refuse_archive(path)
    start = b"" if path.is_symlink() and not path.exists() else None
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(32)
        if not start:
            raise UserError(f"{path} is empty. {FETCH_AGAIN}")
    if start is not None and (not start or start.startswith(_POINTERS)):
        raise UserError(f"{path} links to content that is not fetched yet. Run datalad get, dvc pull or git lfs pull.")


@contextmanager
def parsing(name: str, kind: str, *, quote_library: bool = False) -> Iterator[None]:
    """Report whatever a parser raises on a bad file. Its own words may hold the path, so they are opt-in."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # parsers raise every type there is on arbitrary bytes
        words = str(error).partition("\n")[0][:200] if quote_library else ""
        detail = f" ({words})" if words else ""
        if isinstance(error, MemoryError):
            problem = "is damaged, or too large for the free memory."
        elif isinstance(error, PermissionError | FileNotFoundError):
            problem = f"cannot be opened{detail}. Check that it is all there and that you may read it."
        elif isinstance(error, EOFError) or _RAN_OUT.search(str(error)):
            problem = f"is truncated{detail}. {FETCH_AGAIN}"
        else:
            problem = f"is damaged or is not {kind}{detail}. {FETCH_AGAIN}"
        raise UserError(f"{name} {problem}") from None


def numbers(value: object, shape: tuple[int | str, ...], where: str) -> np.ndarray:
    """`value` as float64. In `shape`, a word stands for an axis of any length."""
    expected = f"({', '.join(map(str, shape))})"
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "fiu":
        raise UserError(f"{where} should be an array of numbers shaped {expected}. {USE_ORIGINAL}")
    fits = value.ndim == len(shape) and all(
        isinstance(wanted, str) or wanted == length for wanted, length in zip(shape, value.shape, strict=True)
    )
    if not fits:
        raise UserError(f"{where} has shape {value.shape}, not {expected}. {USE_ORIGINAL}")
    return value.astype(np.float64, copy=False)
