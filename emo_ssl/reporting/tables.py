"""A study's tables, in no particular file format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from emo_ssl.evaluation.probes import Probe
from emo_ssl.reporting.comparisons import Comparison, Pair, Slot, leaders, pair_with_reference
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.reporting.wording import BASELINE_NAMES, METRIC_NAMES, Note, percent, words

NOTHING = "-"
_BOLD_NOTE = "Bold: the highest among leak-free runs with the same split, labels, budget and notes; not a test."


@dataclass(frozen=True)
class TableCell:
    text: str
    detail: str = ""  # in smaller type
    notes: tuple[Note, ...] = ()
    bold: bool = False
    is_number: bool = True


@dataclass(frozen=True)
class ResultTable:
    name: str
    caption: str
    headings: list[str]
    rows: list[list[TableCell]]
    footnotes: list[str]
    records: pd.DataFrame  # for the CSV file: unrounded, as fractions of 1
    footer: Sequence[list[TableCell]] = ()

    @cached_property
    def right_aligned(self) -> list[bool]:
        """By column. Numbers with intervals or notes behind them line up better on the left."""
        columns = zip(*self.rows, strict=True)
        return [all(cell.is_number and not cell.detail and not cell.notes for cell in cells) for cells in columns]


def comparison_tables(comparison: Comparison, probes: Mapping[Slot, Mapping[str, Probe]]) -> list[ResultTable]:
    tables = [
        _grid(comparison) if len(comparison.columns) > 1 else None,
        _scores(comparison),
        _paired(comparison),
        _probes(comparison, probes) if probes else None,
    ]
    return [table for table in tables if table]


def score_record(run: FinishedRun) -> dict[str, Any]:
    results, scores, published = run.results, run.scores, run.published
    low, high = scores.interval95 or (None, None)
    return {
        "marks": words(run.notes),
        **scores.model_dump(include=set(METRIC_NAMES)),
        "interval95_low": low,
        "interval95_high": high,
        **scores.model_dump(include={"subject_sd", "seed_sd"}),
        **{f"trial_{name}": getattr(results.metrics.trial, name) for name in METRIC_NAMES},
        **{f"floor_{name}": value for name, value in scores.baselines},
        "published": round(published.percent / 100, 4) if published else None,
        "subjects": len(scores.per_subject),
        "seeds": len(scores.per_seed),
        **results.model_dump(include={"method", "dataset", "protocol", "budget"}),
        "target": results.config.data.get("target"),
        **results.config.model_dump(include={"label_fraction", "control"}),
    }


def _grid(comparison: Comparison) -> ResultTable:
    cells = _accuracy_cells(comparison)
    runs = {(slot.row, slot.column): run for slot, run in comparison.runs.items()}
    rows = []
    for row in comparison.rows:
        rows.append([_label(row), *(cells.get((row, column), TableCell("")) for column in comparison.columns)])
        published = [_published(runs.get((row, column))) for column in comparison.columns]
        if any(cell.text for cell in published):
            rows.append([_label(f"{row}, published"), *published])
    footer = []
    for baseline, name in BASELINE_NAMES.items():
        spans = [
            _span(getattr(run.scores.baselines, baseline) for (_, own), run in runs.items() if own == column)
            for column in comparison.columns
        ]
        if any(spans):
            footer.append([_label(name), *map(TableCell, spans)])
    first, *others = comparison.axes
    caption = f"Accuracy per window in %, with its 95 % interval. Columns: {', '.join(others)}."
    records = _score_records(comparison)[[*comparison.axes, "marks", "accuracy", "interval95_low", "interval95_high"]]
    return ResultTable("accuracy", caption, [first, *comparison.columns], rows, _footnotes(comparison), records, footer)


def _scores(comparison: Comparison) -> ResultTable:
    accuracies = _accuracy_cells(comparison)
    columns = {slot: _score_cells(run) for slot, run in comparison.runs.items()}
    headings = [name for name in next(iter(columns.values())) if any(row[name].text for row in columns.values())]
    rows = [
        [
            *map(_label, slot.point),
            accuracies[slot.row, slot.column],
            *(columns[slot][name] if slot.run else TableCell("") for name in headings),
        ]
        for slot in comparison.slots
    ]
    caption = "Scores in %, per window unless stated, with the accuracy's 95 % interval."
    baseline = (
        "Chance or majority: the best of guessing and of always answering the commonest training class, over all or "
        "for the test trial's subject or stimulus. A run is above it if its whole interval is."
    )
    notes = [baseline, *_footnotes(comparison)]
    return ResultTable(
        "scores", caption, [*comparison.axes, "Accuracy", *headings], rows, notes, _score_records(comparison)
    )


def _score_cells(run: FinishedRun) -> dict[str, TableCell]:
    scores = run.scores
    return {
        "Published": _published(run),
        "Stimulus alone": TableCell(_span([scores.baselines.stimulus_majority])),
        "Chance or majority": TableCell(percent(scores.baselines.highest)),
        "Above it": TableCell(_beats_baselines(run)),
        "Balanced": TableCell(percent(scores.balanced_accuracy)),
        "Macro-F1": TableCell(percent(scores.macro_f1)),
        "Mean IoU": TableCell(percent(scores.mean_iou)),
        "Per trial": TableCell(percent(run.results.metrics.trial.accuracy)),
        "Subject SD": TableCell(_span([scores.subject_sd])),
        "Seed SD": TableCell(_span([scores.seed_sd])),
    }


def _beats_baselines(run: FinishedRun) -> str:
    if run.results.leaky:
        return "leaky"
    if run.scores.interval95 is None:
        return ""
    return "yes" if round(run.scores.interval95[0] - run.scores.baselines.highest, 9) > 0 else "no"


def _paired(comparison: Comparison) -> ResultTable | None:
    pairs = pair_with_reference(comparison)
    if not any(isinstance(pair, Pair) for pair in pairs.values()):
        return None
    rows, records = [], []
    for slot, pair in pairs.items():
        run = comparison.runs[slot]
        record = _point(comparison, slot) | {"reference": comparison.rows[0], "marks": words(run.notes)}
        if isinstance(pair, str):
            rows.append([*map(_label, slot.point), *[TableCell("")] * 4, _label(pair)])
            records.append(record | {"verdict": pair})
            continue
        difference = pair.difference
        low, high = difference.interval95 or (None, None)
        rows.append(
            [
                *map(_label, slot.point),
                TableCell(
                    f"{100 * difference.accuracy:+.1f}", _bounds(difference.interval95), comparison.own_notes(run)
                ),
                TableCell(f"{difference.subjects_better} of {difference.subjects}"),
                TableCell(_p(difference.p)),
                TableCell(_p(pair.p_holm)),
                TableCell(pair.verdict, bold=pair.verdict in ("better", "worse"), is_number=False),
            ]
        )
        numbers = {"difference": difference.accuracy, "interval95_low": low, "interval95_high": high}
        numbers |= {"subjects": difference.subjects, "subjects_better": difference.subjects_better}
        records.append(record | {"verdict": pair.verdict} | numbers | {"p": difference.p, "p_holm": pair.p_holm})
    caption = (
        f"Accuracy minus that of {comparison.rows[0]}, in points, with the 95 % interval of the paired difference."
    )
    headings = [*comparison.axes, "Difference", "Subjects better", "p", "Holm p", "Verdict"]
    method = (
        "Two-sided paired t-test over subjects and held-out stimuli, with the variance doubled where folds train on "
        "each other's test data; Holm's correction over this table. A verdict needs Holm p < 0.05."
    )
    return ResultTable("paired", caption, headings, rows, [method], pd.DataFrame(records))


def _probes(comparison: Comparison, probes: Mapping[Slot, Mapping[str, Probe]]) -> ResultTable:
    targets = list(dict.fromkeys(target for found in probes.values() for target in found))
    rows, records = [], []
    for slot, found in probes.items():
        run = comparison.runs[slot]
        rows.append(row := list(map(_label, slot.point)))
        records.append(record := _point(comparison, slot) | {"marks": words(run.notes)})
        for target in targets:
            if probe := found.get(target):
                row.append(TableCell(percent(probe.balanced_accuracy), notes=comparison.own_notes(run)))
                row += [TableCell(percent(probe.chance)), TableCell(f"{probe.bits:.2f}")]
                record |= {f"{target}_{name}": value for name, value in asdict(probe).items()}
            else:
                row += [TableCell("")] * 3
    headings = [text for target in targets for text in (f"{target.title()} probe", "Chance", f"{target.title()} bits")]
    caption = "Linear probes of the embedding: balanced accuracy in %, and mutual information in bits."
    method = "Each seed's first fold, averaged over seeds. No trial is both fitted on and scored."
    return ResultTable("probes", caption, [*comparison.axes, *headings], rows, [method], pd.DataFrame(records))


def _footnotes(comparison: Comparison) -> list[str]:
    sources = sorted({run.published.source for run in comparison.runs.values() if run.published})
    notes = {
        _BOLD_NOTE: leaders(comparison),
        f"Published: {'; '.join(sources)}.": sources,
        "A dash: no result yet.": len(comparison.runs) < len(comparison.slots),
    }
    return [note for note, applies in notes.items() if applies]


def _accuracy_cells(comparison: Comparison) -> dict[tuple[str, str], TableCell]:
    best = leaders(comparison)
    cells = {(slot.row, slot.column): TableCell(NOTHING) for slot in comparison.slots}
    for slot, run in comparison.runs.items():
        text, bounds = percent(run.scores.accuracy), _bounds(run.scores.interval95)
        cells[slot.row, slot.column] = TableCell(text, bounds, comparison.own_notes(run), bold=slot in best)
    return cells


def _score_records(comparison: Comparison) -> pd.DataFrame:
    records = pd.DataFrame([score_record(run) | _point(comparison, slot) for slot, run in comparison.runs.items()])
    return records[list(dict.fromkeys([*comparison.axes, *records]))]


def _point(comparison: Comparison, slot: Slot) -> dict[str, Any]:
    return dict(zip(comparison.axes, slot.point, strict=True))


def _label(text: str) -> TableCell:
    return TableCell(text, is_number=False)


def _published(run: FinishedRun | None) -> TableCell:
    if run is None or (figure := run.published) is None:
        return TableCell("")
    return TableCell(f"{figure.percent}", notes=(Note.LEAKY,) * run.results.leaky)


def _bounds(interval: Sequence[float] | None) -> str:
    return f"[{percent(interval[0])}, {percent(interval[1])}]" if interval else ""


def _span(fractions: Iterable[float | None]) -> str:
    known = sorted(fraction for fraction in fractions if fraction is not None)
    return " to ".join(dict.fromkeys(map(percent, known[:1] + known[-1:])))


def _p(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
