"""From folders to comparisons: a study's runs by its axes, and other runs by the settings in which they differ.

What cannot be used is listed, and stops nothing.
"""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from os.path import commonpath
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from emo_ssl.console import progress
from emo_ssl.errors import UserError
from emo_ssl.evaluation.results import MANIFEST, PREDICTIONS, RESULTS, STUDY, STUDY_FORMAT_VERSION
from emo_ssl.reporting.comparisons import Comparison, Slot
from emo_ssl.reporting.runs import FinishedRun, Papers, Unusable, read_versioned, reading
from emo_ssl.reporting.wording import Note
from emo_ssl.settings import INCIDENTAL, TARGET, leaves

_RUN_FILES = {RESULTS, PREDICTIONS, MANIFEST}
_INSIDE_A_RUN = {"models", "inspection", "logs", "wandb"}
BASELINE = "de_linear"
LABEL_FRACTION = "Label fraction"
MOST_SETTINGS_IN_A_NAME = 3
_NOT_IN_NAMES = {"name", "label_fraction", "data", "seeds", *INCIDENTAL}
Label = Annotated[str, BeforeValidator(str)]


class _PlannedRun(BaseModel):
    folder: Path
    point: dict[str, Label]


class _StudyFile(BaseModel):
    name: str
    title: str
    axes: Annotated[dict[str, list[Label]], Field(min_length=1)]
    curve: str | None = None
    probes: bool = False
    runs: list[_PlannedRun]

    def point(self, run: _PlannedRun) -> tuple[str, ...]:
        return tuple(run.point[axis] for axis in self.axes)

    @model_validator(mode="after")
    def _runs_lie_on_the_axes(self) -> Self:
        if any(run.point.get(axis) not in labels for run in self.runs for axis, labels in self.axes.items()):
            raise ValueError("a run lies off the axes")
        if len({self.point(run) for run in self.runs}) < len(self.runs):
            raise ValueError("two runs share a point")
        if self.curve and not all(math.isfinite(float(label)) for label in self.axes.get(self.curve, ["nan"])):
            raise ValueError("the curve is not an axis of numbers")
        return self


@dataclass
class FoundRuns:
    papers: Papers | None
    comparisons: list[Comparison] = field(default_factory=list)
    overview: Comparison | None = None
    runs: dict[Path, FinishedRun | None] = field(default_factory=dict)  # by resolved folder
    problems: list[tuple[Path, str]] = field(default_factory=list)

    def run_in(self, folder: Path) -> FinishedRun | None:
        place = folder.resolve()
        if place not in self.runs:
            try:
                self.runs[place] = FinishedRun.load(folder, self.papers)
            except Unusable as reason:
                self.runs[place] = None
                self.problems.append((folder, str(reason)))
        return self.runs[place]


def find_results(roots: Sequence[Path], papers: Papers | None = None) -> FoundRuns:
    folders = dict(_walk(roots))
    found, plans = FoundRuns(papers), {}
    for folder in (folder for folder, files in folders.items() if STUDY in files):
        try:
            with reading(STUDY):
                plans[folder] = _StudyFile.model_validate(read_versioned(folder / STUDY, STUDY_FORMAT_VERSION))
        except Unusable as reason:
            found.problems.append((folder, str(reason)))

    run_folders = [folder for folder, files in folders.items() if files & _RUN_FILES]
    with progress("runs", len(run_folders)) as advance:
        for folder in run_folders:
            found.run_in(folder)
            advance()
    for folder, plan in plans.items():
        slots = [Slot(plan.point(run), found.run_in(folder / run.folder)) for run in plan.runs]
        study = Comparison(plan.name, plan.title, plan.axes, _in_table_order(slots, plan.axes), plan.curve, plan.probes)
        if study.runs:
            found.comparisons.append(study)
    if not found.runs and not found.problems:
        raise UserError(
            f"No run lies in {', '.join(map(str, roots))}. Name a run's output_dir or a folder above it, such as runs/."
        )
    in_studies = [run for study in found.comparisons for run in study.runs.values()]
    loose = [run for run in found.runs.values() if run and run not in in_studies]
    groups = _group_loose_runs(loose, in_studies)
    found.comparisons += groups
    found.overview = _overview(groups)
    return found


def _walk(roots: Sequence[Path]) -> Iterator[tuple[Path, set[str]]]:
    """Each folder once, with the names of its files."""
    seen = set()
    for root in roots:
        if not root.exists():
            raise UserError(f"{root} does not exist. Name a run's output_dir or a folder above it, such as runs/.")
        if root.is_file() and root.name not in {STUDY, *_RUN_FILES}:
            continue  # as from runs/*
        for name, subfolders, files in os.walk(root if root.is_dir() else root.parent, followlinks=True):
            folder = Path(name)
            if folder.resolve() in seen:
                subfolders.clear()
                continue
            seen.add(folder.resolve())
            skipped = {"previous"} | (_INSIDE_A_RUN if _RUN_FILES & set(files) else set())
            subfolders[:] = sorted(sub for sub in subfolders if sub not in skipped and not sub.startswith("."))
            yield folder, set(files)


