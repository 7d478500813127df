"""What runs have left to train, in how much memory and time on this hardware. Nothing is trained or saved."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import torch
from rich import box
from rich.table import Table

from emo_ssl.console import duration, say, show
from emo_ssl.errors import UserError
from emo_ssl.inference.network import choose_device
from emo_ssl.methods.base import Training
from emo_ssl.runner import free_memory
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.forecast import StageForecast
from emo_ssl.runner.free_memory import gibibytes
from emo_ssl.runner.jobs import FoldJob, OpenRun, Run, open_run, waves_of
from emo_ssl.runner.launchers.base import FOLD_S, Launcher, Needs
from emo_ssl.runner.launchers.local import makespan
from emo_ssl.runner.launchers.workers import Workers
from emo_ssl.runner.memory import fit_into
from emo_ssl.runner.plan import Plan
from emo_ssl.runner.run_data import Fold
from emo_ssl.runner.timing import applying_seconds, training_seconds, with_threads
from emo_ssl.training.stage import is_finished

Waves = Sequence[tuple[Launcher, Sequence[FoldJob]]]


@dataclass(frozen=True)
class _Piece:
    """One stage of one fold, or its test."""

    name: str
    state: str | None = None  # "to train", "done" or "shared", if it has weights to cache
    forecast: StageForecast | None = None
    refusal: str | None = None
    seconds: float | None = 0  # None if unknown


def dry_run(experiments: Sequence[tuple[str, Experiment]], *, together: bool) -> Counter[tuple[str, str]]:
    """Print a table for each titled run, and return the counts of all their stages by name and state.

    The runs of a study share their workers, which is `together`. Those of a sweep follow one another.
    """
    titles, counts, planned, total = {}, Counter[tuple[str, str]](), set[Path](), 0.0
    jobs: list[FoldJob] = []
    for title, experiment in experiments:
        try:
            jobs += (run := Run(experiment, checks_memory=False))().jobs
            titles[run] = title
        except UserError as error:
            if len(experiments) == 1 and not together:
                raise
            say(f"{title}\n  cannot run: {error}")
    for _, group in groupby(jobs, lambda job: together or job.run):
        waves = _arranged(list(group))
        pieces = dict(_pieces_of_jobs(waves, planned))
        for run, of_run in groupby(pieces, lambda job: job.run):
            _show(titles[run], run.experiment, [pieces[job] for job in of_run])
        counts.update((piece.name, piece.state) for own in pieces.values() for piece in own if piece.state)
        total += _seconds(waves, pieces)
        if (launcher := max((each for each, _ in waves), key=_n_workers)).trains_here:
            _show_machine(open_run(run).device, _n_workers(launcher))
    open_run.cache_clear()
    if len(experiments) > 1 and counts:
        say("In all: " + "; ".join(f"{stage}: {n} {state}" for (stage, state), n in counts.items()), style="bold")
    if not all(experiment.launcher.trains_here for _, experiment in experiments):
        say("Slurm's nodes are other hardware. For their times, repeat this on one of them with launcher=auto.")
    elif total:
        say(f"Time left: about {duration(total)}, less where a stage stops early or is compiled.", style="bold")
    return counts


def seconds_left(waves: Waves) -> float:
    """Until the unfinished folds among these have ended."""
    return _seconds(waves, dict(_pieces_of_jobs(waves, set())))


def _arranged(jobs: list[FoldJob]) -> Waves:
    first = jobs[0].run.experiment
    needs = Needs(first.accelerator, first.devices, first.cache_dir)
    return [(first.launcher.arranged([job.load for job in wave], needs), wave) for wave in waves_of(jobs)]


def _n_workers(launcher: Launcher) -> int:
    return len(launcher.gpus) if isinstance(launcher, Workers) else 1


def _seconds(waves: Waves, pieces: dict[FoldJob, list[_Piece]]) -> float:
    each = {job: sum(piece.seconds or 0 for piece in own) for job, own in pieces.items()}
    return sum(makespan([each[job] for job in wave], _n_workers(launcher)) for launcher, wave in waves)


def _pieces_of_jobs(waves: Waves, planned: set[Path]) -> Iterator[tuple[FoldJob, list[_Piece]]]:
    """Run by run. `planned` gathers the stages' folders, so that one which folds share counts once."""
    launchers = {job: launcher for launcher, wave in waves for job in wave}
    runs = list(dict.fromkeys(job.run for job in launchers))
    for job in sorted(launchers, key=lambda job: runs.index(job.run)):
        launcher, opened, pieces = launchers[job], open_run(job.run), []
        position = next(place for place, fold in enumerate(opened.plan.folds) if fold.name == job.name)
        if job.files.load():
            yield job, [_Piece(stage.name, "done") for stage in opened.plan.stages if isinstance(stage, Training)]
            continue
        device = opened.device if launcher.trains_here else choose_device("auto")
        free = free_memory.free_bytes(device) if launcher.trains_here else 2**63
        with with_threads(launcher.threads if isinstance(launcher, Workers) else torch.get_num_threads()):
            for plan, fold, weight in _trainings(opened, position):
                for piece in _pieces(plan, fold, device, free, planned, is_timed=launcher.trains_here):
                    pieces.append(replace(piece, seconds=piece.seconds and weight * piece.seconds))
        yield job, pieces


