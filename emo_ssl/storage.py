"""Files that no kill or second process leaves half-written, and CSV in which the user's text stays text."""

from __future__ import annotations

import csv
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from emo_ssl.console import say

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that begins like a formula, unless a quote comes first. Numbers are left alone.
_FORMULA = r"'*(?![+-]\d+\.?\d*$)[=+\-@\t\r]"


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """Yield a draft's path; it replaces `path` if the block succeeds. One writer at a time per path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_file(path: Path, content: bytes) -> None:
    with atomically(path) as draft:
        draft.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_file(path, json_bytes(content))


def json_bytes(content: Any) -> bytes:
    return json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False).encode()


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


@contextmanager
def exclusively(lock_file: Path, work: str) -> Iterator[None]:
    """Hold a lock that the system frees when its process dies."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say(f"Waiting for another process that is {work}", always=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def csv_bytes(table: pd.DataFrame) -> bytes:
    import pandas as pd  # --help should not wait for it

    text_columns = [name for name in table if not pd.api.types.is_numeric_dtype(table[name])]
    quoted = {name: table[name].map({cell: _as_text(cell) for cell in table[name].unique()}) for name in text_columns}
    return table.assign(**quoted).rename(columns=_as_text).to_csv(index=False, lineterminator="\n").encode()


def csv_row(cells: Iterable[object]) -> bytes:
    """One line of such a table, for one that grows."""
    csv.writer(line := StringIO(), lineterminator="\n").writerow(map(_as_text, cells))
    return line.getvalue().encode()


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell


def read_csv(path: Path, text_columns: Sequence[str]) -> pd.DataFrame:
    """The table that `csv_bytes` was given; "01" and "NA" stay as they are in `text_columns`."""
    import pandas as pd

    table = pd.read_csv(path, dtype=dict.fromkeys(text_columns, str), keep_default_na=False)
    for name in text_columns:  # few distinct cells, in many rows
        table[name] = table[name].map({cell: re.sub(f"^'(?={_FORMULA})", "", cell) for cell in table[name].unique()})
    return table
