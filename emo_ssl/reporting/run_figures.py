"""Figures of one run's scores and training."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from emo_ssl.reporting.drawing import BLUE, GREY, PAGE_WIDTH, RED, Drawing, finished, panels, wrapped
from emo_ssl.reporting.runs import FinishedRun
from emo_ssl.reporting.wording import words

MOST_NAMED_SUBJECTS = 60


def run_drawing(figure: Figure, run: FinishedRun, name: str, title: str, caption: str) -> Drawing:
    results = run.results
    note = f"{results.method} on {results.task}, {results.protocol}."
    return finished(figure, name, title, caption, f"{note} Notes: {words(run.notes)}." if run.notes else note)


def subjects(run: FinishedRun, title: str) -> Drawing:
    scores = run.scores
    accuracies = pd.Series({name: 100 * own.accuracy for name, own in scores.per_subject.items()}).sort_values()
    figure, (axes,) = panels(1, 1, PAGE_WIDTH, 2)
    x = np.arange(len(accuracies))
    axes.bar(x, accuracies, 0.7, color=RED if run.results.leaky else BLUE, alpha=0.85)
    axes.axhline(100 * scores.accuracy, color="black", linewidth=0.9, label="all subjects")
    if scores.interval95:
        low, high = scores.interval95
        axes.axhspan(100 * low, 100 * high, color="black", alpha=0.09, linewidth=0, label="95 % interval")
    axes.axhline(100 * scores.baselines.highest, color="black", linestyle="--", linewidth=0.8, label="best without EEG")
    named = accuracies.index if len(x) <= MOST_NAMED_SUBJECTS else []
    crowded = sum(len(name) + 1 for name in named) > 70
    axes.set_xticks(x[: len(named)], [wrapped(name, 14) for name in named], rotation=90 * crowded)
    axes.set(xlabel="Subject", ylabel="Accuracy (%)", ylim=(0, 100))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return run_drawing(figure, run, "subjects", title, "Each subject's accuracy, averaged over seeds.")


def confusion(run: FinishedRun, title: str) -> Drawing:
    classes = [wrapped(name, 16) for name in run.results.classes]
    with np.errstate(invalid="ignore"):  # a class that was never tested stays blank
        shares = 100 * run.confusion / run.confusion.sum(axis=1, keepdims=True)
    size = min(2.6 + 0.25 * len(classes), PAGE_WIDTH)
    figure, (axes,) = panels(1, 1, size, size - 0.5)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    for (row, column), share in np.ndenumerate(shares):
        if np.isfinite(share):
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", color="white" if share > 55 else "black")
    axes.set_xticks(range(len(classes)), classes)
    if len(classes) * max(map(len, classes)) > 27:
        axes.set_xticklabels(classes, rotation=35, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(classes)), classes)
    axes.set(xlabel="Predicted (% of the true class)", ylabel="True")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return run_drawing(figure, run, "confusion", title, "Where each class's test windows went.")


def training(run: FinishedRun, title: str) -> Drawing | None:
    folds: dict[tuple[str, str], list[pd.DataFrame]] = {}
    for history in run.histories():
        for stage, epochs in history.items():
            table = pd.DataFrame(epochs)
            for quantity in ("loss", "accuracy", "partner_accuracy"):
                if len(table) > 1 and f"train_{quantity}" in table:
                    folds.setdefault((stage, quantity), []).append(table.set_index(table["epoch"] + 1))
    if not folds:
        return None
    figure, grid = panels(len(folds), 2 if len(folds) == 4 else 3, PAGE_WIDTH, 1.7)
    for axes, ((stage, quantity), tables) in zip(grid, folds.items(), strict=True):
        scale = 1 if quantity == "loss" else 100
        for side, label, colour in (("train", "training", GREY), ("val", "validation", BLUE)):
            key = f"{side}_{quantity}"
            if curves := [scale * table[key] for table in tables if key in table]:
                _draw_folds(axes, pd.concat(curves, axis=1), label, colour)
        axes.set(title=stage, xlabel="Epoch", ylabel=quantity.replace("_", " ").capitalize() + " (%)" * (scale > 1))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    grid[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=7, handlelength=1)
    caption = "Training curves: each fold and seed faint, and their mean until the first one stopped."
    return run_drawing(figure, run, "training", title, caption)


def _draw_folds(axes: Axes, curves: pd.DataFrame, label: str, colour: str) -> None:
    """(epochs, folds)"""
    lines = [np.column_stack([curves.index, values]) for values in curves.to_numpy().T]
    axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.6, alpha=max(0.08, 0.6 / len(lines) ** 0.5)))
    axes.plot(curves.mean(axis=1, skipna=False), color=colour, label=label)
