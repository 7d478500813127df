"""Writing files so that a kill or a second process never leaves them half-done."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from emo_ssl.console import say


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
    write_file(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False).encode())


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
        say(f"Waiting for another process that is {work}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
