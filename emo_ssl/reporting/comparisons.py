"""Runs laid out in rows and columns, which of them may be ranked or tested against each other, and the verdicts."""

import re
from collections import defaultdict
from dataclasses import dataclass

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

    @property
    def runs(self) -> dict[Slot, FinishedRun]:
        return {slot: slot.run for slot in self.slots if slot.run}

    @property
    def rows(self) -> list[str]:
        planned = {slot.row for slot in self.slots}
        return [label for label in next(iter(self.axes.values())) if label in planned]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(slot.column for slot in self.slots))

    @property
    def notes(self) -> tuple[Note, ...]:
        return in_order(note for run in self.runs.values() for note in run.notes)

    @property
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

    @property
    def verdict(self) -> str:
        if self.unlike:
            return f"not ranked: {', '.join(self.unlike)}"
        if self.p_holm is None or self.difference.subjects < FEWEST_SUBJECTS:
            return "too few subjects"
        if self.p_holm < SIGNIFICANCE:
            return "better" if self.difference.accuracy > 0 else "worse"
        return "no clear difference"


def leaders(comparison: Comparison) -> set[Slot]:
    """The most accurate of each column's runs of one league, where they differ. A leak wins nothing."""
    leagues: dict[object, dict[Slot, float]] = defaultdict(dict)
    for slot, run in comparison.runs.items():
        if not run.results.leaky:
            leagues[slot.column, run.league][slot] = run.tally.accuracy
    return {
        slot
        for league in leagues.values()
        for slot, accuracy in league.items()
        if accuracy == max(league.values()) > min(league.values())
    }


def pair_with_reference(comparison: Comparison) -> dict[Slot, Pair | str]:
    """Each run outside the first row against that row's in its column, or the reason why it cannot be."""
    references = {slot.column: run for slot, run in comparison.runs.items() if slot.row == comparison.rows[0]}
    others = {slot: run for slot, run in comparison.runs.items() if slot.row != comparison.rows[0]}
    obstacles = {slot: _obstacle(run, references.get(slot.column)) for slot, run in others.items()}
    differences = {
        slot: paired_difference(run.tally, references[slot.column].tally)
        for slot, run in others.items()
        if not obstacles[slot]
    }
    p_values = {slot: difference.p for slot, difference in differences.items() if difference.p is not None}
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    return {
        slot: obstacles[slot] or Pair(differences[slot], adjusted.get(slot), _unlike(run, references[slot.column]))
        for slot, run in others.items()
    }


def _obstacle(run: FinishedRun, reference: FinishedRun | None) -> str | None:
    if reference is None:
        return "not paired: no reference"
    if run.split != reference.split:
        return "not paired: other split, labels or data"
    if run.results.leaky != reference.results.leaky:
        return "not paired: only one is leaky"
    return None


def _unlike(run: FinishedRun, reference: FinishedRun) -> tuple[str, ...]:
    ways = [note.word for note in in_order(set(run.notes) ^ set(reference.notes))]
    if run.results.budget != reference.results.budget and Note.BUDGET.word not in ways:
        ways.append("other budget")
    if run.labels != reference.labels:
        ways.append("other share of labels")
    return tuple(ways)
