"""Turning damaged files and wrong contents into short errors."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from emo_ssl.errors import UserError

FETCH_AGAIN = "Download or copy it again."
USE_ORIGINAL = "Use the file as it was distributed."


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
        else:
            problem = f"is truncated or is not {kind}{detail}. {FETCH_AGAIN}"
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
