"""The two jobs that a launcher runs: outlining an experiment, and training and testing one of its folds.

Both carry settings only. Whichever process runs one opens the data itself.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any
from uuid import UUID, uuid4

import numpy as np
import pandas as pd
import torch

from emo_ssl.console import say
from emo_ssl.errors import UserError
from emo_ssl.evaluation.metrics import fold_scores, training_majorities
from emo_ssl.evaluation.results import HISTORY, prediction_table
from emo_ssl.fingerprint import code_digest, digest
from emo_ssl.inference.card import Card
from emo_ssl.inference.model import Model
from emo_ssl.inference.network import Network
from emo_ssl.methods.base import Training
from emo_ssl.methods.modules import Embedder
from emo_ssl.runner.calibrated_test import calibrated_predictions
from emo_ssl.runner.devices import device_for
from emo_ssl.runner.disclosure import describe
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.forecast import forecast
from emo_ssl.runner.launchers.base import Load
from emo_ssl.runner.memory import require_memory, train_within_memory
from emo_ssl.runner.output import FoldFiles, FoldResult
from emo_ssl.runner.plan import Plan
from emo_ssl.runner.run_data import Fold
from emo_ssl.runner.search import Selector
from emo_ssl.runner.trackers import Tracker, this_command, tracking
from emo_ssl.storage import exclusively, write_json
from emo_ssl.training.fold import TrainedFold, save_inspection
from emo_ssl.training.stage import is_finished

# With the stages' keys, this code decides what a finished fold has written.
_REPORTING_CODE = (
    Network,
    Card,
    save_inspection,
    calibrated_predictions,
    prediction_table,
    fold_scores,
    training_majorities,
)


@dataclass(frozen=True)
class Run:
    """One attempt at an experiment. Called as a job, it prepares the data and returns its Outline."""

    experiment: Experiment = field(compare=False)
    attempt: UUID = field(default_factory=uuid4)
    command: str = field(default_factory=this_command)
    checks_memory: bool = True  # a dry run shows a refusal beside its forecast

    def __str__(self) -> str:
        return self.experiment.folder_name

    def __call__(self) -> "Outline":
        if self.experiment.launcher.trains_here:
            device_for(self.experiment)  # before the wait for the data
        opened = open_run(self)
        plan, jobs = opened.plan, []
        keys = [opened.selector.keys(position) for position in range(len(plan.folds))]
        load = opened.load() if self.experiment.launcher.trains_here else Load()
        for position, fold in enumerate(plan.folds):
            first = plan.stage_folder(plan.stages[0], plan.keys(fold)[0])
            to_train = first.name if isinstance(plan.stages[0], Training) and not is_finished(first) else None
            jobs.append(FoldJob(self, fold.name, fold.seed, fold.index, opened.stamp(keys[position]), to_train, load))
        if self.checks_memory and self.experiment.launcher.trains_here:  # before any worker starts, or another run
            opened.require_memory([place for place, job in enumerate(jobs) if not job.files.load()])
        return Outline(opened.header, digest(self.experiment.identity, plan.data.store.fingerprint, keys), jobs)


@dataclass(frozen=True)
class Outline:
    """All that the process which hands out the folds needs to know."""

    header: dict[str, Any]
    identity: str
    jobs: list["FoldJob"]


@dataclass(frozen=True)
class FoldJob:
    run: Run
    name: str
    seed: int
    index: int
    stamp: str  # a digest of all that determines the fold's files
    first_to_train: str | None  # its first stage if that is unfinished, which other folds may share
    load: Load = field(default=Load(), compare=False)

    def __str__(self) -> str:
        return f"{self.run}-{self.name}"

    @property
    def title(self) -> str:
        return f"Seed {self.seed}, fold {self.index}"

    @property
    def files(self) -> FoldFiles:
        return FoldFiles(self.run.experiment.output_folder, self.name, self.stamp)

    def __call__(self) -> FoldResult:
        opened = open_run(self.run)
        position = next((place for place, fold in enumerate(opened.plan.folds) if fold.name == self.name), None)
        if position is None or opened.stamp(opened.selector.keys(position)) != self.stamp:
            raise UserError("The code or the data changed after this run was started. Start it again.")
        with exclusively(self.files.lock, "running the same fold"):
            return self.files.load() or self._train_and_test(opened, position)

    def log_again(self, header: dict[str, Any], result: FoldResult) -> None:
        """Show a finished fold to the logger, which may have been another, or have failed, when the fold ran."""
        with self._tracking(header | {"device": result.device}) as tracker:
            for stage, rows in result.history.items():
                for row in rows:
                    tracker.log_epoch(stage, row)
            _log_test(tracker, result, tuple(header["classes"]))

    def _train_and_test(self, opened: "OpenRun", position: int) -> FoldResult:
        device, classes = opened.device, opened.plan.data.dataset.task.classes
        header = opened.header | {"device": device.type}
        say(self.title)
        if self.run.experiment.search.parts:  # a lone plan is checked as it starts
            opened.require_memory([position])
        plan, choice = opened.selector.choose(position, device)
        fold = plan.folds[position]
        with self._tracking(header) as tracker:
            trained = train_within_memory(plan, fold, device, tracker.log_epoch)
            self._save_model(plan, fold, trained, self._origin(header) | {"method": plan.experiment.method.name()})
            table = _predictions(plan, fold, trained, device)
            scores = fold_scores(table, classes) if len(table) else {}
            record = _record(fold, classes) | _selection(trained, choice) | {"training": trained.used}
            result = FoldResult(table, scores, record, trained.history, device.type)
            self.files.save(result)
            _log_test(tracker, result, classes)
        if scores:
            say(f"  test: {scores['accuracy']:.1%}")
        return result

    def _save_model(self, plan: Plan, fold: Fold, trained: TrainedFold, origin: dict[str, Any]) -> None:
        task = plan.data.dataset.task
        card = Card.of(
            plan.experiment.method,
            replace(task, classes=()) if plan.experiment.encoder_only else task,
            fold.full_split,
            alignment=plan.experiment.alignment,
            align_on=plan.experiment.align_on,
            electrodes=plan.data.store.electrodes,
            seen_before=plan.data.seen_before,
            people_before=plan.data.people_before,
            origin=origin,
        )
        model = Model(card, trained.network)
        model.save(self.files.model)
        write_json(self.files.model / HISTORY, trained.history)
        if not card.is_encoder:
            save_inspection(self.files.inspection, model, trained.inputs, embed=fold.index == plan.folds[0].index)

    def _origin(self, header: dict[str, Any]) -> dict[str, Any]:
        flat = {key: value for key, value in header.items() if not isinstance(value, dict)}
        return flat | {"seed": self.seed, "fold": self.index}

    def _tracking(self, header: dict[str, Any]) -> AbstractContextManager[Tracker]:
        config = self._origin(header) | {"settings": header["config"]}
        return tracking(self.run.experiment, self.name, config, self.run.command)


class OpenRun:
    """What the jobs of one run share when they meet in one process."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.selector = experiment, Selector(experiment)
        self.plan = self.selector.plans[0]  # all have the same folds
        self.header = describe(experiment, self.selector.plans)
        methods = {type(plan.experiment.method) for plan in self.selector.plans}
        self._code = code_digest(*methods, *_REPORTING_CODE, _selection)

    @cached_property
    def device(self) -> torch.device:
        return device_for(self.experiment)

    def require_memory(self, positions: list[int]) -> None:
        """For all that these folds may train, before any of it starts."""
        for plan in self.selector.plans if positions else ():
            require_memory(plan, [plan.folds[position] for position in positions], self.device)

    def load(self) -> Load:
        """Of one fold; in a search, of its largest plan."""
        forecasts = [forecast(plan, self.device) for plan in self.selector.plans]
        stages = max(forecasts, key=lambda each: sum(stage.steps * stage.flops for stage in each.stages)).stages
        # An aligned store has no file, so each worker makes its own.
        copied = sum(part.rows.nbytes for part in self.plan.data.store.parts if part.file is None)
        return Load(
            steps={each.stage.name: each.steps for each in stages},
            flops={each.stage.name: each.steps * each.flops for each in stages},
            repeats=1 + self.selector.n_trials * self.experiment.search.n_folds,
            device_bytes=max(
                (each.data_bytes + stage.peak_bytes for each in forecasts for stage in each.stages), default=0
            ),
            host_bytes=max(each.host_bytes for each in forecasts) + copied,
        )

    def stamp(self, keys: list[Any]) -> str:
        return digest(self.experiment.identity, self.plan.data.store.fingerprint, keys, self._code)


