"""A comparison's tables, in no particular file format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import pandas as pd

from emo_ssl.evaluation.probes import Probe
from emo_ssl.reporting.comparisons import (
    Comparison,
    Pair,
    Slot,
    leaders,
    pair_with_reference,
    sweeps,
    validated_on,
    validation_leaders,
)
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.reporting.wording import BASELINE_NAMES, METRIC_NAMES, Note, choices, percent, words

_BASELINES = (
    "Best without EEG: the highest of chance and of the majority baselines, which answer the commonest training class "
    "over all, or for the trial's subject or stimulus. A run is above it if its whole interval is."
)
_PAIRED_TEST = (
    "Two-sided paired t-test over subjects and held-out stimuli, with the variance doubled where folds train on "
    "each other's test data; Holm's correction over this table. A verdict needs Holm p < 0.05."
)
_PER_TRIAL = "A method that uses the whole trial is compared per trial."
_BOLD = "Bold: the highest score among comparable runs, which need not be significantly higher."
_SWEEP = (
    "Some runs are settings of one method, so their test scores are not ranked: choose between them on validation "
    "data, or let search= do so inside each fold."
)
_UNLIKE_VALIDATION = (
    "A run that chose its own settings is validated on inner folds, and the others on the validation side, so their "
    "validation scores do not compare."
)


@dataclass(frozen=True)
class TableCell:
    text: str
    detail: str = ""  # in smaller type
    notes: tuple[Note, ...] = ()
    bold: bool = False
    is_number: bool = True
    stars: int = 0  # of significance


_Cells = dict[Slot, dict[str, TableCell | str]]  # by heading


@dataclass(frozen=True)
class ResultTable:
    name: str
    caption: str
    headings: list[str]
    rows: list[list[TableCell]]  # a row of one cell is the heading of a block
    footnotes: list[str]
    records: pd.DataFrame  # for the CSV file: unrounded, as fractions of 1
    footer: Sequence[list[TableCell]] = ()
    groups: Sequence[str] = ()  # above each heading

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each group, and how many columns it has."""
        return [(group, len(list(own))) for group, own in groupby(self.groups)]

    @cached_property
    def right_aligned(self) -> list[bool]:
        """By column. Numbers with intervals or notes behind them line up better on the left."""
        columns = zip(*(row for row in self.rows if len(row) > 1), strict=True)
        return [all(cell.is_number and not cell.detail and not cell.notes for cell in cells) for cells in columns]


def comparison_tables(comparison: Comparison, probes: Mapping[Slot, Mapping[str, Probe]]) -> list[ResultTable]:
    tables = [
        _grid(comparison) if len(comparison.columns) > 1 else None,
        _scores(comparison),
        _paired(comparison),
        _choices(comparison),
        _probes(comparison, probes) if probes else None,
    ]
    return [table for table in tables if table]


def score_record(run: FinishedRun) -> dict[str, Any]:
    results, scores, published = run.results, run.scores, run.published
    return {
        "marks": words(run.notes),
        **scores.model_dump(include=set(METRIC_NAMES)),
        **_interval(scores.interval95),
        **scores.model_dump(include={"subject_sd", "seed_sd"}),
        **{f"trial_{name}": getattr(results.metrics.trial, name) for name in METRIC_NAMES},
        "validation_accuracy": results.validation_accuracy,
        **{f"floor_{name}": value for name, value in scores.baselines},
        "published": round(published.percent / 100, 4) if published else None,
        "subjects": len(scores.per_subject),
        "seeds": len(scores.per_seed),
        **results.model_dump(include={"method", "dataset", "dataset_name", "protocol", "budget"}),
        "target": results.config.data.get("target"),
        **results.config.model_dump(include={"label_fraction", "control"}),
    }


def _grid(comparison: Comparison) -> ResultTable:
    cells = {(slot.row, slot.column): cell for slot, cell in _accuracies(comparison).items()}
    runs, columns = {(slot.row, slot.column): run for slot, run in comparison.runs.items()}, comparison.columns
    swept = {slot for sweep in sweeps(comparison) for slot in sweep}
    validation = {(s.row, s.column): cell for s, cell in validation_cells(comparison).items() if s in swept}
    rows, footer = [], []
    for row in comparison.rows:
        rows.append([label_cell(row), *(cells.get((row, column), TableCell("")) for column in columns)])
        below = {
            "validation": [validation.get((row, column), TableCell("")) for column in columns],
            "published": [_published(runs.get((row, column))) for column in columns],
        }
        rows += [[label_cell(f"{row}, {name}"), *own] for name, own in below.items() if any(c.text for c in own)]
    for baseline, name in BASELINE_NAMES.items():
        values = [(column, getattr(run.scores.baselines, baseline)) for (_, column), run in runs.items()]
        if any(spans := [span(value for own, value in values if own == column) for column in columns]):
            footer.append([label_cell(name), *map(TableCell, spans)])
    first, *others = comparison.axes
    caption = f"Accuracy per window in %, with its 95 % interval. Columns: {', '.join(others)}."
    records = _scores(comparison).records[[*comparison.axes, "marks", "accuracy", "interval95_low", "interval95_high"]]
    return ResultTable("accuracy", caption, [first, *columns], rows, _footnotes(comparison), records, footer)


