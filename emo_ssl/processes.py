"""Child processes that leave Ctrl-C to their parent, and never outlive it.

joblib's and the standard library's pools cannot give each worker its own GPUs, report while a job runs, or lose one
worker without losing all.
"""

import atexit
import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from threading import Thread
from typing import Any


def threads_asked(default: int) -> int:
    """For each process, by OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() else default


class Child:
    """Runs `work(connection)`, where that is the other end of `self.connection`.

    A fork starts at once, with all that this process has loaded. It is safe only for work that uses no GPU and one
    thread, as in a DataLoader's workers.
    """

    def __init__(self, work: Callable[[Connection], None], *, fork: bool = False, env: Mapping[str, str]) -> None:
        from joblib.externals.loky.backend import get_context

        self.connection, theirs = multiprocessing.Pipe()
        lifeline, self._alive = multiprocessing.Pipe(duplex=False)  # the system closes it however this process ends
        with theirs, lifeline, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            if fork:
                arguments = (work, theirs, lifeline, self._alive, env)
                self._process: Any = multiprocessing.get_context("fork").Process(target=_be_fork, args=arguments)
            else:  # unlike spawn, loky needs no importable main module, and can send a notebook's classes
                self._process = get_context("loky").Process(target=_be_child, args=(work, theirs, lifeline), env=env)
            self._process.start()

    def end(self, patience_s: float = 0) -> None:
        self._process.join(patience_s)
        if self._process.is_alive():
            os.kill(self._process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
            self._process.join()
        self.connection.close()
        self._alive.close()


def _be_fork(
    work: Callable[[Connection], None], parent: Connection, lifeline: Connection, alive: Connection, env: dict[str, str]
) -> None:
    alive.close()
    os.environ |= env
    atexit._clear()  # the parent's, which would remove its temporary files
    _be_child(work, parent, lifeline)


def _be_child(work: Callable[[Connection], None], parent: Connection, lifeline: Connection) -> None:
    def exit_with_the_parent() -> None:  # whose locks are then free, so nothing may train on
        wait([lifeline])
        os._exit(1)

    for name in ("SIGINT", "SIGTERM", "SIGUSR2"):  # these reach the parent too, and it decides
        with suppress(AttributeError):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    Thread(target=exit_with_the_parent, daemon=True).start()
    work(parent)
    atexit._run_exitfuncs()  # W&B completes its files there
    os._exit(0)  # taking torch apart would last most of a second
