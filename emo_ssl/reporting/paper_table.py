"""A comparison in the form that papers print: methods in rows, datasets or targets in columns, and mean ± SD."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from emo_ssl.reporting.comparisons import Comparison, Pair, Slot, leaders, pair_with_reference, sweeps
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.reporting.tables import ResultTable, TableCell, bold_footnotes, label_cell, span, validation_cells
from emo_ssl.reporting.wording import HELD_OUT, TABLE_METRICS, Note, in_order, letters, percent, proper_label, words

_VALIDATION = "validation"
_BLOCKS = {False: "Without adaptation", True: "With adaptation"}
_STARS = (0.05, 0.01, 0.001)


def paper_table(comparison: Comparison, metrics: Sequence[str] = ()) -> ResultTable:
    """`metrics` are keys of TABLE_METRICS. The default is accuracy, also per trial if a run uses the whole trial."""
    metrics = list(dict.fromkeys(metrics)) or ["accuracy", *["trial_accuracy"] * (Note.WHOLE_TRIAL in comparison.notes)]
    pairs = {slot: pair for slot, pair in pair_with_reference(comparison).items() if isinstance(pair, Pair)}
    tested = {slot: pair for slot, pair in pairs.items() if not pair.unlike}
    cells = {metric: _scores(comparison, metric, tested) for metric in metrics}
    if any(run.results.validation_accuracy is not None for sweep in sweeps(comparison) for run in sweep.values()):
        cells[_VALIDATION] = validation_cells(comparison)

    # A note is written once, as far out as it holds: in the legend, on a column, a block or a row, or else on a score.
    placed = {slot: set(comparison.shared_notes) for slot in comparison.runs}

    def noted(text: str, slots: Iterable[Slot]) -> TableCell:
        runs = {slot: slot.run for slot in slots if slot.run}
        common = [note for note in Note if note != Note.LEAKY and all(note in run.notes for run in runs.values())]
        new = in_order(note for note in common if any(note not in placed[slot] for slot in runs))
        for slot in runs:
            placed[slot] |= set(new)
        return replace(label_cell(text), notes=new)

    axis, *other_axes = comparison.axes
    titles = {}
    for column in comparison.columns:
        slots = [slot for slot in comparison.slots if slot.column == column]
        title = noted(", ".join(map(proper_label, slots[0].point[1:], other_axes)), slots)
        titles[column] = f"{title.text} ({letters(title.notes)})" if title.notes else title.text

    rows, blocks = [], _blocks(comparison)
    references = {pair.reference.row for pair in tested.values() if pair.reference}
    for is_adapted, block in blocks.items():
        if len(blocks) > 1:
            rows.append([noted(_BLOCKS[is_adapted], (slot for own in block.values() for slot in own.values()))])
        for row, own in block.items():
            rows.append([noted(proper_label(row) + "†" * (row in references), own.values())])
            for slot in map(own.get, comparison.columns):
                for metric, cell in cells.items():
                    if slot and slot.run:
                        notes = () if metric == _VALIDATION else in_order(set(slot.run.notes) - placed[slot])
                        rows[-1].append(replace(cell[slot], notes=notes))
                    else:
                        rows[-1].append(TableCell("-" if slot else ""))

    names = [TABLE_METRICS.get(metric, "Validation") for metric in cells]
    subject = names[0] if len(metrics) == 1 else "Scores"
    if metrics == ["accuracy", "trial_accuracy"]:
        subject, names[:2] = "Accuracy", ("Per window", "Per trial")
    first = "Method" if axis.lower() in ("method", "run") else proper_label(axis)
    headings, groups = [first, *names * len(titles)], ["", *(title for title in titles.values() for _ in names)]
    if len(names) == 1 and other_axes:
        headings, groups = [first, *titles.values()], []
    caption = f"{subject} in %, as mean ± SD over subjects."
    footnotes = [*_designs(comparison, titles), *_test_footnotes(tested.values())]
    footnotes += bold_footnotes(comparison, any(cell.bold for metric in metrics for cell in cells[metric].values()))
    records = pd.DataFrame([_record(comparison, slot, metrics, pairs.get(slot)) for slot in comparison.runs])
    footer = _baselines(comparison, list(cells))
    return ResultTable("paper", caption, headings, rows, footnotes, records, footer, groups if other_axes else [])


def _blocks(comparison: Comparison) -> dict[bool, dict[str, dict[str, Slot]]]:
    """The slots by whether their whole row adapts, then by row and by column."""
    blocks: dict[bool, dict[str, dict[str, Slot]]] = defaultdict(dict)
    for row in comparison.rows:
        own = {slot.column: slot for slot in comparison.slots if slot.row == row}
        blocks[{Note.ADAPTED in slot.run.notes for slot in own.values() if slot.run} == {True}][row] = own
    return blocks


def _level_and_name(metric: str) -> tuple[str, str]:
    return "trial" if metric.startswith("trial_") else "window", metric.removeprefix("trial_")


def _by_subject(run: FinishedRun, metric: str) -> pd.Series:
    level, name = _level_and_name(metric)
    return pd.Series([getattr(own, name) for own in getattr(run.results.metrics, level).per_subject.values()])


def _scores(comparison: Comparison, metric: str, tested: dict[Slot, Pair]) -> dict[Slot, TableCell]:
    level, name = _level_and_name(metric)
    best = leaders(comparison, level, lambda run: round(_by_subject(run, metric).mean(), 6))
    cells = {}
    for slot, run in comparison.runs.items():
        scores, pair, stars = _by_subject(run, metric), tested.get(slot), 0
        if pair and pair.verdict in ("better", "worse") and (pair.level, "accuracy") == (level, name):
            stars = sum(pair.p_holm is not None and pair.p_holm < limit for limit in _STARS)
        spread = f"± {percent(scores.std())}" if len(scores) > 1 else ""
        cells[slot] = TableCell(percent(scores.mean()), spread, bold=slot in best, stars=stars)
    return cells


def _baselines(comparison: Comparison, metrics: Sequence[str]) -> list[list[TableCell]]:
    majority, stimulus = [label_cell("Chance or majority")], [label_cell("Stimulus alone")]
    for column in comparison.columns:
        scores = [run.results.metrics for slot, run in comparison.runs.items() if slot.column == column]
        for level, name in map(_level_and_name, metrics):
            found = [getattr(each, level).baselines for each in scores if name == "accuracy"]
            majority.append(TableCell(span(max(b.chance, b.majority, b.subject_majority or 0) for b in found)))
            stimulus.append(TableCell(span(b.stimulus_majority for b in found)))
    return [row for row in (majority, stimulus) if any(cell.text for cell in row[1:])]


def _designs(comparison: Comparison, titles: dict[str, str]) -> list[str]:
    """What was tested, once for all columns that agree."""
    columns: dict[str, dict[str, None]] = defaultdict(dict)
    for slot, run in comparison.runs.items():
        subjects, protocol = len(run.scores.per_subject), run.results.protocol
        design = f"{subjects} subject{'s' * (subjects > 1)}, {len(run.results.classes)} classes, "
        columns[design + f"tested on held-out {HELD_OUT.get(protocol, f'data ({protocol})')}"][titles[slot.column]] = (
            None
        )
    if len(columns) == 1:
        return [f"{design}." for design in columns]
    if sum(map(len, columns.values())) > len(titles):  # the rows differ, and their labels say how
        return []
    return [f"{' and '.join(own)}: {design}." for design, own in columns.items()]


def _test_footnotes(tested: Iterable[Pair]) -> list[str]:
    levels = {pair.level for pair in tested}
    per = " and ".join(f"per {level}" for level in levels)
    if len(levels) > 1:
        per = "per trial where a method uses the whole trial, and otherwise per window"
    return [
        "*, **, ***: the accuracy differs from that of the reference (†) in its block at p < 0.05, 0.01, 0.001, "
        f"by a paired t-test with Holm's correction. Methods are compared {per}."
    ] * bool(levels)


def _record(comparison: Comparison, slot: Slot, metrics: Sequence[str], pair: Pair | None) -> dict[str, Any]:
    run, point = comparison.runs[slot], dict(zip(comparison.axes, slot.point, strict=True))
    record: dict[str, Any] = {"name": proper_label(slot.row), "marks": words(run.notes)}
    for metric in metrics:
        scores = _by_subject(run, metric)
        record |= {f"{metric}_mean": scores.mean(), f"{metric}_sd": scores.std()}
    record["validation_accuracy"] = run.results.validation_accuracy
    if pair and pair.reference:
        record |= {"reference": pair.reference.row, "per": pair.level, "p_holm": pair.p_holm, "verdict": pair.verdict}
    return point | record | point
