"""From run folders to the report's files."""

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
from emo_ssl.console import progress
from emo_ssl.evaluation.probes import Probe, probe_embedding
from emo_ssl.outputs import Outputs
from emo_ssl.reporting import latex, markdown
from emo_ssl.reporting.figures import of_model, of_run
from emo_ssl.reporting.figures.of_study import study_figures
from emo_ssl.reporting.figures.style import Drawing, paper_style
from emo_ssl.reporting.finding import Findings, find_results
from emo_ssl.reporting.marks import in_order
from emo_ssl.reporting.runs import Run, Unusable, reading
from emo_ssl.reporting.studies import Entry, Study
from emo_ssl.reporting.tables import Table, score_record, study_tables
from emo_ssl.storage import csv_bytes

PAGE = "index.html"
_RUN_FIGURES = {
    of_run.subjects: "results.json",
    of_run.training: "a history.json",
    of_model.tsne: "a file in inspection/",
    of_run.confusion: "predictions.csv",
    of_model.scalp: "a file in inspection/",
    of_model.poincare: "a file in inspection/",
}


@dataclass(frozen=True)
class _Picture:
    stem: str
    caption: str
    inches: float
    png_base64: str


@dataclass(frozen=True)
class _Section:
    study: Study
    slug: str
    tables: list[Table]
    pictures: list[_Picture]
    run_pictures: dict[Entry, list[_Picture]]


def write_report(roots: Sequence[Path], out: Path, *, detailed_runs: int, probe_all: bool = False) -> Findings:
    """`detailed_runs` is how many runs get figures of their own, which take seconds each."""
    outputs = Outputs(out, "report", "--out")
    outputs.require_free(PAGE)  # before the slow part
    findings = find_results(roots)
    report = _Report(findings, _pick_for_detail(findings.studies, detailed_runs))
    with paper_style(), progress("studies", len(findings.studies)) as advance:
        for study in findings.studies:
            report.add(study, with_probes=study.probes or probe_all)
            advance()
    outputs.write(report.finish(), remove_others=True)
    return findings


@dataclass
class _Report:
    findings: Findings
    detailed: set[Entry]
    sections: list[_Section] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    slugs: set[str] = field(default_factory=set)

    def add(self, study: Study, *, with_probes: bool) -> None:
        slug = self._slug(study.name)
        probes = {}
        for entry, run in study.runs.items() if with_probes else ():
            with self._noting_damage(run, "a file in inspection/"):
                if found := _mean_probes(run):
                    probes[entry] = found
            if entry not in probes:
                self._note(run, "no embedding in inspection/ that can be probed")
        pictures = [self._picture(slug, drawing) for drawing in study_figures(study, probes)]
        run_pictures = {
            entry: self._run_pictures(slug, study.describe(entry), run)
            for entry, run in study.runs.items()
            if entry in self.detailed
        }
        self.sections.append(_Section(study, slug, study_tables(study, probes), pictures, run_pictures))

    def finish(self) -> dict[str, bytes]:
        texts, all_markdown, all_latex = {}, [], []
        for section in self.sections:
            stems = []
            for table in section.tables:
                name = f"{section.slug}-{table.name}"
                stems.append(stem := f"tables/{name}")
                texts[f"{stem}.md"] = markdown.markdown_table(section.study, table)
                texts[f"{stem}.tex"] = latex.latex_table(section.study, table, name)
                texts[f"{stem}.csv"] = csv_bytes(table.records).decode()
            all_markdown += [texts[f"{stem}.md"] for stem in stems]
            all_latex.append([texts[f"{stem}.tex"] for stem in stems])
        if problems := [markdown.escape(f"{folder}: {reason}") for folder, reason in self.findings.problems]:
            all_markdown.append("### Missing or damaged\n\n" + "".join(f"- {problem}\n" for problem in problems))
        runs = [run for run in self.findings.runs.values() if run]
        records = [{"folder": str(run.folder), "name": run.results.name} | score_record(run) for run in runs]
        texts |= {
            "tables.md": "\n".join(all_markdown),
            "tables.tex": latex.latex_document(all_latex),
            "runs.csv": csv_bytes(pd.DataFrame(records)).decode(),
            PAGE: self._page(runs),
        }
        return self.files | {name: text.encode(errors="replace") for name, text in texts.items()}

    def _page(self, runs: list[Run]) -> str:
        templates = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        return templates.get_template("page.html.jinja").render(
            sections=self.sections,
            runs=runs,
            marks=in_order(mark for run in runs for mark in run.marks),
            problems=self.findings.problems,
            n_detailed=len(self.detailed),
            version=__version__,
        )

    def _run_pictures(self, study_slug: str, title: str, run: Run) -> list[_Picture]:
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
    def _noting_damage(self, run: Run, source: str) -> Iterator[None]:
        try:
            with reading(source):
                yield
        except Unusable as reason:
            self._note(run, f"{reason}; the scores stand")

    def _note(self, run: Run, reason: str) -> None:
        if (run.folder, reason) not in self.findings.problems:
            self.findings.problems.append((run.folder, reason))


def _mean_probes(run: Run) -> dict[str, Probe]:
    seeds = [probe_embedding(embedding, windows) for embedding, windows in run.samples("embedding")]
    return {
        target: Probe(*np.mean([astuple(found[target]) for found in seeds if target in found], axis=0))
        for target in dict.fromkeys(target for found in seeds for target in found)
    }


def _pick_for_detail(studies: Sequence[Study], count: int) -> set[Entry]:
    """One run of each method first, then one of each study, and so on down the tables. Scores play no part."""
    queue = []
    for study in studies:
        by_labels = sorted(study.runs.items(), key=lambda item: -item[1].results.config.label_fraction)
        queue += [(place, entry, run) for place, (entry, run) in enumerate(by_labels)]
    entries: dict[Run, Entry] = {}
    for _, entry, run in sorted(queue, key=lambda item: item[0]):
        entries.setdefault(run, entry)
    first_of_method = {run.results.method: run for run in reversed(entries)}.values()
    return {entries[run] for run in sorted(entries, key=lambda run: run not in first_of_method)[:count]}
