"""Runs laid out in rows and columns, which of them may be ranked or tested against each other, and the verdicts."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from emo_ssl.evaluation.statistics import Difference, holm, paired_difference
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.reporting.wording import Note, in_order, letters, words

SIGNIFICANCE = 0.05
FEWEST_SUBJECTS = 6  # with fewer, a verdict would rest on the scores being normal


@dataclass(frozen=True, eq=False)
class Slot:
    point: tuple[str, ...]  # a label on each axis
    run: FinishedRun | None  # None if it is missing, unfinished or damaged

    @property
    def row(self) -> str:
        return self.point[0]

    @property
    def column(self) -> str:
        return ", ".join(self.point[1:])


@dataclass(frozen=True, eq=False)
class Comparison:
    name: str
    title: str
    axes: dict[str, list[str]]  # the first gives the rows, and its first label the reference
    slots: list[Slot]  # column by column
    curve: str | None = None
    probes: bool = False
    is_overview: bool = False  # each column repeats another comparison, and keeps that one's p-values

    @cached_property
    def runs(self) -> dict[Slot, FinishedRun]:
        return {slot: slot.run for slot in self.slots if slot.run}

    @property
    def rows(self) -> list[str]:
        planned = {slot.row for slot in self.slots}
        return [label for label in next(iter(self.axes.values())) if label in planned]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(slot.column for slot in self.slots))

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        return in_order(note for run in self.runs.values() for note in run.notes)

    @cached_property
    def shared_notes(self) -> tuple[Note, ...]:
        """Those that a caption states once for all. A leak is noted on every score."""
        runs = self.runs.values()
        return tuple(note for note in self.notes if note != Note.LEAKY and all(note in run.notes for run in runs))

    def legend(self, *, brief: bool = False) -> str:
        """What the notes mean, to go under a table or figure."""
        shared = self.shared_notes
        own = [
            f"{note.letter}: {note.word}." if brief else f"{note.letter}, {note.word}: {note.meaning}."
            for note in self.notes
            if note not in shared
        ]
        return " ".join([f"All runs: {words(shared)}."] * bool(shared) + own)

    def own_notes(self, *runs: FinishedRun) -> tuple[Note, ...]:
        return in_order({note for run in runs for note in run.notes} - set(self.shared_notes))

    def describe(self, slot: Slot) -> str:
        """Its labels; a bare number is given its axis."""
        pairs = zip(self.axes, slot.point, strict=True)
        return ", ".join(f"{axis} {label}" if re.fullmatch(r"[\d.e-]+", label) else label for axis, label in pairs)

    def with_notes(self, label: str, *runs: FinishedRun) -> str:
        own = self.own_notes(*runs)
        return f"{label} [{letters(own)}]" if own else label


@dataclass(frozen=True)
class Pair:
    difference: Difference
    p_holm: float | None
    unlike: tuple[str, ...]  # the ways in which the two runs were not held to the same rules
    reference: Slot | None = None
    level: str = "window"
    leads: bool = False  # the run is itself the reference of others like it

    @property
    def verdict(self) -> str:
        if self.leads:
            return f"reference for its block: {', '.join(self.unlike)}"
        if self.unlike:
            return f"not ranked: {', '.join(self.unlike)}"
        if self.p_holm is None or self.difference.subjects < FEWEST_SUBJECTS:
            return "too few subjects"
        if self.p_holm < SIGNIFICANCE:
            return "better" if self.difference.accuracy > 0 else "worse"
        return "no clear difference"


def fair_level(*runs: FinishedRun) -> str:
    """A run that uses the whole trial has an advantage per window, except over variants of itself that do so too."""
    kinds = {run.results.method if Note.WHOLE_TRIAL in run.notes else None for run in runs}
    return "window" if len(kinds) == 1 else "trial"


def sweeps(comparison: Comparison) -> list[dict[Slot, FinishedRun]]:
    """Each group of comparable runs of one method. To pick the best of them by its test score would be a leak."""
    groups: dict[object, dict[Slot, FinishedRun]] = defaultdict(dict)
    for slot, run in comparison.runs.items():
        groups[run.league, run.method][slot] = run
    return [group for group in groups.values() if len(set(group.values())) > 1]


def leaders(
    comparison: Comparison,
    level: str = "window",
    score: Callable[[FinishedRun], float] = lambda run: run.scores.accuracy,
) -> set[Slot]:
    """The best of each column's runs of one league, by a test score at this level. A league with a sweep has none."""
    swept = {run.league for sweep in sweeps(comparison) for run in sweep.values()}
    best = set()
    for league in _leagues(comparison):
        is_fair = level in ("trial", fair_level(*league.values()))
        rivals = {slot: run for slot, run in league.items() if is_fair or Note.WHOLE_TRIAL not in run.notes}
        best |= _best({slot: run for slot, run in rivals.items() if run.league not in swept}, score)
    return best


