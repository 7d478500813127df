"""The one driver: outline each experiment, hand its folds to the launcher, and merge what they return."""

import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import groupby
from typing import Any
from uuid import uuid4

import pandas as pd

from emo_ssl.console import duration, say, warning_once
from emo_ssl.errors import UserError, first_line
from emo_ssl.evaluation.metrics import summarize
from emo_ssl.evaluation.results import save_results
from emo_ssl.inference.model import Model
from emo_ssl.reporting.terminal import show_plan, show_results
from emo_ssl.runner import trackers
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.devices import device_for, release_gpu_memory
from emo_ssl.runner.dry_run import Waves, seconds_left
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.jobs import FoldJob, Outline, Run, open_run, waves_of
from emo_ssl.runner.launchers.base import FLOPS_PER_S, Launcher, Needs, Serial
from emo_ssl.runner.launchers.local import Auto
from emo_ssl.runner.output import FoldFiles, FoldResult, claim
from emo_ssl.runner.progress import following
from emo_ssl.training.callbacks import sigterm_as_interrupt

Results = dict[str, Any]  # what results.json holds
LONG_S = 120  # a wait to warn of


def run_experiment(experiment: Experiment) -> Results:
    """Write the output folder, and return what its results.json holds."""
    (outcome,) = run_experiments([experiment])
    if isinstance(outcome, UserError):
        raise outcome
    return outcome


def pretrain_encoder(*overrides: str) -> Model:
    """Do what `python -m emo_ssl.pretrain` does with these arguments, and return the first seed's encoder."""
    experiment = compose_experiment(*overrides, config_name="pretrain")
    run_experiment(experiment)
    model = FoldFiles(experiment.output_folder, f"seed{experiment.seeds[0]}_fold0", "").model
    return Model.load(model, experiment.accelerator)


def run_experiments(experiments: Sequence[Experiment]) -> Iterator[Results | UserError]:
    """Each one's results, or why it failed. The launcher gets the folds of all of them at once."""
    for _, together in groupby(experiments, lambda each: (_launcher_of(each), each.accelerator, each.devices)):
        with sigterm_as_interrupt(), warning_once(), ExitStack() as held:
            held.callback(open_run.cache_clear)
            yield from _Launch(list(together), held).outcomes()


def _launcher_of(experiment: Experiment) -> Launcher:
    """What the user has asked Lightning to print would be lost in a worker's log."""
    prints = any(map(experiment.trainer.get, ("profiler", "enable_progress_bar", "enable_model_summary")))
    return Serial() if prints and experiment.launcher == Auto() else experiment.launcher


