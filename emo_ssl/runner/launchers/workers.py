"""Jobs side by side in worker processes, each of which keeps its own threads and GPUs."""

import sys
import time
import traceback
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, redirect_stderr, redirect_stdout, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from emo_ssl.console import Advance, logged_to, on_advance, say, set_to
from emo_ssl.errors import UserError
from emo_ssl.processes import Child
from emo_ssl.runner.launchers.base import Job, Launcher, Needs, Outcomes, attempt

TELL_EVERY_S = 0.5
TIME_TO_END_S = 60  # for W&B to complete its files
_THREAD_VARIABLES = [f"{library}_NUM_THREADS" for library in ("OMP", "MKL", "OPENBLAS")]


class Workers(Launcher):
    gpus: tuple[str | None, ...]  # for each worker, its CUDA_VISIBLE_DEVICES
    threads: int
    forks: bool

    def train(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        jobs = list(jobs)
        waiting = (place for place, job in enumerate(jobs) if needs.is_wanted(job))
        at_work: dict[Any, Job] = {}

        def hand_out(connection: Connection) -> None:
            if (place := next(waiting, None)) is not None:
                at_work[connection] = jobs[place]
            with suppress(OSError):  # reading from it will show that it has died
                connection.send(place)

        seats = self.gpus[: len(jobs)]
        say(f"{len(jobs)} folds, {len(seats)} at a time. Logs: {needs.logs}", always=True)
        with ExitStack() as undo:
            children, work = [], partial(_work, jobs, needs.logs.resolve(), self.threads)
            for gpus in seats:
                env = dict.fromkeys(_THREAD_VARIABLES, str(self.threads)) | (
                    {"CUDA_VISIBLE_DEVICES": gpus} if gpus else {}
                )
                children.append(child := Child(work, fork=self.forks, env=env))
                undo.callback(child.end)
                hand_out(child.connection)
            while at_work:
                connection: Any = wait(list(at_work))[0]
                try:
                    kind, *news = connection.recv()
                except (EOFError, ConnectionError):
                    yield at_work.pop(connection), self._killed()
                    continue
                job = at_work[connection] = at_work.pop(connection)  # last, so that all are heard in turn
                if kind == "said":
                    say(*news, always=True)
                elif kind == "advanced":
                    needs.advanced(job, *news)
                elif isinstance(news[0], UserError):
                    yield at_work.pop(connection), news[0]  # first, since the next job may then be unwanted
                    hand_out(connection)
                else:
                    del at_work[connection]
                    hand_out(connection)
                    yield job, news[0]
            yield from ((jobs[place], self._killed()) for place in waiting)  # no worker is left
            for child in children:
                child.end(TIME_TO_END_S)

    def _killed(self) -> UserError:
        return UserError(
            f"A worker was killed, perhaps for lack of memory. Lower launcher.workers (now {len(self.gpus)}); "
            "finished epochs are kept."
        )


def _work(jobs: Sequence[Any], logs: Path, threads: int, parent: Connection) -> None:
    if torch := sys.modules.get("torch"):  # loaded before the environment was set, in a fork
        from threadpoolctl import threadpool_limits

        torch.set_num_threads(threads)
        threadpool_limits(threads)
    for place in iter(parent.recv, None):
        path = logs / f"{jobs[place]}.log"
        with (
            logged_to(path, lambda *said: parent.send(("said", *said))) as log,
            redirect_stdout(log),
            redirect_stderr(log),
            set_to(on_advance, _Teller(parent)),
        ):
            try:
                outcome = attempt(jobs[place])
            except Exception as error:
                traceback.print_exc()
                outcome = UserError(f"{traceback.format_exception_only(error)[0].strip()}\nSee {path}")
        parent.send(("ended", outcome))


class _Teller:
    """Sums up the steps between two messages. What is left over at a job's end counts with that."""

    def __init__(self, parent: Connection) -> None:
        self.parent, self.next_time = parent, 0.0
        self.shares: dict[tuple[str, bool], float] = {}

    def __call__(self, piece: Advance) -> None:
        key = piece.stage, piece.skipped
        self.shares[key] = self.shares.get(key, 0) + piece.share
        if piece.skipped or time.monotonic() > self.next_time:
            for (stage, skipped), share in self.shares.items():
                self.parent.send(("advanced", Advance(stage, share, piece.detail, skipped)))
            self.shares, self.next_time = {}, time.monotonic() + TELL_EVERY_S