def validation_leaders(comparison: Comparison) -> set[Slot]:
    """The best of each sweep by its validation accuracy, if all its runs have one of the same kind."""
    scored = (sweep for sweep in sweeps(comparison) if validated_on(sweep) in ({"inner folds"}, {"validation side"}))
    return {slot for sweep in scored for slot in _best(sweep, lambda run: run.results.validation_accuracy or 0)}


def validated_on(sweep: dict[Slot, FinishedRun]) -> set[str | None]:
    """Where its runs' validation accuracies come from. The two kinds are scores on different windows."""
    return {
        None
        if run.results.validation_accuracy is None
        else ("inner folds" if any(fold.chosen for fold in run.results.folds) else "validation side")
        for run in sweep.values()
    }


def pair_with_reference(comparison: Comparison) -> dict[Slot, Pair | str]:
    """Each run outside the first row against its reference, or the reason why it cannot be.

    The reference is the first row's run in its column. Runs of another league, such as adapted ones, have their own:
    the one with the first row's method, or else the first. That one is set against the first row, without a verdict.
    """
    firsts = {slot.column: slot for slot in comparison.runs if slot.row == comparison.rows[0]}
    runs, pairs, obstacles = comparison.runs, {}, {}
    for league in _leagues(comparison):
        first = firsts.get(next(iter(league)).column)
        lead = min(league, key=lambda slot: not first or runs[slot].method != runs[first].method)
        for slot, run in league.items():
            reference = first and (first if slot is lead else lead)
            if reference is None:
                obstacles[slot] = "not paired: no reference"
            elif obstacle := _obstacle(run, other := runs[reference]):
                obstacles[slot] = obstacle
            elif slot is not first:
                level, leads = fair_level(run, other), slot is lead and len(league) > 1
                difference = paired_difference(run.tallies[level], other.tallies[level])
                pairs[slot] = Pair(difference, None, _unlike(run, other), reference, level, leads)
    families: dict[object, dict[Slot, float]] = defaultdict(dict)
    for slot, pair in pairs.items():
        if pair.difference.p is not None and not pair.unlike:
            families[comparison.is_overview and slot.column][slot] = pair.difference.p
    for family in families.values():
        for slot, p_holm in zip(family, holm(list(family.values())), strict=True):
            pairs[slot] = replace(pairs[slot], p_holm=p_holm)
    return {slot: outcome for slot in runs if (outcome := pairs.get(slot) or obstacles.get(slot))}


def _leagues(comparison: Comparison) -> list[dict[Slot, FinishedRun]]:
    """Column by column."""
    leagues: dict[object, dict[Slot, FinishedRun]] = defaultdict(dict)
    for slot, run in comparison.runs.items():
        leagues[slot.column, run.league][slot] = run
    return list(leagues.values())


def _best(runs: dict[Slot, FinishedRun], score: Callable[[FinishedRun], float]) -> set[Slot]:
    """None if all score alike. A leak wins nothing."""
    scores = {slot: score(run) for slot, run in runs.items() if not run.results.leaky}
    return {slot for slot, own in scores.items() if own == max(scores.values()) > min(scores.values())}


def _obstacle(run: FinishedRun, reference: FinishedRun) -> str | None:
    if run.split != reference.split:
        return "not paired: other split, labels or data"
    if run.results.leaky != reference.results.leaky:
        return "not paired: only one is leaky"
    return None


def _unlike(run: FinishedRun, reference: FinishedRun) -> tuple[str, ...]:
    ways = [note.word for note in in_order(set(run.notes) ^ set(reference.notes)) if note != Note.WHOLE_TRIAL]
    if run.results.budget != reference.results.budget and Note.BUDGET.word not in ways:
        ways.append("other budget")
    if run.labels != reference.labels:
        ways.append("other share of labels")
    return tuple(ways)
