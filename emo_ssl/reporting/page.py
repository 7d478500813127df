"""The report: one HTML page, and the files of its tables and figures."""

import re
import unicodedata
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from emo_ssl import __version__
from emo_ssl.console import progress, say, show
from emo_ssl.evaluation.probes import Probe, probe_embedding
from emo_ssl.outputs import Outputs
from emo_ssl.reporting import model_figures, run_figures
from emo_ssl.reporting.comparison_figures import comparison_figures
from emo_ssl.reporting.comparisons import Comparison, Slot
from emo_ssl.reporting.drawing import Drawing, paper_style
from emo_ssl.reporting.formats import (
    footnote,
    latex_document,
    latex_table,
    markdown_table,
    markdown_text,
    terminal_table,
)
from emo_ssl.reporting.paper_table import paper_table
from emo_ssl.reporting.run_folders import FoundRuns, find_results
from emo_ssl.reporting.runs import FinishedRun, Papers, Unusable, reading
from emo_ssl.reporting.tables import ResultTable, comparison_tables, score_record
from emo_ssl.reporting.wording import check_metrics, in_order
from emo_ssl.storage import csv_bytes

PAGE = "index.html"
_RUN_FIGURES = {
    run_figures.subjects: "results.json",
    run_figures.training: "a history.json",
    model_figures.tsne: "a file in inspection/",
    run_figures.confusion: "predictions.csv",
    model_figures.scalp: "a file in inspection/",
    model_figures.poincare: "a file in inspection/",
}


@dataclass(frozen=True)
class _Picture:
    stem: str
    caption: str
    inches: float
    png_base64: str


@dataclass(frozen=True)
class _Section:
    comparison: Comparison
    slug: str
    tables: list[ResultTable]
    pictures: list[_Picture]
    run_pictures: dict[Slot, list[_Picture]]


def write_report(
    roots: Sequence[Path],
    out: Path,
    papers: Papers,
    *,
    detailed_runs: int,
    probe_all: bool = False,
    metrics: Sequence[str] = (),
    show_tables: bool = False,
) -> FoundRuns:
    """`detailed_runs` is how many runs get figures of their own, which take seconds each."""
    check_metrics(metrics)
    outputs = Outputs(out, "report", "--out")
    outputs.require_free(PAGE)  # before the slow part
    found = find_results(roots, papers)
    report = _Report(found, _pick_for_detail(found.comparisons, detailed_runs), metrics)
    if found.overview:
        report.add_overview(found.overview)
    with paper_style(), progress("studies", len(found.comparisons)) as advance:
        for comparison in found.comparisons:
            report.add(comparison, with_probes=comparison.probes or probe_all)
            advance()
    outputs.write(report.finish(), remove_others=True)
    for section in report.sections if show_tables else ():
        table = section.tables[0]
        say(f"\n{section.comparison.title}", style="bold")
        say(table.caption)
        show(terminal_table(table))
        say(f"{footnote(section.comparison, table)}\n")
    return found


