"""Runs laid out for comparison: by a study's axes or, for loose runs, by the settings in which they differ."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os.path import commonpath
from typing import Any

from emo_ssl.reporting.marks import Mark, in_order, letters, words
from emo_ssl.reporting.runs import Run
from emo_ssl.runner.experiment import INCIDENTAL
from emo_ssl.settings import TARGET, leaves

BASELINE = "de_linear"
LABEL_FRACTION = "Label fraction"
MOST_SETTINGS_IN_A_NAME = 3
_NOT_IN_NAMES = {"name", "label_fraction", "data", "seeds", *INCIDENTAL}


@dataclass(frozen=True, eq=False)
class Entry:
    point: tuple[str, ...]  # a label on each axis
    run: Run | None  # None if it is missing, unfinished or damaged

    @property
    def row(self) -> str:
        return self.point[0]

    @property
    def column(self) -> str:
        return ", ".join(self.point[1:])


@dataclass(frozen=True, eq=False)
class Study:
    name: str
    title: str
    axes: dict[str, list[str]]  # the first gives the rows, and its first label the reference
    entries: list[Entry]  # column by column
    curve: str | None = None
    probes: bool = False

    @property
    def runs(self) -> dict[Entry, Run]:
        return {entry: entry.run for entry in self.entries if entry.run}

    @property
    def rows(self) -> list[str]:
        planned = {entry.row for entry in self.entries}
        return [label for label in next(iter(self.axes.values())) if label in planned]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(entry.column for entry in self.entries))

    @property
    def marks(self) -> tuple[Mark, ...]:
        return in_order(mark for run in self.runs.values() for mark in run.marks)

    @property
    def shared_marks(self) -> tuple[Mark, ...]:
        """Those that a caption states once for all. A leak is marked on every score."""
        runs = self.runs.values()
        return tuple(mark for mark in self.marks if mark != Mark.LEAKY and all(mark in run.marks for run in runs))

    def legend(self, *, brief: bool = False) -> str:
        """What the marks mean, to go under a table or figure."""
        shared = self.shared_marks
        own = [
            f"{mark.letter}: {mark.word}." if brief else f"{mark.letter}, {mark.word}: {mark.meaning}."
            for mark in self.marks
            if mark not in shared
        ]
        return " ".join([f"All runs: {words(shared)}."] * bool(shared) + own)

    def own_marks(self, *runs: Run) -> tuple[Mark, ...]:
        return in_order({mark for run in runs for mark in run.marks} - set(self.shared_marks))

    def describe(self, entry: Entry) -> str:
        """Its labels; a bare number is given its axis."""
        pairs = zip(self.axes, entry.point, strict=True)
        return ", ".join(f"{axis} {label}" if re.fullmatch(r"[\d.e-]+", label) else label for axis, label in pairs)

    def marked(self, label: str, *runs: Run) -> str:
        own = self.own_marks(*runs)
        return f"{label} [{letters(own)}]" if own else label


def in_table_order(entries: Sequence[Entry], axes: dict[str, list[str]]) -> list[Entry]:
    def position(entry: Entry) -> list[int]:
        row, *column = (labels.index(label) for labels, label in zip(axes.values(), entry.point, strict=True))
        return [*column, row]

    return sorted(entries, key=position)


def group_loose_runs(runs: Sequence[Run], others: Sequence[Run]) -> list[Study]:
    """One study for each split; `others` may lend it a baseline. Leaky runs stay apart, and come last."""
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: (run.results.leaky, Mark.CONTROL in run.marks, run.results.task)):
        groups[run.split, run.results.leaky].append(run)
    seen: Counter[str] = Counter()
    studies = []
    baselines = {(run.split, run.results.leaky, run.labels): run for run in others if run.results.method == BASELINE}
    for key, group in groups.items():
        if not any(run.results.method == BASELINE for run in group):
            group += filter(None, (baselines.get((*key, labels)) for labels in {run.labels for run in group}))
        title = _title(group)
        seen[title] += 1
        studies.append(_study(f"{title} ({seen[title]})" if seen[title] > 1 else title, group))
    return studies


def _title(runs: Sequence[Run]) -> str:
    first = runs[0].results
    parts = [first.task, " and ".join(sorted({run.results.protocol for run in runs}))]
    if first.config.control != "none":
        parts.append(first.config.control)
    return ", ".join(parts + ["partial"] * first.partial + ["leaky"] * first.leaky)


def _study(title: str, runs: Sequence[Run]) -> Study:
    names = _names(runs)
    in_rows = sorted(runs, key=lambda run: (run.results.method != BASELINE, len(run.marks), names[run]))
    fraction = {run: f"{run.results.config.label_fraction:g}" for run in runs}
    axes = {"Run": list(dict.fromkeys(names[run] for run in in_rows))}
    if set(fraction.values()) != {"1"}:
        axes[LABEL_FRACTION] = sorted(set(fraction.values()), key=float)
    entries = [Entry((names[run], fraction[run])[: len(axes)], run) for run in runs]
    curve = LABEL_FRACTION if len(set(fraction.values())) > 1 else None
    return Study(title, title, axes, in_table_order(entries, axes), curve)


def _names(runs: Sequence[Run]) -> dict[Run, str]:
    """A run's own name, and the settings that tell it from its namesakes or, failing those, its seeds or its folder."""
    namesakes = defaultdict(list)
    for run in runs:
        results = run.results
        namesakes[results.method if results.name == f"{results.method}_{results.dataset}" else results.name].append(run)
    names = {}
    for name, group in namesakes.items():
        settings = {run: dict(_flat(run.results.config.model_dump(exclude=_NOT_IN_NAMES))) for run in group}
        keys = dict.fromkeys(key for values in settings.values() for key in values)
        differing = [key for key in keys if len({values.get(key) for values in settings.values()}) > 1]
        if "budget" in differing:  # it changes many of the method's values at once
            differing = [key for key in differing if not key.startswith(("method.", "preprocessing."))]
        for run in group:
            shown = [f"{key.removeprefix('method.')}={settings[run].get(key)}" for key in differing]
            names[run] = " ".join([name, *shown[:MOST_SETTINGS_IN_A_NAME]])
    twins = defaultdict(list)
    for run in runs:
        twins[names[run], run.results.config.label_fraction].append(run)
    for group in twins.values():
        if len({tuple(run.scores.per_seed) for run in group}) == len(group) > 1:
            names |= {run: f"{names[run]} seeds={','.join(run.scores.per_seed)}" for run in group}
        elif len(group) > 1:
            parent = commonpath([run.folder.resolve().parent for run in group])
            names |= {run: f"{names[run]} in {run.folder.resolve().relative_to(parent)}" for run in group}
    return names


def _flat(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in leaves(settings):
        group, _, name = key.rpartition(".")
        yield (group, str(value).rpartition(".")[2]) if name == TARGET else (key, str(value))
