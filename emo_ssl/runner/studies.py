"""A study: the runs behind one table or figure, as a grid of overrides. They share stages through the cache.

Only the functions that run a study import torch, so that its definition is checked at once.
"""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Self

import yaml
from omegaconf import OmegaConf
from pydantic import Field, PositiveInt, ValidationError, model_validator

from emo_ssl.console import logged_to, say
from emo_ssl.errors import UserError, did_you_mean
from emo_ssl.outputs import Outputs
from emo_ssl.readers.base import Names
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.config_tree import CONFIG_DIR, compose_config
from emo_ssl.runner.experiment import Experiment
from emo_ssl.runner.overrides import MOST_RUNS
from emo_ssl.runner.search_space import differences
from emo_ssl.settings import Settings, explain_invalid, leaves
from emo_ssl.storage import write_json

SELECTED = "selected"


@dataclass(frozen=True)
class Cell:
    point: dict[str, str]  # a label on each axis
    experiment: Experiment

    def __str__(self) -> str:
        return ", ".join(f"{axis}: {label}" for axis, label in self.point.items())


class Study(Settings):
    title: str
    base: str = ""  # overrides for every run
    # A config key with its values, or any name with a label for each set of overrides. The first gives the rows.
    axes: dict[str, list[str] | dict[str, str]] = Field(min_length=1)
    paper_seeds: PositiveInt = Field(default=1, le=MOST_RUNS)  # smaller budgets have one
    curve: str | None = None  # the axis to draw accuracy against
    probes: bool = False
    select: Names = ()  # axes whose label each fold chooses on validation; each becomes one label

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.curve is not None and self.curve not in self.axes:
            raise ValueError(f"curve names no axis. {did_you_mean(self.curve, self.axes)}")
        for axis in self.select:
            if axis not in self.axes:
                raise ValueError(f"select names no axis '{axis}'. {did_you_mean(axis, self.axes)}")
        if not 0 < (n_runs := prod(map(len, self.axes.values()))) <= MOST_RUNS:
            raise ValueError(f"its axes make {n_runs} runs; a study has 1 to {MOST_RUNS}.")
        return self

    def cells(self, overrides: Sequence[str] = (), only: Sequence[str] = ()) -> list[Cell]:
        """`overrides` win over the base, and no axis may undo them. `only` holds axis=label choices."""
        base = shlex.split(self.base)
        choices = {axis: self._choices(axis) for axis in self.axes}
        kept = _chosen(choices, only)
        sizes = [f"seeds='${{budget:{list(range(self.paper_seeds))},[0],[0]}}'", "folds='${budget:null,null,[0]}'"]
        later = {(axis, label): choices[axis][label] for axis, labels in kept.items() for label in labels}
        _refuse_undone(overrides, base, later)
        runs = defaultdict(list)
        for labels in product(*kept.values()):
            point = dict(zip(self.axes, labels, strict=True))
            own = [override for axis, label in point.items() for override in choices[axis][label]]
            try:
                cell = Cell(point, compose_experiment(*sizes, *base, *overrides, *own))
            except UserError as error:
                run = ", ".join(f"{axis}: {label}" for axis, label in point.items())
                raise UserError(f"{error}\nThis is in the run '{run}'. --only AXIS=LABEL leaves runs out.") from error
            runs[tuple(label for axis, label in point.items() if axis not in self.select)].append(cell)
        return [self._selecting(cells) if self.select else cells[0] for cells in runs.values()]

    def _selecting(self, cells: Sequence[Cell]) -> Cell:
        """One run that chooses among these, which differ on the selected axes alone."""
        first = cells[0].experiment.config()
        variants = [
            {
                "labels": {axis: cell.point[axis] for axis in self.select},
                "changes": dict(differences(first, cell.experiment.config() | {"search": first["search"]})),
                "space": cell.experiment.search.space,
            }
            for cell in cells
        ]
        settings = first | {"search": first["search"] | {"space": {}, "variants": variants}}
        if len({cell.experiment.title for cell in cells}) > 1:
            settings["name"] = f"{SELECTED}_{cells[0].experiment.data.title()}"
        try:
            return Cell(cells[0].point | dict.fromkeys(self.select, SELECTED), Experiment.model_validate(settings))
        except ValidationError as error:
            cause = explain_invalid(error).removeprefix("search.variants.changes: ")
            raise UserError(f"Cannot select {' and '.join(self.select)}: {cause}") from error

    def _choices(self, axis: str) -> dict[str, list[str]]:
        values = self.axes[axis]
        if isinstance(values, dict):
            return {label: shlex.split(overrides) for label, overrides in values.items()}
        return {value: [f"{axis}={value}"] for value in values}


def _chosen(choices: Mapping[str, Mapping[str, list[str]]], only: Sequence[str]) -> dict[str, list[str]]:
    valid = [f"{axis}={label}" for axis, labels in choices.items() for label in labels]
    for choice in only:
        if choice not in valid:
            raise UserError(f"--only {choice} is not in this study. {did_you_mean(choice, valid)}")
    return {
        axis: [label for label in labels if f"{axis}={label}" in only] or list(labels)
        for axis, labels in choices.items()
    }