class _Launch:
    def __init__(self, experiments: list[Experiment], held: ExitStack) -> None:
        if len({experiment.output_folder for experiment in experiments}) < len(experiments):
            raise UserError("Two of these runs are the same, or share an output_dir. Remove one of them.")
        first = experiments[0]
        logs = first.cache_dir / "jobs" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid4().hex[:4]}"
        self.launcher, self.held = _launcher_of(first), held
        self.needs = Needs(first.accelerator, first.devices, logs)
        self.runs = [Run(experiment) for experiment in experiments]
        self.outlines: dict[Run, Outline] = {}
        self.finished: dict[FoldJob, FoldResult] = {}
        self.brought_here: set[Run] = set()
        self.ended: dict[Run, Results | UserError] = {}

    def outcomes(self) -> Iterator[Results | UserError]:
        """In the runs' order. Each run is merged as soon as its last fold ends."""
        for run, outline in self.held.enter_context(closing(self.launcher.prepare(self.runs, self.needs))):
            if isinstance(outline, UserError):
                self.ended[run] = outline
            else:
                self._begin(run, outline)
        training = self.held.enter_context(closing(self._train()))
        for run in self.runs:
            while run not in self.ended:
                next(training)
            yield self.ended[run]
        deque(training, 0)  # folds that are under way go on, also when another of their run has failed

    def _begin(self, run: Run, outline: Outline) -> None:
        experiment, header = run.experiment, outline.header
        self.place = device_for(experiment).type if self.launcher.trains_here else self.launcher.name()
        show_plan(header | {"device": self.place})
        self.held.enter_context(claim(experiment.output_folder, outline.identity, header["config"]))
        self.outlines[run] = outline
        finished = {job: result for job in outline.jobs if (result := job.files.load())}
        if finished:
            say(f"{len(finished)} of {len(outline.jobs)} folds: already trained and tested")
        for job, result in finished.items():
            job.log_again(header, result)
        self.finished |= finished
        self._merge_if_complete(run)

    def _train(self) -> Generator[None]:
        """Yields whenever a fold has ended."""
        # Finished folds count too, so that a resumed run gives each fold the same threads, and so the same result.
        jobs = [job for run, outline in self.outlines.items() if run not in self.ended for job in outline.jobs]
        if not jobs:
            return
        waves = [(self.launcher.arranged([job.load for job in wave], self.needs), wave) for wave in waves_of(jobs)]
        if all(isinstance(launcher, Serial) for launcher, _ in waves):
            waves = [(Serial(), jobs)]
        elif self.launcher.trains_here:
            trackers.preload(jobs[0].run.experiment)
        unfinished = [job for job in jobs if job not in self.finished]
        if self.place == "cpu":
            _warn_of_the_wait(waves, unfinished)
        with following(unfinished, self.place) as self.progress:
            for launcher, wave in waves:
                yield from self._train_with(launcher, wave)
                if self.launcher.falls_back:
                    yield from self._train_with(Serial(), wave)

    def _train_with(self, launcher: Launcher, jobs: list[FoldJob]) -> Iterator[None]:
        is_here = isinstance(launcher, Serial)

        def is_wanted(job: FoldJob) -> bool:
            """A run stops here at its first failure. Workers go on, unless their failure is to be tried here."""
            return job.run not in (self.ended if is_here else self.brought_here)

        jobs = [job for job in jobs if job not in self.finished and job.run not in self.ended and is_wanted(job)]
        if not jobs:
            return
        needs = replace(self.needs, advanced=self.progress.advance, is_wanted=is_wanted)
        release_gpu_memory()
        for job, result in self.held.enter_context(closing(launcher.train(jobs, needs))):
            title = job.title if len(self.runs) == 1 else f"{job.run}. {job.title}"
            if not isinstance(result, UserError):
                self.finished[job] = result
                if not is_here:
                    say(f"{title}: {result.scores['accuracy']:.1%}" if result.scores else f"{title}: trained")
            elif is_here or not self.launcher.falls_back:
                self.ended.setdefault(job.run, result)
                if not is_here:
                    say(f"{title} failed: {result}", style="red")
            else:
                self.brought_here.add(job.run)
                cause = first_line(result).partition(". ")[0].rstrip(".")  # its remedy may no longer apply
                say(f"{title} failed in its worker ({cause}), so the run goes on with one fold at a time.", "yellow")
                continue
            self.progress.end(job)
            self._merge_if_complete(job.run)
            yield
        if is_here:
            open_run.cache_clear()  # its data may lie on a GPU that a worker needs next

    def _merge_if_complete(self, run: Run) -> None:
        if all(job in self.finished for job in self.outlines[run].jobs):
            self.ended[run] = self._merge(run)

    def _merge(self, run: Run) -> Results:
        outline, folder = self.outlines[run], run.experiment.output_folder
        header, folds = outline.header, [self.finished[job] for job in outline.jobs]
        predictions = pd.concat([fold.predictions for fold in folds], ignore_index=True)
        records, metrics = [fold.record for fold in folds], None
        if len(predictions):
            metrics = summarize(predictions, header, records)
        device = ", ".join(sorted({fold.device for fold in folds}))
        results = save_results(folder, header | {"device": device, "folds": records, "metrics": metrics}, predictions)
        if metrics:
            trackers.log_summary(run.experiment, results, folder)
            show_results(results, folder)
        elif run.experiment.encoder_only:
            say(f"Encoder: {folder}\nFine-tune it with method={header['method']} encoder={folder}")
        else:
            say(f"There is no test set, and so no score. Model: {folder}")
        return results


def _warn_of_the_wait(waves: Waves, jobs: list[FoldJob]) -> None:
    """Timing the steps takes seconds, so only if a rough guess is long."""
    papers = [job for job in jobs if job.run.experiment.budget == "paper"]
    if (
        sum(job.load.seconds(FLOPS_PER_S["cpu"]) for job in papers) > LONG_S
        and (seconds := seconds_left(waves)) > LONG_S
    ):
        say(
            f"On this CPU, budget=paper will take about {duration(seconds)}, less if it stops early.\n"
            "budget=quick takes minutes. Ctrl-C is safe: the same command continues.",
            style="yellow",
            always=True,
        )
