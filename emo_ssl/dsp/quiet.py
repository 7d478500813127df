"""Keeping MNE's messages out of the terminal."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

_log_level = RLock()  # MNE has one for the whole process, and trials are prepared in threads


@contextmanager
def quiet_mne() -> Iterator[None]:
    import mne

    with _log_level, mne.use_log_level("error"):
        yield
