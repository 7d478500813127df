"""What a launcher does, and the one that needs no other process. No torch here, as in all settings."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from emo_ssl.errors import UserError
from emo_ssl.settings import Component

Job = TypeVar("Job", bound=Callable[[], Any])
"""Picklable, safe to run again after a kill, and with a `str` that can name a file."""

Outcomes = Generator[tuple[Job, Any], None, None]
"""Each job as it ends, with its result or its UserError. Closing the generator stops the others."""


@dataclass(frozen=True)
class Needs:
    accelerator: str
    devices: int  # for each job
    logs: Path


class Launcher(Component):
    trains_here: ClassVar[bool] = True  # on this machine's hardware

    def prepare(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        """Run jobs that need no GPU."""
        return ((job, attempt(job)) for job in jobs)

    @abstractmethod
    def train(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]: ...


class Serial(Launcher):
    def train(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        return self.prepare(jobs, needs)


def attempt(job: Callable[[], Any]) -> Any:
    try:
        return job()
    except UserError as error:
        return UserError(str(error))  # without its traceback, which may hold a GPU's memory
