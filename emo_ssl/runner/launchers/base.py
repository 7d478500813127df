"""What a launcher does, and the one that needs no other process. No torch here, as in all settings."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from emo_ssl.console import Advance, on_advance, set_to
from emo_ssl.errors import UserError
from emo_ssl.settings import Component

FOLD_S, STEP_S = 0.2, 2e-3  # besides the arithmetic
FLOPS_PER_S = {"cpu": 6e10, "mps": 1e12, "cuda": 2e13}  # a CPU's is that of one thread

Job = TypeVar("Job", bound=Callable[[], Any])
"""Picklable, safe to run again after a kill, and with a `str` that can name a file."""

Outcomes = Generator[tuple[Job, Any], None, None]
"""Each job as it ends, with its result or its UserError. Closing the generator stops the others."""


@dataclass(frozen=True)
class Needs:
    accelerator: str
    devices: int  # for each job
    logs: Path
    advanced: Callable[[Any, Advance], None] = lambda job, advance: (
        None
    )  # told how far each job is, where that is known
    is_wanted: Callable[[Any], bool] = lambda job: True  # asked before a job starts here


@dataclass(frozen=True)
class Load:
    """What one job will take. The rates are rough, since they only rank arrangements and weigh a progress bar.

    They are not measured at run time: the threads that follow from them change the rounding.
    """

    steps: Mapping[str, int] = field(default_factory=dict)  # by stage
    flops: Mapping[str, float] = field(default_factory=dict)  # of all those steps
    repeats: int = 1  # of each stage, as in a search
    device_bytes: int = 0
    host_bytes: int = 0

    def stage_seconds(self, stage: str, flops_per_s: float, step_s: float = STEP_S) -> float:
        return self.steps.get(stage, 0) * step_s + self.flops.get(stage, 0) / flops_per_s

    def seconds(self, flops_per_s: float, step_s: float = STEP_S) -> float:
        return self.repeats * (FOLD_S + sum(self.stage_seconds(stage, flops_per_s, step_s) for stage in self.steps))


class Launcher(Component):
    trains_here: ClassVar[bool] = True  # on this machine's hardware
    falls_back: ClassVar[bool] = False  # a job that fails in another process runs again in this one

    def prepare(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        """Run jobs that need no GPU."""
        return ((job, attempt(job)) for job in jobs)

    def arranged(self, loads: Sequence[Load], needs: Needs) -> "Launcher":
        """The launcher that suits jobs with these loads."""
        return self

    def train(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        for job in filter(needs.is_wanted, jobs):
            with set_to(on_advance, partial(needs.advanced, job)):
                outcome = attempt(job)
            yield job, outcome


class Serial(Launcher):
    """One job after another, in this process."""


def attempt(job: Callable[[], Any]) -> Any:
    try:
        return job()
    except UserError as error:
        return UserError(str(error))  # without its traceback, which may hold a GPU's memory
