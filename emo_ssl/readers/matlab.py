"""Reading MAT files of any version, one variable at a time."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emo_ssl.errors import UserError
from emo_ssl.readers.checks import FETCH_AGAIN, parsing, truncated

_HEADER_BYTES = 128
_HDF5 = 2  # SciPy's major version number for MAT v7.3


@dataclass(frozen=True)
class MatFile:
    path: Path
    name: str  # stands for the path in errors, because some paths hold a participant's name

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Every variable's shape, from the headers alone."""
        from pymatreader import whosmat

        with self._parsing():
            self.refuse_truncated()
            return {variable: shape for variable, shape, _ in whosmat(self.path)}

    def load(self, variable: str) -> Any:
        """One variable: structs as dictionaries, cells as sequences, and no axes of length one."""
        from pymatreader import read_mat
        from scipy.io import loadmat
        from scipy.io.matlab import matfile_version

        with self._parsing(), self.path.open("rb") as file:
            self.refuse_truncated()
            if matfile_version(file)[0] == _HDF5:
                content = read_mat(self.path, variable_names=[variable])
            else:  # read_mat would copy every array, doubling DREAMER's 2 GB
                content = loadmat(file, variable_names=[variable], simplify_cells=True)
        if variable not in content:
            raise UserError(f"{self.name} has no variable '{variable}': it is another file. {FETCH_AGAIN}")
        return content[variable]

    def refuse_truncated(self) -> None:
        """SciPy lists the variables that begin before the end without a word. Each states its length."""
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            head = file.read(_HEADER_BYTES)
            end = _HEADER_BYTES if head.startswith(b"MATLAB") else 0
            while head.endswith(b"\0\1IM") and end < size:  # version 5, little-endian
                file.seek(end + 4)
                end += 8 + int.from_bytes(file.read(4), "little")
        if end > size:
            raise truncated(self.name, "it ends within a variable")

    def _parsing(self) -> AbstractContextManager[None]:
        return parsing(self.name, "a MAT file")
