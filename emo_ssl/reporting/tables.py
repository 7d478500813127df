"""A study's tables, in no particular file format."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from emo_ssl.evaluation.probes import Probe
from emo_ssl.reporting.comparison import Pair, leaders, pair_with_reference
from emo_ssl.reporting.marks import Mark, words
from emo_ssl.reporting.published import published_for
from emo_ssl.reporting.runs import Run
from emo_ssl.reporting.studies import Entry, Study
from emo_ssl.reporting.terminal import FLOOR_NAMES, METRIC_NAMES, percent

NOTHING = "-"
_BOLD_NOTE = "Bold: the highest among leak-free runs with the same split, labels, budget and marks; not a test."


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # in smaller type
    marks: tuple[Mark, ...] = ()
    bold: bool = False
    is_number: bool = True


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    headings: list[str]
    rows: list[list[Cell]]
    notes: list[str]
    records: pd.DataFrame  # for the CSV file: unrounded, as fractions of 1
    footer: Sequence[list[Cell]] = ()

    @cached_property
    def right_aligned(self) -> list[bool]:
        """By column. Numbers with intervals or marks behind them line up better on the left."""
        columns = zip(*self.rows, strict=True)
        return [all(cell.is_number and not cell.detail and not cell.marks for cell in cells) for cells in columns]


def study_tables(study: Study, probes: Mapping[Entry, Mapping[str, Probe]]) -> list[Table]:
    tables = [
        _grid(study) if len(study.columns) > 1 else None,
        _scores(study),
        _paired(study),
        _probes(study, probes) if probes else None,
    ]
    return [table for table in tables if table]


def score_record(run: Run) -> dict[str, Any]:
    results, scores, published = run.results, run.scores, published_for(run.results)
    low, high = scores.interval95 or (None, None)
    return {
        "marks": words(run.marks),
        **scores.model_dump(include=set(METRIC_NAMES)),
        "interval95_low": low,
        "interval95_high": high,
        **scores.model_dump(include={"subject_sd", "seed_sd"}),
        **{f"trial_{name}": getattr(results.metrics.trial, name) for name in METRIC_NAMES},
        **{f"floor_{name}": value for name, value in scores.floors},
        "published": round(published.percent / 100, 4) if published else None,
        "subjects": len(scores.per_subject),
        "seeds": len(scores.per_seed),
        **results.model_dump(include={"method", "dataset", "protocol", "budget"}),
        "target": results.config.data.get("target"),
        **results.config.model_dump(include={"label_fraction", "control"}),
    }


def _grid(study: Study) -> Table:
    cells = _accuracy_cells(study)
    runs = {(entry.row, entry.column): run for entry, run in study.runs.items()}
    rows = []
    for row in study.rows:
        rows.append([_label(row), *(cells.get((row, column), Cell("")) for column in study.columns)])
        published = [_published(runs.get((row, column))) for column in study.columns]
        if any(cell.text for cell in published):
            rows.append([_label(f"{row}, published"), *published])
    footer = []
    for floor, name in FLOOR_NAMES.items():
        spans = [
            _span(getattr(run.scores.floors, floor) for (_, own), run in runs.items() if own == column)
            for column in study.columns
        ]
        if any(spans):
            footer.append([_label(name), *map(Cell, spans)])
    first, *others = study.axes
    caption = f"Accuracy per window in %, with its 95 % interval. Columns: {', '.join(others)}."
    records = _score_records(study)[[*study.axes, "marks", "accuracy", "interval95_low", "interval95_high"]]
    return Table("accuracy", caption, [first, *study.columns], rows, _score_notes(study), records, footer)


def _scores(study: Study) -> Table:
    accuracies = _accuracy_cells(study)
    columns = {entry: _score_cells(run) for entry, run in study.runs.items()}
    headings = [name for name in next(iter(columns.values())) if any(row[name].text for row in columns.values())]
    rows = [
        [
            *map(_label, entry.point),
            accuracies[entry.row, entry.column],
            *(columns[entry][name] if entry.run else Cell("") for name in headings),
        ]
        for entry in study.entries
    ]
    caption = "Scores in %, per window unless stated, with the accuracy's 95 % interval."
    floor = (
        "Floor: the best of chance and of answering the commonest training class, over all or for the test trial's "
        "subject or stimulus; the whole interval must clear it."
    )
    notes = [floor, *_score_notes(study)]
    return Table("scores", caption, [*study.axes, "Accuracy", *headings], rows, notes, _score_records(study))


def _score_cells(run: Run) -> dict[str, Cell]:
    scores = run.scores
    return {
        "Published": _published(run),
        "Stimulus alone": Cell(_span([scores.floors.stimulus_majority])),
        "Floor": Cell(percent(scores.floors.highest)),
        "Clears floor": Cell(_clears_floor(run)),
        "Balanced": Cell(percent(scores.balanced_accuracy)),
        "Macro-F1": Cell(percent(scores.macro_f1)),
        "Mean IoU": Cell(percent(scores.mean_iou)),
        "Per trial": Cell(percent(run.results.metrics.trial.accuracy)),
        "Subject SD": Cell(_span([scores.subject_sd])),
        "Seed SD": Cell(_span([scores.seed_sd])),
    }


def _clears_floor(run: Run) -> str:
    if run.results.leaky:
        return "leaky"
    if run.scores.interval95 is None:
        return ""
    return "yes" if round(run.scores.interval95[0] - run.scores.floors.highest, 9) > 0 else "no"


def _paired(study: Study) -> Table | None:
    pairs = pair_with_reference(study)
    if not any(isinstance(pair, Pair) for pair in pairs.values()):
        return None
    rows, records = [], []
    for entry, pair in pairs.items():
        run = study.runs[entry]
        record = _point(study, entry) | {"reference": study.rows[0], "marks": words(run.marks)}
        if isinstance(pair, str):
            rows.append([*map(_label, entry.point), *[Cell("")] * 4, _label(pair)])
            records.append(record | {"verdict": pair})
            continue
        difference = pair.difference
        low, high = difference.interval95 or (None, None)
        rows.append(
            [
                *map(_label, entry.point),
                Cell(f"{100 * difference.accuracy:+.1f}", _bounds(difference.interval95), study.own_marks(run)),
                Cell(f"{difference.subjects_better} of {difference.subjects}"),
                Cell(_p(difference.p)),
                Cell(_p(pair.p_holm)),
                Cell(pair.verdict, bold=pair.verdict in ("better", "worse"), is_number=False),
            ]
        )
        numbers = {"difference": difference.accuracy, "interval95_low": low, "interval95_high": high}
        numbers |= {"subjects": difference.subjects, "subjects_better": difference.subjects_better}
        records.append(record | {"verdict": pair.verdict} | numbers | {"p": difference.p, "p_holm": pair.p_holm})
    caption = f"Accuracy minus that of {study.rows[0]}, in points, with the 95 % interval of the paired difference."
    headings = [*study.axes, "Difference", "Subjects better", "p", "Holm p", "Verdict"]
    method = (
        "Two-sided paired t-test over subjects and held-out stimuli, with the variance doubled where folds train on "
        "each other's test data; Holm's correction over this table. A verdict needs Holm p < 0.05."
    )
    return Table("paired", caption, headings, rows, [method], pd.DataFrame(records))


def _probes(study: Study, probes: Mapping[Entry, Mapping[str, Probe]]) -> Table:
    targets = list(dict.fromkeys(target for found in probes.values() for target in found))
    rows, records = [], []
    for entry, found in probes.items():
        run = study.runs[entry]
        rows.append(row := list(map(_label, entry.point)))
        records.append(record := _point(study, entry) | {"marks": words(run.marks)})
        for target in targets:
            if probe := found.get(target):
                row.append(Cell(percent(probe.balanced_accuracy), marks=study.own_marks(run)))
                row += [Cell(percent(probe.chance)), Cell(f"{probe.bits:.2f}")]
                record |= {f"{target}_{name}": value for name, value in asdict(probe).items()}
            else:
                row += [Cell("")] * 3
    headings = [text for target in targets for text in (f"{target.title()} probe", "Chance", f"{target.title()} bits")]
    caption = "Linear probes of the embedding: balanced accuracy in %, and mutual information in bits."
    method = "Each seed's first fold, averaged over seeds. No trial is both fitted on and scored."
    return Table("probes", caption, [*study.axes, *headings], rows, [method], pd.DataFrame(records))


def _score_notes(study: Study) -> list[str]:
    sources = sorted({figure.source for run in study.runs.values() if (figure := published_for(run.results))})
    notes = {
        _BOLD_NOTE: leaders(study),
        f"Published: {'; '.join(sources)}.": sources,
        "A dash: no result yet.": len(study.runs) < len(study.entries),
    }
    return [note for note, applies in notes.items() if applies]


def _accuracy_cells(study: Study) -> dict[tuple[str, str], Cell]:
    best = leaders(study)
    cells = {(entry.row, entry.column): Cell(NOTHING) for entry in study.entries}
    for entry, run in study.runs.items():
        text, bounds = percent(run.scores.accuracy), _bounds(run.scores.interval95)
        cells[entry.row, entry.column] = Cell(text, bounds, study.own_marks(run), bold=entry in best)
    return cells


def _score_records(study: Study) -> pd.DataFrame:
    records = pd.DataFrame([score_record(run) | _point(study, entry) for entry, run in study.runs.items()])
    return records[list(dict.fromkeys([*study.axes, *records]))]


def _point(study: Study, entry: Entry) -> dict[str, Any]:
    return dict(zip(study.axes, entry.point, strict=True))


def _label(text: str) -> Cell:
    return Cell(text, is_number=False)


def _published(run: Run | None) -> Cell:
    if run is None or (figure := published_for(run.results)) is None:
        return Cell("")
    return Cell(f"{figure.percent}", marks=(Mark.LEAKY,) * run.results.leaky)


def _bounds(interval: Sequence[float] | None) -> str:
    return f"[{percent(interval[0])}, {percent(interval[1])}]" if interval else ""


def _span(fractions: Iterable[float | None]) -> str:
    known = sorted(fraction for fraction in fractions if fraction is not None)
    return " to ".join(dict.fromkeys(map(percent, known[:1] + known[-1:])))


def _p(p: float | None) -> str:
    return "" if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"