def _scores(comparison: Comparison) -> ResultTable:
    cells: _Cells = {slot: {"Accuracy": cell} for slot, cell in _accuracies(comparison).items()}
    validation = validation_cells(comparison)
    for slot, run in comparison.runs.items():
        scores = run.scores
        cells[slot] |= {
            "Validation": validation[slot],
            "Published": _published(run),
            "Stimulus alone": span([scores.baselines.stimulus_majority]),
            "Best without EEG": percent(scores.baselines.highest),
            "Above it": _beats_baselines(run),
            "Balanced": percent(scores.balanced_accuracy),
            "Macro-F1": percent(scores.macro_f1),
            "Mean IoU": percent(scores.mean_iou),
            "Per trial": percent(run.results.metrics.trial.accuracy),
            "Subject SD": span([scores.subject_sd]),
            "Seed SD": span([scores.seed_sd]),
        }
    caption = "Scores in %, per window unless stated, with the accuracy's 95 % interval."
    records = {slot: score_record(run) for slot, run in comparison.runs.items()}
    return _by_run(comparison, "scores", caption, cells, records, _BASELINES, *_footnotes(comparison))


def _beats_baselines(run: FinishedRun) -> str:
    if run.results.leaky or run.scores.interval95 is None:
        return "leaky" * run.results.leaky
    return "yes" if round(run.scores.interval95[0] - run.scores.baselines.highest, 9) > 0 else "no"


def _paired(comparison: Comparison) -> ResultTable | None:
    pairs, first = pair_with_reference(comparison), comparison.rows[0]
    if not (tested := [pair for pair in pairs.values() if isinstance(pair, Pair)]):
        return None
    cells: _Cells = {}
    records: dict[Slot, dict[str, Any]] = {}
    for slot, pair in pairs.items():
        run, verdict = comparison.runs[slot], pair if isinstance(pair, str) else pair.verdict
        cells[slot] = dict.fromkeys(("Reference", "Per", "Difference", "Subjects better", "p", "Holm p"), "")
        cells[slot]["Verdict"] = TableCell(verdict, bold=verdict in ("better", "worse"), is_number=False)
        records[slot] = {"reference": first, "marks": words(run.notes), "verdict": verdict}
        if isinstance(pair, Pair) and pair.reference:
            cells[slot] |= {"Reference": label_cell(pair.reference.row), "Per": label_cell(pair.level)}
            gain, notes = pair.difference, comparison.own_notes(run)
            cells[slot]["Difference"] = TableCell(f"{100 * gain.accuracy:+.1f}", _bounds(gain.interval95), notes)
            cells[slot]["Subjects better"] = f"{gain.subjects_better} of {gain.subjects}"
            cells[slot] |= {"p": _p(gain.p), "Holm p": _p(pair.p_holm)}
            records[slot] |= {"difference": gain.accuracy, **_interval(gain.interval95), "subjects": gain.subjects}
            records[slot] |= {"subjects_better": gain.subjects_better, "p": gain.p, "p_holm": pair.p_holm}
            records[slot] |= {"reference": pair.reference.row, "per": pair.level}
    caption = "Accuracy minus that of the reference, in points, with the 95 % interval of the paired difference."
    per_trial = [_PER_TRIAL] * any(pair.level == "trial" for pair in tested)
    return _by_run(comparison, "paired", caption, cells, records, _PAIRED_TEST, *per_trial)


def _choices(comparison: Comparison) -> ResultTable | None:
    rows, records = [], []
    for slot, run in comparison.runs.items():
        rows += [list(map(label_cell, (*slot.point, *choice))) for choice in choices(run.results.folds).items()]
        point = dict(zip(comparison.axes, slot.point, strict=True))
        for fold in (fold for fold in run.results.folds if fold.chosen):
            chosen = {
                f"chosen_{key}": value if isinstance(value, str | int | float) else str(value)
                for key, value in fold.chosen.items()
            }
            records.append(point | fold.model_dump(exclude={"chosen"}) | chosen | point)
    caption = "The settings that each fold chose, on inner folds of its own training data."
    table = ResultTable("choices", caption, [*comparison.axes, "Chosen", "Folds"], rows, [], pd.DataFrame(records))
    return table if rows else None


