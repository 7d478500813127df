"""Folds as the tasks of a Slurm job array, through submitit."""

import os
import pickle
import shutil
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr
from getpass import getuser
from io import StringIO
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from emo_ssl.console import say
from emo_ssl.errors import UserError
from emo_ssl.runner.launchers.base import Job, Launcher, Needs, Outcomes, attempt

LONGEST_ARRAY = 1000  # Slurm's default limit
ASK_SLURM_EVERY_S = 20
# Where a job runs and who pays. Users and clusters set these once, as SBATCH_ACCOUNT and so on.
SHELL_OPTIONS = ("account", "partition", "qos", "reservation", "constraint", "wckey")


class Slurm(Launcher):
    trains_here: ClassVar[bool] = False

    partition: str | None = None
    cpu_partition: str | None = None
    account: str | None = None
    gpu_type: str | None = None
    cpus: PositiveInt = 4
    memory_gb: PositiveFloat | None = None
    hours: Annotated[float, Field(ge=0.1)] = 12  # the warning comes minutes before the end, and must find Python up
    requeues: NonNegativeInt = 20
    workers: PositiveInt = 32
    setup: tuple[str, ...] = ()
    sbatch: dict[str, bool | str] = {}  # noqa: RUF012
    executor: Literal["slurm", "local"] = "slurm"

    def prepare(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        # A GPU partition may refuse a job without GPUs.
        if self.cpu_partition:
            return self._run(list(jobs), needs, "Preparing", self.cpu_partition, n_gpus=0)
        return self._run(list(jobs), needs, "Preparing", self.partition, self._n_gpus(needs))

    def train(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        return self._run(list(jobs), needs, "Training", self.partition, self._n_gpus(needs))

    def _n_gpus(self, needs: Needs) -> int:
        if needs.accelerator == "auto":
            name = self.sbatch.get("partition") or self.partition or os.environ.get("SBATCH_PARTITION")
            partition = [f"--partition={name}"] if name else []
            return needs.devices if "gpu" in (_ask("sinfo", "--format=%G", *partition) or "") else 0
        return needs.devices if needs.accelerator == "cuda" else 0

    def _left_to_the_shell(self, partition: str | None) -> list[str]:
        """The variables that sbatch may see. They outrank a job's script, so none may stand for a setting."""
        settings = {"account": self.account, "partition": partition} | self.sbatch
        return [f"SBATCH_{option.upper()}" for option in SHELL_OPTIONS if not settings.get(option)]

    def _run(self, jobs: list[Job], needs: Needs, purpose: str, partition: str | None, n_gpus: int) -> Outcomes[Job]:
        for first in range(0, len(jobs), LONGEST_ARRAY):
            array = jobs[first : first + LONGEST_ARRAY]
            with _submitting(self._left_to_the_shell(partition)):
                tasks = self._executor(needs, partition, n_gpus).map_array(_Resumable(), array)
            pending = dict(zip(tasks, array, strict=True))
            try:
                number = tasks[0].job_id.partition("_")[0]
                count = f" ({len(tasks)} tasks)" if len(tasks) > 1 else ""
                say(f"{purpose} in Slurm job {number}{count}. Logs: {needs.logs}", always=True)
                for task in self._as_ended(tasks):
                    yield pending.pop(task), _outcome(task)
            finally:
                self._cancel(list(pending))

    def _executor(self, needs: Needs, partition: str | None, n_gpus: int) -> Any:
        import submitit

        minutes = max(1, round(60 * self.hours))
        if self.executor == "local":
            local = submitit.LocalExecutor(needs.logs, max_num_timeout=self.requeues)
            local.update_parameters(timeout_min=minutes, gpus_per_node=n_gpus, stderr_to_stdout=True)
            return local
        if not shutil.which("srun"):
            raise UserError("There is no Slurm here. Run this on the cluster's login node, or use launcher=local.")
        executor = submitit.SlurmExecutor(needs.logs, max_num_timeout=self.requeues)
        executor.update_parameters(
            job_name="emo_ssl",
            partition=partition,
            account=self.account,
            gres=":".join(filter(None, ["gpu", self.gpu_type, str(n_gpus)])) if n_gpus else None,
            ntasks_per_node=1,
            cpus_per_task=self.cpus,
            srun_args=[f"--cpus-per-task={self.cpus}"],  # some versions of srun do not inherit it
            mem=self.memory_gb and f"{round(1024 * self.memory_gb)}M",
            time=minutes,
            array_parallelism=self.workers,
            setup=list(self.setup),
            additional_parameters=self.sbatch,
            stderr_to_stdout=True,
            wckey=None,
        )
        return executor

    def _as_ended(self, tasks: list[Any]) -> Iterator[Any]:
        """submitit would ask sacct, and so wait forever for a killed job on a cluster that keeps no accounts."""
        running, absent, next_question = list(tasks), set[Any](), 0.0
        while running:
            # Listed anew, because a network file system remembers that a file was missing.
            answers = {path.name for path in tasks[0].paths.folder.glob("*_result.pkl")}
            ended = {task for task in running if task.paths.result_pickle.name in answers}
            if time.monotonic() >= next_question:
                # Absent twice: a result can take a moment to become visible here.
                absent, absent_before = self._left_the_queue(running), absent
                ended |= absent & absent_before
                next_question = time.monotonic() + ASK_SLURM_EVERY_S
            yield from (task for task in running if task in ended)
            running = [task for task in running if task not in ended]
            time.sleep(0 if ended else 0.5)

    def _left_the_queue(self, tasks: list[Any]) -> set[Any]:
        if self.executor == "local":
            return {task for task in tasks if task.done()}
        queued = _ask("squeue", "--all", "--array", "--format=%i", f"--user={getuser()}")
        return set() if queued is None else {task for task in tasks if task.job_id not in queued.split()}

    def _cancel(self, tasks: list[Any]) -> None:
        if self.executor == "local":
            for task in tasks:
                task.cancel()
        elif tasks:
            subprocess.run(["scancel", *(task.job_id for task in tasks)], capture_output=True, check=False)


class _Resumable:
    """submitit requeues a job that is preempted or out of time only if it has a `checkpoint` method."""

    def __call__(self, job: Callable[[], Any]) -> Any:
        return attempt(job)

    def checkpoint(self, job: Callable[[], Any]) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, job)


def _outcome(task: Any) -> Any:
    log = f"Its log is {task.paths.stdout}"
    if not task.paths.result_pickle.exists():
        return UserError(
            f"Slurm job {task.job_id} was cancelled or killed, or could not start. The same command continues; "
            f"if it lacked memory, raise launcher.memory_gb. {log}"
        )
    status, result = pickle.loads(task.paths.result_pickle.read_bytes())
    if status == "error":
        return UserError(f"Slurm job {task.job_id} failed: {result.strip().splitlines()[-1]} {log}")
    return result


def _ask(command: str, *options: str) -> str | None:
    """A Slurm command's answer, or None if it has none for now."""
    try:
        return subprocess.run([command, "--noheader", *options], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return None


@contextmanager
def _submitting(variables: list[str]) -> Iterator[None]:
    from submitit.core.utils import FailedJobError
    from submitit.helpers import clean_env

    # Inside another job, its settings would pass to the new ones. Those that locate the cluster must stay.
    prefixes = ("SLURM_CONF", "SLURM_CLUSTERS", *variables)
    kept = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    try:
        with clean_env(), redirect_stderr(StringIO()):  # submitit prints what it then raises
            os.environ |= kept
            yield
    except FailedJobError as error:
        cause = " ".join(str(error).replace("sbatch: error:", "").split())
        raise UserError(
            f"Slurm refused the job: {cause}. Check launcher.partition, .account, .cpus, .memory_gb and .hours."
        ) from error