def _trainings(opened: OpenRun, position: int) -> Iterator[tuple[Plan, Fold, float]]:
    """What the fold's job trains, and how often. A search's grid stands for its trials, and the first one wins."""
    selector, plan = opened.selector, opened.plan
    for tried in selector.plans if opened.experiment.search.parts else ():
        for fold in selector.inner_folds(tried, position):
            yield tried, fold, selector.n_trials / len(selector.plans)
    yield plan, plan.folds[position], 1
    if plan.experiment.calibrates and plan.experiment.adapts:
        yield plan.uncalibrated, plan.uncalibrated.folds[position], 1


def _pieces(
    plan: Plan, fold: Fold, device: torch.device, free: int, planned: set[Path], *, is_timed: bool
) -> Iterator[_Piece]:
    fits = {fit.forecast.position: fit for fit in fit_into(free, plan, fold, device).stages}
    for position, (stage, key) in enumerate(zip(plan.stages, plan.keys(fold), strict=True)):
        if not isinstance(stage, Training):
            yield _Piece(stage.name, seconds=applying_seconds(plan, fold, device, position) if is_timed else 0)
            continue
        folder = plan.stage_folder(stage, key)
        state = "shared" if folder in planned else "done" if is_finished(folder) else "to train"
        planned.add(folder)
        if state != "to train" or not (fit := fits.get(position)):
            yield _Piece(stage.name, state)
        else:
            seconds = training_seconds(plan, fold, device, fit.forecast) if is_timed and not fit.refusal else 0
            yield _Piece(stage.name, state, fit.forecast, fit.refusal, seconds)
    if is_timed and not plan.experiment.encoder_only:
        yield _Piece("test", seconds=FOLD_S + (applying_seconds(plan, fold, device, len(plan.stages) - 1) or 0))


def _show_machine(device: torch.device, n_workers: int) -> None:
    folds = f"{n_workers} folds train at a time" if n_workers > 1 else "Folds train one at a time"
    say(f"{folds}. {gibibytes(free_memory.free_bytes(device))} of {device.type.upper()} memory are free.")


def _show(title: str, experiment: Experiment, folds: list[list[_Piece]]) -> None:
    by_name = defaultdict(list)
    for piece in (piece for pieces in folds for piece in pieces):
        by_name[piece.name].append(piece)
    table = Table("Stage", "Folds", box=box.SIMPLE_HEAD)
    for heading in ("Steps each", "Precision", "Memory", "Time for all"):
        table.add_column(heading, justify="right")
    for name, pieces in by_name.items():
        states = Counter(piece.state for piece in pieces if piece.state)
        table.add_row(name, ", ".join(f"{n} {state}" for state, n in states.items()), *_needs(pieces), _time(pieces))
    say(title + " (with the inner folds of its search)" * bool(experiment.search.parts), style="bold")
    show(table)
    for pieces in by_name.values():
        for refusal in [piece.refusal for piece in pieces if piece.refusal][:1]:
            say(refusal, style="red")


def _needs(pieces: list[_Piece]) -> list[str]:
    """The steps, precision and memory of the largest."""
    forecasts = [piece.forecast for piece in pieces if piece.forecast]
    if not forecasts:
        return ["", "", ""]
    largest = max(forecasts, key=lambda each: each.peak_bytes)
    size = gibibytes(largest.peak_bytes) + ", recomputing" * largest.recomputes if largest.cost else "unknown"
    return [f"{max(each.steps for each in forecasts):,}", largest.precision, size]


def _time(pieces: list[_Piece]) -> str:
    if any(piece.refusal for piece in pieces):
        return "refused"
    if any(piece.seconds is None for piece in pieces):
        return "unknown"
    seconds = sum(piece.seconds or 0 for piece in pieces)
    return duration(max(1, seconds)) if seconds else ""
