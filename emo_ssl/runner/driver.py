"""The one driver: outline each experiment, hand its folds to the launcher, and merge what they return."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from typing import Any
from uuid import uuid4

import pandas as pd

from emo_ssl.console import duration, progress, say
from emo_ssl.errors import UserError
from emo_ssl.evaluation.metrics import summarize
from emo_ssl.evaluation.results import save_results
from emo_ssl.inference.model import Model
from emo_ssl.reporting.terminal import show_plan, show_results
from emo_ssl.runner import trackers
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.devices import device_for, release_gpu_memory
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.jobs import FoldJob, Outline, Run, open_run
from emo_ssl.runner.launchers.base import Launcher, Needs, Serial
from emo_ssl.runner.output import FoldFiles, FoldResult, claim
from emo_ssl.runner.timing import cpu_seconds
from emo_ssl.training.callbacks import sigterm_as_interrupt

Results = dict[str, Any]  # what results.json holds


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
    """Each one's results, or why it failed. A parallel launcher gets the folds of all of them at once."""
    for _, together in groupby(experiments, _placement):
        with sigterm_as_interrupt(), ExitStack() as held:
            held.callback(open_run.cache_clear)
            outcomes = _Launch(list(together), held).outcomes()
        yield from outcomes


def _placement(experiment: Experiment) -> object:
    """Equal for experiments whose folds can run side by side."""
    if isinstance(experiment.launcher, Serial):
        return object()
    return experiment.launcher, experiment.accelerator, experiment.devices


class _Launch:
    def __init__(self, experiments: list[Experiment], held: ExitStack) -> None:
        if len({experiment.output_folder for experiment in experiments}) < len(experiments):
            raise UserError("Two of these runs are the same, or share an output_dir. Remove one of them.")
        first = experiments[0]
        logs = first.cache_dir / "jobs" / f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid4().hex[:4]}"
        self.launcher: Launcher = first.launcher
        self.needs, self.held = Needs(first.accelerator, first.devices, logs), held
        self.runs = [Run(experiment) for experiment in experiments]
        self.outlines: dict[Run, Outline] = {}
        self.finished: dict[FoldJob, FoldResult] = {}
        self.failures: dict[Run, UserError] = {}

    def outcomes(self) -> list[Results | UserError]:
        for run, outline in self.held.enter_context(closing(self.launcher.prepare(self.runs, self.needs))):
            if isinstance(outline, UserError):
                self.failures[run] = outline
            else:
                self._begin(run, outline)
        self._train([job for outline in self.outlines.values() for job in outline.jobs if job not in self.finished])
        return [self.failures.get(run) or self._merge(run) for run in self.runs]

    def _begin(self, run: Run, outline: Outline) -> None:
        experiment, header = run.experiment, outline.header
        place = device_for(experiment).type if self.launcher.trains_here else self.launcher.name()
        show_plan(header | {"device": place})
        self.held.enter_context(claim(experiment.output_folder, outline.identity, header["config"]))
        self.outlines[run] = outline
        finished = {job: result for job in outline.jobs if (result := job.files.load())}
        if finished:
            say(f"{len(finished)} of {len(outline.jobs)} folds: already trained and tested")
        for job, result in finished.items():
            job.log_again(header, result)
        self.finished |= finished
        if place == "cpu" and experiment.budget == "paper" and len(finished) < len(outline.jobs):
            _warn_of_the_wait(cpu_seconds(open_run(run).plan), self.launcher)

    def _train(self, jobs: list[FoldJob]) -> None:
        is_serial = isinstance(self.launcher, Serial)
        with progress("folds", len(jobs)) as advance:
            for wave in [jobs] if is_serial else _waves(jobs):
                # Lazy, so that a serial run stops at its first failure. Folds that are under way go on.
                to_run = (job for job in wave if job.run not in self.failures)
                for job, result in self.held.enter_context(closing(self.launcher.train(to_run, self.needs))):
                    if isinstance(result, UserError):
                        self.failures.setdefault(job.run, result)
                    else:
                        self.finished[job] = result
                    if not is_serial:
                        self._show(job, result)
                    advance()
                open_run.cache_clear()  # a lone job may have run here, on a GPU that a worker needs next
                release_gpu_memory()

    def _show(self, job: FoldJob, result: FoldResult | UserError) -> None:
        title = job.title if len(self.runs) == 1 else f"{job.run}. {job.title}"
        if isinstance(result, UserError):
            say(f"{title} failed: {result}", style="red")
        else:
            say(f"{title}: {result.scores['accuracy']:.1%}" if result.scores else f"{title}: trained")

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


def _warn_of_the_wait(seconds: float, launcher: Launcher) -> None:
    if seconds > 120:
        sooner = "if it stops early" if isinstance(launcher, Serial) else "with workers side by side"
        say(
            f"On this CPU, budget=paper will take about {duration(seconds)}, less {sooner}.\n"
            "budget=quick takes minutes. Ctrl-C is safe: the same command continues.",
            style="yellow",
        )


def _waves(jobs: list[FoldJob]) -> list[list[FoldJob]]:
    """Of the folds that share a pretraining one goes first, so that the others hold no GPU while they wait for it."""
    leaders = {job.first_to_train or job: job for job in reversed(jobs)}
    leading = set(leaders.values())
    return [[job for job in jobs if job in leading], [job for job in jobs if job not in leading]]
