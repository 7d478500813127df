"""Reading arrays from pickles without running them.

A pickle names the functions that rebuild it. Here NumPy's few names lead to stand-ins that only view bytes as
numbers, and any other name is refused, so nothing that a file asks for is ever imported or called.
"""

import pickle
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from emo_ssl.errors import UserError
from emo_ssl.readers.checks import parsing, truncated

_LONG_BYTES = 2**20


class _Forbidden(Exception):
    """The pickle holds the named thing, which is not an array of numbers."""


class _DType:
    def __init__(self, code: str | bytes, *_flags: object) -> None:
        self.dtype = np.dtype(code.decode() if isinstance(code, bytes) else code)
        if self.dtype.kind not in "fiub":
            raise _Forbidden(f"an array of {self.dtype.name}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Protocols 0 to 4 create an empty array, then set its state."""

    def __init__(self, *_placeholders: object) -> None:
        self.array = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, content = state[-4:]
        self.array = _view(content, dtype, shape, "F" if is_fortran else "C")


def _view(
    content: str | bytes,
    dtype: _DType,
    shape: tuple[int, ...],
    order: Any,
    axes: tuple[int, ...] | None = None,
) -> np.ndarray:
    """Protocol 5 calls this directly, with `axes` for an array that was transposed."""
    flat = np.frombuffer(_as_bytes(content) if isinstance(content, str) else content, dtype.dtype)
    return flat.reshape(shape).transpose(axes) if axes else flat.reshape(shape, order=order)


def _as_bytes(text: str, _encoding: str = "latin1") -> bytes:
    return text.encode("latin1")


_STAND_INS = {
    "numpy.dtype": _DType,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _view,
    "_codecs.encode": _as_bytes,
}


class _LongReadsIntoArrays:
    """A file whose samples go straight into an array. As bytes, those of a DEAP subject take four times as long."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.readline = file, file.readline

    def read(self, n_bytes: int) -> Any:
        if n_bytes < _LONG_BYTES:
            content: Any = self.file.read(n_bytes)
        else:
            content = np.empty(n_bytes, np.uint8).data
            content = content[: self.file.readinto(content)]  # type: ignore[attr-defined]
        if len(content) < n_bytes:
            raise EOFError
        return content


class _ArrayUnpickler(pickle._Unpickler):  # the one in C takes only bytes, and copies them
    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module}.{name}".replace("numpy._core.", "numpy.core.")  # renamed in NumPy 2
        if qualified not in _STAND_INS:
            raise _Forbidden(repr(qualified[:80]))
        return _STAND_INS[qualified]


def unpickle(file: BinaryIO, name: str) -> Any:
    """A NumPy array, or a dictionary of them, from Python 2 or 3."""
    try:
        content = _ArrayUnpickler(_LongReadsIntoArrays(file), encoding="bytes").load()  # for Python 2's `str`
    except Exception as error:
        if _lacks_its_end(file):
            raise truncated(name, "it lacks the mark that ends a pickle") from None
        if not isinstance(error, _Forbidden):
            raise
        raise UserError(
            f"{name} holds {error}, and only arrays of numbers are accepted. "
            "Nothing in it was run. Get the file from a source you trust."
        ) from None
    if not isinstance(content, dict):
        return _unwrapped(content)
    return {key.decode() if isinstance(key, bytes) else key: _unwrapped(value) for key, value in content.items()}


def read_array(path: Path) -> Any:
    with parsing(str(path), "a pickled array"), path.open("rb") as file:
        return unpickle(file, str(path))


def read_arrays(path: Path) -> dict[str, Any]:
    with parsing(str(path), "a pickled dictionary of arrays"), path.open("rb") as file:
        return dict(unpickle(file, str(path)).items())


def _unwrapped(value: Any) -> Any:
    return value.array if isinstance(value, _Array) else value


def _lacks_its_end(file: BinaryIO) -> bool:
    file.seek(0)
    if not file.read(2).startswith((pickle.PROTO, pickle.MARK + pickle.DICT)):
        return False
    file.seek(-1, 2)
    return file.read() != pickle.STOP
