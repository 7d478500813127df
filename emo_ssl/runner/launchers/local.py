"""Folds side by side on this machine, in joblib's worker processes."""

import os
import signal
import warnings
from collections.abc import Iterable, Sequence
from contextlib import closing, redirect_stdout, suppress
from functools import cache
from itertools import cycle
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import PositiveInt

from emo_ssl.console import say
from emo_ssl.errors import UserError
from emo_ssl.runner.launchers.base import Job, Launcher, Needs, Outcomes, attempt

_seat: BaseFileLock | None = None  # held for as long as the worker lives


class Local(Launcher):
    workers: PositiveInt | None = None

    def train(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        from joblib import Parallel, cpu_count, delayed
        from joblib.externals.loky.process_executor import TerminatedWorkerError

        from emo_ssl.inference.network import choose_device

        jobs, kind = list(jobs), choose_device(needs.accelerator).type
        gpus = _gpu_groups(needs.devices) if kind == "cuda" else []
        room = {"cuda": len(gpus), "mps": 1, "cpu": cpu_count(only_physical_cores=True) // needs.devices}[kind]
        n_workers = min(self.workers or room, len(jobs))
        if n_workers < 2:
            yield from ((job, attempt(job)) for job in jobs)
            return

        say(f"{len(jobs)} folds on {n_workers} workers. Logs: {needs.logs}", always=True)
        needs.logs.mkdir(parents=True, exist_ok=True)
        seats = [gpus[number % len(gpus)] if gpus else None for number in range(n_workers)]
        workers = Parallel(
            n_workers,
            backend="loky",
            return_as="generator_unordered",
            batch_size=1,
            initializer=_start_worker,
            initargs=(_lifeline()[0], _seat_folder(tuple(seats)).name, seats),
        )
        outcomes = workers(delayed(_logged)(job, needs.logs.resolve(), Path.cwd()) for job in jobs)
        try:
            with warnings.catch_warnings(), closing(outcomes):
                warnings.filterwarnings("ignore", module="joblib")  # about the jobs that Ctrl-C cancels
                yield from outcomes
        except TerminatedWorkerError as error:
            raise UserError(
                f"A worker was killed, perhaps for lack of memory. Lower launcher.workers (now {n_workers}); "
                "finished epochs are kept."
            ) from error


def _gpu_groups(size: int) -> list[str]:
    """This process's GPUs in groups of `size`, each as a value for CUDA_VISIBLE_DEVICES."""
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in range(count)]
    return [",".join(names[first : first + size]) for first in range(0, count - size + 1, size)]


@cache
def _seat_folder(seats: tuple[str | None, ...]) -> TemporaryDirectory[str]:
    """The same for the same seats, so that joblib reuses its workers."""
    return TemporaryDirectory(ignore_cleanup_errors=True)  # Windows cannot delete a lock that a worker still holds


@cache
def _lifeline() -> tuple[Connection, Connection]:
    """A pipe on which nothing is sent. The system closes its writing end when this process ends, however it does."""
    return Pipe(duplex=False)


def _start_worker(lifeline: Connection, folder: str, seats: Sequence[str | None]) -> None:
    def exit_with_the_parent() -> None:
        wait([lifeline])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which ends its workers
    Thread(target=exit_with_the_parent, daemon=True).start()
    _take_seat(folder, seats)


def _take_seat(folder: str, seats: Sequence[str | None]) -> None:
    """Give a new worker its GPUs. joblib replaces workers at times, and a lock passes the seat to the successor."""
    global _seat
    for number, gpus in cycle(enumerate(seats)):
        with suppress(Timeout):
            _seat = FileLock(Path(folder, str(number)))
            _seat.acquire(timeout=0.01)
            if gpus:
                os.environ["CUDA_VISIBLE_DEVICES"] = gpus
            return


def _logged(job: Job, logs: Path, directory: Path) -> tuple[Job, Any]:
    os.chdir(directory)  # a reused worker would stay where it was started
    with (logs / f"{job}.log").open("a", encoding="utf-8") as log, redirect_stdout(log):
        return job, attempt(job)