@lru_cache(maxsize=1)
def open_run(run: Run) -> OpenRun:
    return OpenRun(run.experiment)


def waves_of(jobs: list[FoldJob]) -> list[list[FoldJob]]:
    """Of the folds that share a pretraining one goes first, so that the others hold no GPU while they wait for it."""
    leaders = {job.first_to_train or job: job for job in reversed(jobs)}
    leading = set(leaders.values())
    return [[job for job in jobs if job in leading], [job for job in jobs if job not in leading]]


def _predictions(plan: Plan, fold: Fold, trained: TrainedFold, device: torch.device) -> pd.DataFrame:
    if plan.experiment.encoder_only:
        return pd.DataFrame()
    if plan.experiment.calibrates:
        return calibrated_predictions(plan, fold, trained.network, device)
    test, classes = trained.inputs.test, plan.data.dataset.task.classes
    probabilities = trained.network.probabilities(test) if len(test) else np.empty((0, len(classes)))
    return prediction_table(fold.seed, fold.index, test, probabilities, classes)


def _log_test(tracker: Tracker, result: FoldResult, classes: tuple[str, ...]) -> None:
    if result.scores:
        tracker.log_test(result.scores, result.predictions, classes)


def _record(fold: Fold, classes: tuple[str, ...]) -> dict[str, Any]:
    split = fold.split
    sizes = {side: len(getattr(split, side).labelled()) for side in ("train", "validation", "test")}
    record = {"seed": fold.seed, "fold": fold.index, "labelled_windows": sizes}
    if split.unlabelled is not None:
        record["unlabelled_windows"] = {
            "train": len(split.unlabelled),
            "held_out": len(split.unlabelled_held_out or ()),
        }
    return record | (training_majorities(split, classes) if sizes["train"] else {})


def _selection(trained: TrainedFold, searched: dict[str, Any]) -> dict[str, Any]:
    """What the search and the model chose, and the accuracy to compare settings by: never one on test windows."""
    own = trained.network.classifier.selection()
    if own or searched:  # a model that tunes itself is refitted on the validation side too
        return own | searched | {"chosen": own.get("chosen", {}) | searched.get("chosen", {})}
    windows = trained.inputs.validation.labelled()
    if trained.inputs.validates_on_test or not len(windows) or isinstance(trained.network.classifier, Embedder):
        return {"validation_accuracy": None}
    return {"validation_accuracy": float((trained.network.probabilities(windows).argmax(1) == windows.label).mean())}
