"""One bar for all the folds of a command, weighted by the work that each is forecast to take."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from emo_ssl.console import Advance, progress
from emo_ssl.runner.jobs import FoldJob
from emo_ssl.runner.launchers.base import FLOPS_PER_S


class FoldProgress:
    def __init__(self, jobs: Sequence[FoldJob], flops_per_s: float) -> None:
        self.left = {job: job.load.seconds(flops_per_s) for job in jobs}
        self.n_jobs, self.flops_per_s = len(jobs), flops_per_s
        self.running: dict[FoldJob, str] = {}
        self.bar: Callable[..., None] = lambda *_, **__: None

    def advance(self, job: FoldJob, piece: Advance) -> None:
        seconds = min(self.left[job], piece.share * job.load.stage_seconds(piece.stage, self.flops_per_s))
        self.left[job] -= seconds
        self.running[job] = ", ".join(filter(None, [f"fold {job.index}: {piece.stage}", piece.detail]))
        self.bar(seconds, detail=self._detail(), skipped=piece.skipped)

    def end(self, job: FoldJob) -> None:
        self.running.pop(job, None)
        seconds = self.left.pop(job)
        self.bar(seconds, detail=self._detail())

    def _detail(self) -> str:
        """A lone fold has a bar of its own. Of several, the oldest is shown."""
        done = f"{self.n_jobs - len(self.left)} of {self.n_jobs} done"
        return f"{done}; {next(iter(self.running.values()))}" if len(self.running) > 1 else done


@contextmanager
def following(jobs: Sequence[FoldJob], device: str) -> Iterator[FoldProgress]:
    folds = FoldProgress(jobs, FLOPS_PER_S.get(device, FLOPS_PER_S["cuda"]))
    total = sum(folds.left.values())
    with progress("All folds", total, always=True) if len(jobs) > 1 else nullcontext(folds.bar) as folds.bar:
        yield folds