def _probes(comparison: Comparison, probes: Mapping[Slot, Mapping[str, Probe]]) -> ResultTable:
    cells: _Cells = {slot: {} for slot in probes}
    records = {slot: {"marks": words(comparison.runs[slot].notes)} for slot in probes}
    for slot, found in probes.items():
        for target, probe in found.items():
            score = TableCell(percent(probe.balanced_accuracy), notes=comparison.own_notes(comparison.runs[slot]))
            shown: dict[str, TableCell | str] = {
                "probe": score,
                "chance": percent(probe.chance),
                "bits": f"{probe.bits:.2f}",
            }
            cells[slot] |= {f"{target.title()} {name}": cell for name, cell in shown.items()}
            records[slot] |= {f"{target}_{name}": value for name, value in asdict(probe).items()}
    caption = "Linear probes of the embedding: balanced accuracy in %, and mutual information in bits."
    method = "Each seed's first fold, averaged over seeds. No trial is both fitted on and scored."
    return _by_run(comparison, "probes", caption, cells, records, method)


def _by_run(
    comparison: Comparison, name: str, caption: str, cells: _Cells, records: Mapping[Slot, Any], *footnotes: str
) -> ResultTable:
    """A table with a row for each run, which begins with the run's labels. Empty columns are left out."""
    shown = pd.DataFrame(list(cells.values())).fillna("").map(lambda c: TableCell(c) if isinstance(c, str) else c)
    shown = shown.loc[:, shown.map(lambda cell: cell.text != "").any()]
    rows = [[*map(label_cell, slot.point), *row] for slot, row in zip(cells, shown.to_numpy(), strict=True)]
    points = {slot: dict(zip(comparison.axes, slot.point, strict=True)) for slot in records}
    table = pd.DataFrame([point | records[slot] | point for slot, point in points.items()])  # the axes lead, and win
    return ResultTable(name, caption, [*comparison.axes, *shown], rows, list(footnotes), table)


def _footnotes(comparison: Comparison) -> list[str]:
    sources = sorted({run.published.source for run in comparison.runs.values() if run.published})
    return bold_footnotes(comparison, bool(leaders(comparison))) + [f"Published: {'; '.join(sources)}."] * bool(sources)


def bold_footnotes(comparison: Comparison, has_leaders: bool) -> list[str]:
    footnotes = {
        _BOLD: has_leaders,
        _SWEEP: sweeps(comparison),
        "Bold under validation: the best of those settings.": validation_leaders(comparison),
        _UNLIKE_VALIDATION: any(len(validated_on(sweep) - {None}) > 1 for sweep in sweeps(comparison)),
        "A dash: no result.": len(comparison.runs) < len(comparison.slots),
    }
    return [footnote for footnote, applies in footnotes.items() if applies]


def validation_cells(comparison: Comparison) -> dict[Slot, TableCell]:
    best, runs = validation_leaders(comparison), comparison.runs.items()
    return {slot: TableCell(span([run.results.validation_accuracy]), bold=slot in best) for slot, run in runs}


def _accuracies(comparison: Comparison) -> dict[Slot, TableCell]:
    best, cells = leaders(comparison), dict.fromkeys(comparison.slots, TableCell("-"))
    for slot, run in comparison.runs.items():
        text, bounds = percent(run.scores.accuracy), _bounds(run.scores.interval95)
        cells[slot] = TableCell(text, bounds, comparison.own_notes(run), bold=slot in best)
    return cells


def label_cell(text: str) -> TableCell:
    return TableCell(text, is_number=False)


def _interval(bounds: Sequence[float] | None) -> dict[str, float | None]:
    return dict(zip(("interval95_low", "interval95_high"), bounds or (None, None), strict=True))


def _published(run: FinishedRun | None) -> TableCell:
    if run is None or (figure := run.published) is None:
        return TableCell("")
    return TableCell(f"{figure.percent}", notes=(Note.LEAKY,) * run.results.leaky)


def _bounds(interval: Sequence[float] | None) -> str:
    return f"[{percent(interval[0])}, {percent(interval[1])}]" if interval else ""


def span(fractions: Iterable[float | None]) -> str:
    known = sorted(fraction for fraction in fractions if fraction is not None)
    return " to ".join(dict.fromkeys(map(percent, known[:1] + known[-1:])))


def _p(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
