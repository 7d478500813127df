"""Class probabilities over time, one panel per recording."""

from collections.abc import Sequence
from io import BytesIO

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

MOST_PANELS = 40


def timeline(windows: pd.DataFrame, classes: Sequence[str], window_s: float, kind: str) -> bytes:
    """The figure as a file of this `kind`, such as "png"."""
    recordings = list(windows.groupby("recording", sort=False))[:MOST_PANELS]
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(9, 0.7 + 1.7 * len(recordings)), layout="constrained")
        for axes, (name, rows) in zip(figure.subplots(len(recordings), squeeze=False)[:, 0], recordings, strict=True):
            after_gap = rows["start_s"].diff() > 1.5 * window_s  # where windows were left out
            for _, trial in rows.groupby(["trial", after_gap.cumsum()]):
                edges = [*trial["start_s"], trial["start_s"].iloc[-1] + window_s]
                shares = trial[[f"p_{label}" for label in classes]].iloc[[*range(len(trial)), -1]].to_numpy().T
                colours = [f"C{index}" for index in range(len(classes))]
                areas = axes.stackplot(edges, shares, colors=colours, step="post", linewidth=0)
            axes.margins(0)
            axes.set(ylabel="Probability", ylim=(0, 1))
            axes.set_title(str(name), loc="left", fontsize="medium")
        axes.set_xlabel("Time (s)")
        figure.legend(areas, classes, loc="outside upper right", ncols=min(len(classes), 5), frameon=False)
        figure.savefig(content := BytesIO(), format=kind, dpi=150)
    return content.getvalue()
