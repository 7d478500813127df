"""Figures that compare a study's runs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from emo_ssl.evaluation.probes import Probe
from emo_ssl.reporting.comparisons import Comparison, Slot, sweeps
from emo_ssl.reporting.drawing import BLUE, GREY, PAGE_WIDTH, RED, Drawing, colours, finished, panels, wrapped
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.reporting.wording import proper_label

_MARKERS = "osD^vPX<"


def comparison_figures(comparison: Comparison, probes: Mapping[Slot, Mapping[str, Probe]]) -> Iterator[Drawing]:
    if comparison.curve:
        yield _curves(comparison, comparison.curve)
    elif len(comparison.runs) > 1:
        yield _accuracies(comparison)
    if probes:
        yield _probes(comparison, probes)


def _accuracies(comparison: Comparison) -> Drawing:
    rows, columns = comparison.rows, comparison.columns
    labels = [wrapped(proper_label(row)) for row in rows]
    row_height = 0.2 + 0.1 * max(label.count("\n") + 1 for label in labels)
    figure, grid = panels(len(columns), 4, PAGE_WIDTH, 0.55 + row_height * len(rows), sharex=True, sharey=True)
    jitter = np.random.default_rng(0)
    for slot, run in comparison.runs.items():
        axes, y = grid[columns.index(slot.column)], rows.index(slot.row)
        colour = RED if run.results.leaky else BLUE
        subjects = 100 * run.tallies["window"].by_subject
        axes.scatter(subjects, y + jitter.uniform(-0.22, 0.22, len(subjects)), 9, colour, alpha=0.3, linewidths=0)
        axes.vlines(100 * run.scores.baselines.highest, y - 0.5, y + 0.5, GREY, "dashed", linewidth=0.8)
        if run.scores.interval95:
            axes.hlines(y, *100 * np.array(run.scores.interval95), color=colour, linewidth=1.8)
        axes.plot(100 * run.scores.accuracy, y, "o", color=colour, markersize=5.5, markeredgecolor="white")
        notes = comparison.with_notes("", run).strip()
        axes.text(1, y, notes, transform=axes.get_yaxis_transform(), va="center", size=6.5, color=colour)
    for axes, column in zip(grid, columns, strict=True):
        axes.set(title=wrapped(proper_label(column), 22), xlabel="Accuracy (%)", ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), labels)
        axes.tick_params(left=False, labelbottom=True)
        axes.grid(axis="x")
    caption = "Accuracy with its 95 % interval. Faint dots are subjects; the dashed line is the best score without EEG."
    return finished(figure, "accuracy", comparison.title, caption, comparison.legend(brief=True))


def _curves(comparison: Comparison, curve: str) -> Drawing:
    """The first other axis gives the lines, and any further ones the panels."""
    position = list(comparison.axes).index(curve)
    lines: dict[str, dict[str, dict[float, FinishedRun]]] = defaultdict(lambda: defaultdict(dict))
    for slot, run in comparison.runs.items():
        others = slot.point[:position] + slot.point[position + 1 :]
        lines[", ".join(others[1:])][others[0] if others else ""][float(slot.point[position])] = run
    names = list(dict.fromkeys(name for panel in lines.values() for name in panel))
    figure, grid = panels(len(lines), 3 if len(lines) > 4 else 2, PAGE_WIDTH, 2.4, sharey=True)
    handles, swept, validated = {}, {run for sweep in sweeps(comparison) for run in sweep.values()}, False
    for axes, (title, panel) in zip(grid, lines.items(), strict=True):
        for name, runs in panel.items():
            index, x = names.index(name), sorted(runs)
            colour, scores = colours(len(names))[index], [runs[value].scores for value in x]
            low, high = 100 * np.array([each.interval95 or (np.nan, np.nan) for each in scores]).T
            axes.fill_between(x, low, high, color=colour, alpha=0.13, linewidth=0)
            axes.vlines(x, low, high, color=colour, alpha=0.5, linewidth=0.7)
            y, marker = [100 * each.accuracy for each in scores], _MARKERS[index % len(_MARKERS)]
            (handles[name],) = axes.plot(x, y, color=colour, marker=marker, markersize=4)
            validation = np.array([runs[value].results.validation_accuracy for value in x], float)
            if swept >= set(runs.values()) and np.isfinite(validation).any():
                axes.plot(x, 100 * validation, ":", color=colour, marker=marker, markersize=4, markerfacecolor="white")
                validated = True
        baseline = max(run.scores.baselines.highest for runs in panel.values() for run in runs.values())
        baseline_line = axes.axhline(100 * baseline, color=GREY, linestyle="--", linewidth=0.8)
        axes.set(title=wrapped(title), xlabel=curve, ylabel="Accuracy (%)")
        _number_axis(axes, comparison.axes[curve])
    labels = [
        wrapped(
            comparison.with_notes(
                proper_label(name) or "accuracy", *(run for p in lines.values() for run in p.get(name, {}).values())
            )
        )
        for name in names
    ]
    figure.legend(
        [*map(handles.__getitem__, names), baseline_line], [*labels, "best without EEG"], loc="outside right center"
    )
    caption = f"Accuracy against {curve}, with 95 % intervals." + " Dotted: validation accuracy." * validated
    return finished(figure, "curve", comparison.title, caption, comparison.legend(brief=True))


def _number_axis(axes: Axes, labels: list[str]) -> None:
    values = [float(label) for label in labels]
    if 0 < 20 * min(values) <= max(values):
        axes.set_xscale("log")
    axes.set_xticks(values, labels)
    axes.minorticks_off()
    axes.grid(axis="y")


def _probes(comparison: Comparison, probes: Mapping[Slot, Mapping[str, Probe]]) -> Drawing:
    labels = [wrapped(comparison.with_notes(comparison.describe(slot), comparison.runs[slot])) for slot in probes]
    row_height = 0.2 + 0.1 * max(label.count("\n") + 1 for label in labels)
    figure, grid = panels(4, 4, PAGE_WIDTH, 0.6 + row_height * len(labels), sharey=True)
    for scores, bits, target, colour in zip(grid[:2], grid[2:], ("subject", "emotion"), (GREY, BLUE), strict=True):
        for y, found in enumerate(probes.values()):
            if probe := found.get(target):
                scores.barh(y, 100 * probe.balanced_accuracy, 0.6, color=colour)
                scores.vlines(100 * probe.chance, y - 0.5, y + 0.5, "black", "dashed", linewidth=0.8)
                bits.barh(y, probe.bits, 0.6, color=colour)
        scores.set(title=f"{target.title()} probe", xlabel="Balanced acc. (%)", xlim=(0, 100))
        bits.set(title=f"{target.title()} information", xlabel="Bits", xlim=(0, max(0.1, bits.get_xlim()[1])))
        bits.xaxis.set_major_locator(MaxNLocator(3))
    for axes in grid:
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.tick_params(left=False)
        axes.grid(axis="x")
    caption = "What linear probes read from each embedding, on trials that they were not fitted on. Dashed: chance."
    return finished(figure, "probes", comparison.title, caption, comparison.legend(brief=True))
