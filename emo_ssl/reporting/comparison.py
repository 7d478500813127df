"""Which runs of a study may be ranked or tested against each other, and with what outcome."""

from collections import defaultdict
from dataclasses import dataclass

from emo_ssl.evaluation.paired import Difference, holm, paired_difference
from emo_ssl.reporting.marks import Mark, in_order
from emo_ssl.reporting.runs import Run
from emo_ssl.reporting.studies import Entry, Study

SIGNIFICANCE = 0.05
FEWEST_SUBJECTS = 6  # with fewer, a verdict would rest on the scores being normal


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


def leaders(study: Study) -> set[Entry]:
    """The most accurate of each column's runs of one league, where they differ. A leak wins nothing."""
    leagues: dict[object, dict[Entry, float]] = defaultdict(dict)
    for entry, run in study.runs.items():
        if not run.results.leaky:
            leagues[entry.column, run.league][entry] = run.tally.accuracy
    return {
        entry
        for league in leagues.values()
        for entry, accuracy in league.items()
        if accuracy == max(league.values()) > min(league.values())
    }


def pair_with_reference(study: Study) -> dict[Entry, Pair | str]:
    """Each run outside the first row against that row's in its column, or the reason why it cannot be."""
    references = {entry.column: run for entry, run in study.runs.items() if entry.row == study.rows[0]}
    others = {entry: run for entry, run in study.runs.items() if entry.row != study.rows[0]}
    obstacles = {entry: _obstacle(run, references.get(entry.column)) for entry, run in others.items()}
    differences = {
        entry: paired_difference(run.tally, references[entry.column].tally)
        for entry, run in others.items()
        if not obstacles[entry]
    }
    p_values = {entry: difference.p for entry, difference in differences.items() if difference.p is not None}
    adjusted = dict(zip(p_values, holm(list(p_values.values())), strict=True))
    return {
        entry: obstacles[entry] or Pair(differences[entry], adjusted.get(entry), _unlike(run, references[entry.column]))
        for entry, run in others.items()
    }


def _obstacle(run: Run, reference: Run | None) -> str | None:
    if reference is None:
        return "not paired: no reference"
    if run.split != reference.split:
        return "not paired: other split, labels or data"
    if run.results.leaky != reference.results.leaky:
        return "not paired: only one is leaky"
    return None


def _unlike(run: Run, reference: Run) -> tuple[str, ...]:
    ways = [mark.word for mark in in_order(set(run.marks) ^ set(reference.marks))]
    if run.results.budget != reference.results.budget and Mark.BUDGET.word not in ways:
        ways.append("other budget")
    if run.labels != reference.labels:
        ways.append("other share of labels")
    return tuple(ways)