def _group_loose_runs(runs: Sequence[FinishedRun], others: Sequence[FinishedRun]) -> list[Comparison]:
    """One comparison for each split; `others` may lend it a baseline. Leaky runs stay apart, and come last."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.results.leaky, Note.CONTROL in run.notes, run.results.task)):
        groups[run.split, run.results.leaky].append(run)
    seen: Counter[str] = Counter()
    comparisons = []
    baselines = {(run.split, run.results.leaky, run.labels): run for run in others if run.results.method == BASELINE}
    for key, group in groups.items():
        if not any(run.results.method == BASELINE for run in group):
            group += filter(None, (baselines.get((*key, labels)) for labels in {run.labels for run in group}))
        title = _title(group)
        seen[title] += 1
        comparisons.append(_comparison(f"{title} ({seen[title]})" if seen[title] > 1 else title, group))
    return comparisons


def _overview(groups: Sequence[Comparison]) -> Comparison | None:
    """The groups of loose runs side by side, if several are fit for one table of a paper."""
    columns = [g for g in groups if len(g.axes) == 1 and not {Note.LEAKY, Note.CONTROL, Note.PARTIAL} & set(g.notes)]
    if len(columns) < 2:
        return None
    names = [next(iter(group.runs.values())).results.task for group in columns]
    names = names if len(set(names)) == len(names) else [group.title for group in columns]
    slots = [Slot((s.row, name), s.run) for name, group in zip(names, columns, strict=True) for s in group.slots]
    rows = sorted(dict.fromkeys(slot.row for slot in slots), key=lambda row: row != BASELINE)
    axes = {"Run": rows, "Data": names}
    return Comparison("overview", "Overview", axes, _in_table_order(slots, axes), is_overview=True)


def _title(runs: Sequence[FinishedRun]) -> str:
    first = runs[0].results
    parts = [first.task, " and ".join(sorted({run.results.protocol for run in runs}))]
    if first.config.control != "none":
        parts.append(first.config.control)
    return ", ".join(parts + ["partial"] * first.partial + ["leaky"] * first.leaky)


def _comparison(title: str, runs: Sequence[FinishedRun]) -> Comparison:
    names = _names(runs)
    in_rows = sorted(runs, key=lambda run: (run.results.method != BASELINE, len(run.notes), names[run]))
    fraction = {run: f"{run.results.config.label_fraction:g}" for run in runs}
    axes = {"Run": list(dict.fromkeys(names[run] for run in in_rows))}
    if set(fraction.values()) != {"1"}:
        axes[LABEL_FRACTION] = sorted(set(fraction.values()), key=float)
    slots = [Slot((names[run], fraction[run])[: len(axes)], run) for run in runs]
    curve = LABEL_FRACTION if len(set(fraction.values())) > 1 else None
    return Comparison(title, title, axes, _in_table_order(slots, axes), curve)


def _names(runs: Sequence[FinishedRun]) -> dict[FinishedRun, str]:
    """A run's own name, and the settings that tell it from its namesakes or, failing those, its seeds or its folder."""
    namesakes = defaultdict(list)
    for run in runs:
        results = run.results
        namesakes[
            results.method if results.name == f"{results.method}_{results.dataset_name}" else results.name
        ].append(run)
    names = {}
    for name, group in namesakes.items():
        settings = {run: dict(_flat(run.results.config.model_dump(exclude=_NOT_IN_NAMES))) for run in group}
        keys = dict.fromkeys(key for values in settings.values() for key in values)
        differing = [key for key in keys if len({values.get(key) for values in settings.values()}) > 1]
        if "budget" in differing:  # it changes many of the method's values at once
            differing = [key for key in differing if not key.startswith(("method.", "preprocessing."))]
        for run in group:
            own = settings[run]
            # A backbone's name says enough, unless the same one was also run with other settings.
            alike = [other for other in settings.values() if other.get("backbone") == own.get("backbone")]
            implied = {key for key in own if "backbone." in key and all(other.get(key) == own[key] for other in alike)}
            shown = [f"{key.removeprefix('method.')}={own[key]}" for key in differing if key in own.keys() - implied]
            names[run] = " ".join([name, *shown[:MOST_SETTINGS_IN_A_NAME]])
    twins = defaultdict(list)
    for run in runs:
        twins[names[run], run.results.config.label_fraction].append(run)
    for group in twins.values():
        if len({tuple(run.scores.per_seed) for run in group}) == len(group) > 1:
            names |= {run: f"{names[run]} seeds={','.join(run.scores.per_seed)}" for run in group}
        elif len(group) > 1:
            parent = commonpath([run.folder.resolve().parent for run in group])
            names |= {run: f"{names[run]} in {run.folder.resolve().relative_to(parent)}" for run in group}
    return names


def _flat(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in leaves(settings):
        group, _, name = key.rpartition(".")
        if key == "method.backbone.network":
            yield "backbone", value.rpartition(".")[2]
        elif name == TARGET:
            yield group, str(value).rpartition(".")[2]
        elif not key.startswith("method.backbone"):
            yield key, str(value)
        elif value is not None:  # named as on the command line; the paper's backbone goes without saying
            yield key.replace(".arguments.", ".", 1), str(value)


def _in_table_order(slots: Sequence[Slot], axes: dict[str, list[str]]) -> list[Slot]:
    def position(slot: Slot) -> list[int]:
        row, *column = (labels.index(label) for labels, label in zip(axes.values(), slot.point, strict=True))
        return [*column, row]

    return sorted(slots, key=position)
