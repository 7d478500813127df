"""Running a study's experiments. They share stages through the cache, as any runs do."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from emo_ssl.cli.studies import Cell, Study
from emo_ssl.console import progress, say
from emo_ssl.errors import UserError
from emo_ssl.evaluation.results import STUDY, STUDY_FORMAT_VERSION
from emo_ssl.methods.base import Training
from emo_ssl.outputs import Outputs
from emo_ssl.runner.driver import run_experiments
from emo_ssl.runner.plan import Plan
from emo_ssl.storage import write_json
from emo_ssl.training.fitting import is_finished


def run_study(name: str, study: Study, cells: Sequence[Cell], folder: Path) -> list[str]:
    """Run every cell that can run, and return why the others could not."""
    runs = [{"folder": cell.experiment.folder_name, "point": cell.point} for cell in cells]
    axes = {axis: list(dict.fromkeys(cell.point[axis] for cell in cells)) for axis in study.axes}
    described = {"name": name, "title": study.title, "axes": axes, "curve": study.curve, "probes": study.probes}
    record = {"format_version": STUDY_FORMAT_VERSION, **described, "runs": runs}
    outputs = Outputs(folder, "study", "output_dir")
    with outputs.held():
        if outputs.claim(STUDY, ("format_version", "axes", "runs"), ()) not in (None, record):
            say(f"{folder} held another study. Its {STUDY} is now in {outputs.set_aside([STUDY])}")
        write_json(folder / STUDY, record)
    placed = [cell.experiment.model_copy(update={"output_dir": folder / cell.experiment.folder_name}) for cell in cells]
    failures = []
    with progress("runs", len(cells)) as advance:
        for number, (cell, outcome) in enumerate(zip(cells, run_experiments(placed), strict=True), 1):
            if isinstance(outcome, UserError):
                failures.append(f"{cell}: {outcome}")
                say(f"Failed: {failures[-1]}\n", style="red")
            else:
                say(f"Finished run {number} of {len(cells)}. {cell}\n", style="bold")
            advance()
    return failures


def dry_run(cells: Sequence[Cell]) -> Counter[tuple[str, str]]:
    """List each run's stages as done, to train, or shared with an earlier run; returns the counts of all."""
    totals: Counter[tuple[str, str]] = Counter()
    planned: set[Path] = set()
    for cell in cells:
        counts: Counter[tuple[str, str]] = Counter()
        try:
            plan = Plan(cell.experiment)
            stages = [pair for fold in plan.folds for pair in zip(plan.stages, plan.keys(fold), strict=True)]
        except UserError as error:
            say(f"{cell}\n  cannot run: {error}")
            continue
        for stage, key in stages:
            if isinstance(stage, Training):
                folder = plan.stage_folder(stage, key)
                state = "shared" if folder in planned else "done" if is_finished(folder) else "to train"
                counts[stage.name, state] += 1
                planned.add(folder)
        say(f"{cell}\n  {_listed(counts)}")
        totals += counts
    say(f"In all: {_listed(totals)}", style="bold")
    return totals


def _listed(counts: Counter[tuple[str, str]]) -> str:
    return "; ".join(f"{stage}: {count} {state}" for (stage, state), count in counts.items())
