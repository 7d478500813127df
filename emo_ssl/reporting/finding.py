"""Finding the studies and runs under some folders. What cannot be used is listed, and stops nothing."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from emo_ssl.console import progress
from emo_ssl.errors import UserError
from emo_ssl.evaluation.results import MANIFEST, PREDICTIONS, RESULTS, STUDY, STUDY_FORMAT_VERSION
from emo_ssl.reporting.runs import Run, Unusable, read_versioned, reading
from emo_ssl.reporting.studies import Entry, Study, group_loose_runs, in_table_order

_RUN_FILES = {RESULTS, PREDICTIONS, MANIFEST}
_INSIDE_A_RUN = {"models", "inspection", "logs", "wandb"}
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
class Findings:
    studies: list[Study] = field(default_factory=list)
    runs: dict[Path, Run | None] = field(default_factory=dict)  # by resolved folder
    problems: list[tuple[Path, str]] = field(default_factory=list)

    def run_in(self, folder: Path) -> Run | None:
        place = folder.resolve()
        if place not in self.runs:
            try:
                self.runs[place] = Run.load(folder)
            except Unusable as reason:
                self.runs[place] = None
                self.problems.append((folder, str(reason)))
        return self.runs[place]


def find_results(roots: Sequence[Path]) -> Findings:
    folders = dict(_walk(roots))
    findings, plans = Findings(), {}
    for folder in (folder for folder, files in folders.items() if STUDY in files):
        try:
            with reading(STUDY):
                plans[folder] = _StudyFile.model_validate(read_versioned(folder / STUDY, STUDY_FORMAT_VERSION))
        except Unusable as reason:
            findings.problems.append((folder, str(reason)))

    run_folders = [folder for folder, files in folders.items() if files & _RUN_FILES]
    with progress("runs", len(run_folders)) as advance:
        for folder in run_folders:
            findings.run_in(folder)
            advance()
    for folder, plan in plans.items():
        entries = [Entry(plan.point(run), findings.run_in(folder / run.folder)) for run in plan.runs]
        study = Study(plan.name, plan.title, plan.axes, in_table_order(entries, plan.axes), plan.curve, plan.probes)
        if study.runs:
            findings.studies.append(study)
    if not findings.runs and not findings.problems:
        raise UserError(
            f"No run lies in {', '.join(map(str, roots))}. Name a run's output_dir or a folder above it, such as runs/."
        )
    in_studies = [run for study in findings.studies for run in study.runs.values()]
    loose = [run for run in findings.runs.values() if run and run not in in_studies]
    findings.studies += group_loose_runs(loose, in_studies)
    return findings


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