@dataclass
class _Report:
    found: FoundRuns
    detailed: set[Slot]
    metrics: Sequence[str]
    sections: list[_Section] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    slugs: set[str] = field(default_factory=set)

    def add_overview(self, overview: Comparison) -> None:
        self.sections.append(
            _Section(overview, self._slug(overview.name), [paper_table(overview, self.metrics)], [], {})
        )

    def add(self, comparison: Comparison, *, with_probes: bool) -> None:
        slug = self._slug(comparison.name)
        probes = {}
        for slot, run in comparison.runs.items() if with_probes else ():
            with self._noting_damage(run, "a file in inspection/"):
                if means := _mean_probes(run):
                    probes[slot] = means
            if slot not in probes:
                self._note(run, "no embedding in inspection/ that can be probed")
        pictures = [self._picture(slug, drawing) for drawing in comparison_figures(comparison, probes)]
        run_pictures = {
            slot: self._run_pictures(slug, comparison.describe(slot), run)
            for slot, run in comparison.runs.items()
            if slot in self.detailed
        }
        tables = [paper_table(comparison, self.metrics), *comparison_tables(comparison, probes)]
        self.sections.append(_Section(comparison, slug, tables, pictures, run_pictures))

    def finish(self) -> dict[str, bytes]:
        texts, all_markdown, all_latex = {}, [], []
        for section in self.sections:
            stems = []
            for table in section.tables:
                name = f"{section.slug}-{table.name}"
                stems.append(stem := f"tables/{name}")
                texts[f"{stem}.md"] = markdown_table(section.comparison, table)
                texts[f"{stem}.tex"] = latex_table(section.comparison, table, name)
                texts[f"{stem}.csv"] = csv_bytes(table.records).decode()
            all_markdown += [texts[f"{stem}.md"] for stem in stems]
            all_latex.append([texts[f"{stem}.tex"] for stem in stems])
        if problems := [markdown_text(f"{folder}: {reason}") for folder, reason in self.found.problems]:
            all_markdown.append("### Missing or damaged\n\n" + "".join(f"- {problem}\n" for problem in problems))
        runs = [run for run in self.found.runs.values() if run]
        records = [{"folder": str(run.folder), "name": run.results.name} | score_record(run) for run in runs]
        texts |= {
            "tables.md": "\n".join(all_markdown),
            "tables.tex": latex_document(all_latex),
            "runs.csv": csv_bytes(pd.DataFrame(records)).decode(),
            PAGE: self._page(runs),
        }
        return self.files | {name: text.encode(errors="replace") for name, text in texts.items()}

    def _page(self, runs: list[FinishedRun]) -> str:
        templates = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        return templates.get_template("page.html.jinja").render(
            sections=self.sections,
            runs=runs,
            notes=in_order(note for run in runs for note in run.notes),
            problems=self.found.problems,
            n_detailed=len(self.detailed),
            version=__version__,
        )

    def _run_pictures(self, study_slug: str, title: str, run: FinishedRun) -> list[_Picture]:
        slug, pictures = self._slug(f"{study_slug} {title}"), []
        for draw, source in _RUN_FIGURES.items():
            with self._noting_damage(run, source):
                if drawing := draw(run, title):
                    pictures.append(self._picture(slug, drawing))
        return pictures

    def _picture(self, slug: str, drawing: Drawing) -> _Picture:
        stem = f"figures/{slug}-{drawing.name}"
        self.files |= {f"{stem}.{kind}": drawing.file(kind) for kind in ("png", "pdf")}
        png = b64encode(self.files[f"{stem}.png"]).decode()
        return _Picture(stem, drawing.caption, drawing.figure.get_figwidth(), png)

    def _slug(self, name: str) -> str:
        """A name that is safe for a file and a LaTeX label, and not yet taken."""
        in_ascii = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
        slug = base = "_".join(re.findall("[a-z0-9]+", in_ascii.lower()))[:100] or "runs"
        number = 1
        while slug in self.slugs:
            number += 1
            slug = f"{base}_{number}"
        self.slugs.add(slug)
        return slug

    @contextmanager
    def _noting_damage(self, run: FinishedRun, source: str) -> Iterator[None]:
        try:
            with reading(source):
                yield
        except Unusable as reason:
            self._note(run, f"{reason}; the scores stand")

    def _note(self, run: FinishedRun, reason: str) -> None:
        if (run.folder, reason) not in self.found.problems:
            self.found.problems.append((run.folder, reason))


def _mean_probes(run: FinishedRun) -> dict[str, Probe]:
    seeds = [probe_embedding(embedding, windows) for embedding, windows in run.samples("embedding")]
    return {
        target: Probe(*np.mean([astuple(found[target]) for found in seeds if target in found], axis=0))
        for target in dict.fromkeys(target for found in seeds for target in found)
    }


def _pick_for_detail(comparisons: Sequence[Comparison], count: int) -> set[Slot]:
    """One run of each method first, then one of each study, and so on down the tables. Scores play no part."""
    queue = []
    for comparison in comparisons:
        by_labels = sorted(comparison.runs.items(), key=lambda item: -item[1].results.config.label_fraction)
        queue += [(place, slot, run) for place, (slot, run) in enumerate(by_labels)]
    slots: dict[FinishedRun, Slot] = {}
    for _, slot, run in sorted(queue, key=lambda item: item[0]):
        slots.setdefault(run, slot)
    first_of_method = {run.results.method: run for run in reversed(slots)}.values()
    return {slots[run] for run in sorted(slots, key=lambda run: run not in first_of_method)[:count]}