def _refuse_undone(typed: Sequence[str], base: Sequence[str], axes: Mapping[tuple[str, str], Sequence[str]]) -> None:
    """Hydra lets the later override win without a word, so runs would not be what their command says."""
    asked, given = _by_key(typed), _by_key(base)
    brought = {}
    if "experiment" in asked:
        search = [override for override in (*base, *typed) if override.startswith("hydra.searchpath=")]
        usual = (_set_by(given["experiment"], search) if "experiment" in given else {}) | given
        own = _set_by(asked["experiment"], search).items()
        brought = {key: value for key, value in own if key not in asked and usual.get(key) != value}

    def named(key: str) -> str:
        return (
            f"{key}={brought[key]}, from experiment={asked['experiment']}," if key in brought else f"{key}={asked[key]}"
        )

    for (axis, label), overrides in axes.items():
        for key, value in _by_key(overrides).items():
            # A value in braces sets the keys below it.
            parents = [name for name, text in asked.items() if text.startswith("{") and key.startswith(f"{name}.")]
            for undone in [key] if (brought | asked).get(key, value) != value else parents:
                wanted = (brought | asked)[undone]
                keeping = [
                    each
                    for (own, each), sets in axes.items()
                    if own == axis and _by_key(sets).get(key, wanted) == wanted
                ]
                only = f", keep just its runs with --only {shlex.quote(f'{axis}={keeping[0]}')}" if keeping else ""
                raise UserError(
                    f"This study varies {key}, so {named(undone)} would be undone in '{axis}: {label}', which sets "
                    f"{key}={value}. Leave it out{only}, or use another study; --help lists them."
                )
    for key in sorted(brought.keys() & given.keys()):
        raise UserError(f"This study sets {key}={given[key]}, so {named(key)} would be undone. Type it as well.")


def _by_key(overrides: Sequence[str]) -> dict[str, str]:
    return {key.lstrip("+"): value for key, _, value in (override.partition("=") for override in overrides)}


def _set_by(experiment: str, search: Sequence[str]) -> dict[str, str]:
    """The groups that an experiment's file chooses, and the keys that it changes in them."""
    chosen, compose = f"experiment={experiment}", partial(compose_config, *search)
    runtime, usual = (compose(*each, with_hydra=True).hydra.runtime for each in ([chosen], []))
    files = (Path(source.path, "experiment", f"{experiment}.yaml") for source in runtime.config_sources)
    named = str([OmegaConf.select(OmegaConf.load(file), "defaults") for file in files if file.is_file()])
    groups = {
        name: value
        for name, value in runtime.choices.items()
        if name != "experiment" and "/" not in name and (value != usual.choices.get(name) or f"/{name}'" in named)
    }
    with_groups = [f"{name}={value}" for name, value in groups.items()]
    own, plain = (dict(leaves(OmegaConf.to_container(compose(*each)))) for each in ([chosen], with_groups))
    return groups | {key: str(value) for key, value in own.items() if plain.get(key) != value}


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((CONFIG_DIR / "study").glob("*.yaml"))}


def load_study(name: str, select: Sequence[str] = ()) -> Study:
    """`name` is a shipped study's, or the path of a YAML file. `select` adds to its selected axes."""
    shipped = shipped_studies()
    path = Path(name).expanduser() if name.endswith((".yaml", ".yml")) else shipped.get(name)
    if path is None:
        raise UserError(f"There is no study '{name}'. {did_you_mean(name, shipped, list_all=False)}")
    try:
        study = Study.model_validate(yaml.load(path.read_bytes(), yaml.BaseLoader))  # labels stay as typed
        return Study.model_validate(dict(study) | {"select": list(dict.fromkeys([*study.select, *select]))})
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except ValidationError as error:
        raise UserError(f"{path}: {explain_invalid(error)}") from error


def run_study(name: str, study: Study, cells: Sequence[Cell], folder: Path) -> list[str]:
    """Run every cell that can run, and return why the others could not."""
    from emo_ssl.evaluation.results import STUDY, STUDY_FORMAT_VERSION
    from emo_ssl.runner.driver import run_experiments

    runs = [{"folder": cell.experiment.folder_name, "point": cell.point} for cell in cells]
    axes = {axis: list(dict.fromkeys(cell.point[axis] for cell in cells)) for axis in study.axes}
    curve = None if study.curve in study.select else study.curve
    described = {"name": name, "title": study.title, "axes": axes, "curve": curve, "probes": study.probes}
    record = {"format_version": STUDY_FORMAT_VERSION, **described, "runs": runs}
    outputs = Outputs(folder, "study", "output_dir")
    with outputs.held():
        if outputs.claim(STUDY, ("format_version", "axes", "runs"), ()) not in (None, record):
            say(f"{folder} held another study. Its {STUDY} is now in {outputs.set_aside([STUDY])}")
        write_json(folder / STUDY, record)
    placed = _placed(cells, folder)
    failures = []
    log = placed[0].cache_dir / "jobs" / f"study_{folder.resolve().name}.log"
    say(f"{study.title}. Log: {log}", style="bold")
    with logged_to(log):
        for number, (cell, outcome) in enumerate(zip(cells, run_experiments(placed), strict=True), 1):
            if isinstance(outcome, UserError):
                failures.append(f"{cell}: {outcome}")
                say(f"Failed: {failures[-1]}", style="red")
            else:
                say(f"Finished run {number} of {len(cells)}. {cell}", always=True)
    return failures


def dry_run(cells: Sequence[Cell], folder: Path | None = None) -> Counter[tuple[str, str]]:
    """Show what each run has left to train, and return the counts of all stages by name and state."""
    from emo_ssl.runner.dry_run import dry_run

    experiments = _placed(cells, folder) if folder else [cell.experiment for cell in cells]
    return dry_run(list(zip(map(str, cells), experiments, strict=True)), together=True)


def _placed(cells: Sequence[Cell], folder: Path) -> list[Experiment]:
    return [cell.experiment.model_copy(update={"output_dir": folder / cell.experiment.folder_name}) for cell in cells]
