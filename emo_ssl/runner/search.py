"""Choosing a fold's settings on inner folds of its training side. A trial never gets the fold's test windows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from sklearn.metrics import confusion_matrix

from emo_ssl.console import progress, say, silenced
from emo_ssl.errors import UserError
from emo_ssl.evaluation.results import probability_columns
from emo_ssl.fingerprint import code_digest, digest
from emo_ssl.inference.network import Network
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.memory import train_within_memory
from emo_ssl.runner.plan import Plan
from emo_ssl.runner.run_data import Fold, RunData
from emo_ssl.runner.search_space import Candidate, Range, Variant
from emo_ssl.settings import leaves
from emo_ssl.storage import exclusively, read_json, write_json
from emo_ssl.training.fold import OutOfMemory


@dataclass(frozen=True)
class SearchTrial:
    candidate: Candidate
    scores: dict[str, float]  # over the pooled inner folds; empty if it failed
    failure: str | None = None

    def record(self) -> dict[str, Any]:
        if self.failure:
            return {"settings": self.candidate.shown, "validation_accuracy": None, "failure": self.failure}
        return {"settings": self.candidate.shown} | {f"validation_{name}": each for name, each in self.scores.items()}


class Selector:
    """The plans of all that a run may choose. Without a search there is one."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.search = experiment, experiment.search
        self._data: dict[str, RunData] = {}
        self.plans = [self._plan(candidate) for candidate in self.search.grid()] or [Plan(experiment)]

    @property
    def n_trials(self) -> int:
        """In each fold."""
        return sum(self.search.n_trials if part.has_ranges else len(list(part.grid())) for part in self.search.parts)

    def keys(self, position: int) -> list[Any]:
        """What decides the weights in the run's fold at this position. Raises if a stage cannot run."""
        for plan in self.plans if self.search.parts and position == 0 else ():
            self.inner_folds(plan, position)
        return [plan.keys(plan.folds[position]) for plan in self.plans]

    def choose(self, position: int, device: torch.device) -> tuple[Plan, dict[str, Any]]:
        """The plan to refit and test in that fold, and what the fold's record says of the choice."""
        if not self.search.parts:
            return self.plans[0], {}
        trials, metric = [], self.search.metric
        with progress("trials", self.n_trials) as advance:
            for trial in (trial for part in self.search.parts for trial in self._trials(part, position, device)):
                trials.append(trial)
                say(f"  {_listed(trial.candidate)}: {trial.failure or f'{trial.scores[metric]:.1%} on inner folds'}")
                advance()
        best = max(trials, key=lambda trial: trial.scores.get(metric, -1))  # the first of equals
        if best.failure:
            raise UserError(f"Every trial of the search failed. With {_listed(best.candidate)}: {best.failure}")
        say(f"  chosen: {_listed(best.candidate)}")
        record = {"chosen": best.candidate.shown, "validation_accuracy": best.scores["accuracy"]}
        return self._plan(best.candidate), record | {"trials": [trial.record() for trial in trials]}

    def _trials(self, variant: Variant, position: int, device: torch.device) -> Iterator[SearchTrial]:
        if not variant.has_ranges:
            yield from (self._try(candidate, position, device) for candidate in variant.grid())
            return
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # Seeded, so a resumed search asks for the same trials again, and finds their scores in the cache.
        n_trials, seed = self.search.n_trials, self.plans[0].folds[position].seed
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=min(10, max(3, n_trials // 3)))
        study = optuna.create_study(direction="maximize", sampler=sampler)
        as_set = dict(leaves(self.experiment.changed(next(variant.grid()).changes).config()))
        for _ in range(n_trials):
            asked = study.ask()
            values = {key: _suggest(asked, key, each, as_set.get(key)) for key, each in variant.space.items()}
            yield (trial := self._try(variant.candidate(values), position, device))
            study.tell(asked, trial.scores.get(self.search.metric, 0))

    def _try(self, candidate: Candidate, position: int, device: torch.device) -> SearchTrial:
        try:
            with silenced():
                plan = self._plan(candidate)
                counts = np.sum([self._confusion(plan, fold, device) for fold in self.inner_folds(plan, position)], 0)
        except UserError as error:  # such as a loss that diverges
            if isinstance(error.__cause__, OutOfMemory):  # the choice must not depend on the machine
                raise
            return SearchTrial(candidate, {}, str(error))
        hits, totals = counts.diagonal(), counts.sum(axis=1)
        recalls = hits[totals > 0] / totals[totals > 0]
        return SearchTrial(candidate, {"accuracy": hits.sum() / totals.sum(), "balanced_accuracy": recalls.mean()})

    def inner_folds(self, plan: Plan, position: int) -> list[Fold]:
        outer = plan.folds[position]
        splits = outer.split.inner(self.search.n_folds)
        if not splits:
            raise UserError(f"Fold {outer.index} has too little training data to hold any out for the search.")
        folds = [Fold(outer.seed, index, splits) for index in range(len(splits))]
        try:
            for fold in folds:
                plan.keys(fold)
        except UserError as error:
            plan.keys(outer)  # raises if the search is not the cause
            raise UserError(
                f"The search's inner folds leave too little to train on. Raise search.n_folds, or leave the search "
                f"out. {error}"
            ) from error
        return folds

    def _confusion(self, plan: Plan, fold: Fold, device: torch.device) -> list[list[int]]:
        """(classes, classes): the inner fold's test windows, by their label and their prediction."""
        key = digest(plan.keys(fold), fold.split.test.digest(), self._code)
        file, classes = self.experiment.cache_dir / "trials" / f"{key}.json", plan.data.dataset.task.classes
        with exclusively(file.with_suffix(".lock"), "running the same trial"):
            with suppress(FileNotFoundError, ValueError):
                return read_json(file)
            trained = train_within_memory(plan, fold, device)
            test = trained.inputs.test
            predicted = probability_columns(trained.network.probabilities(test), classes)["predicted"]
            counts = confusion_matrix(np.array(classes)[test.label], predicted, labels=classes).tolist()
            write_json(file, counts)
            return counts

    @cached_property
    def _code(self) -> str:
        return code_digest(Network)

    def _plan(self, candidate: Candidate) -> Plan:
        experiment = self.experiment.changed(candidate.changes)
        try:
            if (key := digest(experiment.preprocessing, experiment.alignment)) not in self._data:
                data = RunData(experiment)
                if self._data and _tested(data) != _tested(next(iter(self._data.values()))):
                    raise UserError(
                        "other data are rejected, so the folds differ from the first trial's. Leave it out."
                    )
                self._data[key] = data
            return Plan(experiment, self._data[key])
        except UserError as error:
            raise UserError(f"With {_listed(candidate)}: {error}") from error


def _tested(data: RunData) -> list[list[str]]:
    """What each fold holds out. Where that differs between trials, one would train on another's test set."""
    held_out = [[digest(unit, np.unique(split.test.code(unit))) for unit in split.held_out] for split in data.splits]
    # Filters and ICA change what is too large, and a trial that lost the hard windows would win.
    rejects = data.store.preprocessing.reject_uv is not None
    return held_out + [[digest(data.dataset.windows.trial)]] * rejects


def _suggest(trial: Any, key: str, values: list[Any] | Range, example: Any) -> Any:
    """`example` is a validated value of that setting: a dropout from 0 to 1 is no whole number."""
    if isinstance(values, list):  # by place, since Optuna takes no lists as values
        return values[trial.suggest_categorical(key, range(len(values)))]
    if isinstance(values.low, int) and isinstance(values.high, int) and not isinstance(example, float):
        return trial.suggest_int(key, values.low, values.high, log=values.log)
    # Three digits can be typed again, and read in a table.
    rounded = float(f"{trial.suggest_float(key, values.low, values.high, log=values.log):.3g}")
    return min(max(rounded, values.low), values.high)


def _listed(candidate: Candidate) -> str:
    return ", ".join(f"{key}={value}" for key, value in candidate.shown.items())
