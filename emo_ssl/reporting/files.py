"""What `prepare` found in each file: a table, and a picture of its trials and bad electrodes."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import SubFigure
from matplotlib.patches import Patch

from emo_ssl.data.dataset import Dataset
from emo_ssl.data.rejection import bad_electrodes, causes, losses
from emo_ssl.dsp.electrodes import labels
from emo_ssl.names import listing, natural_key
from emo_ssl.reporting.figures.style import PALETTE, RED

MOST_SHOWN = 24  # files; of more, the worst
MOST_NAMED = 40  # electrodes along an axis
_CLASS_COLOURS = [colour for colour in PALETTE if colour not in (RED, "#000000", "#999999")]
_NO_CLASS = "#cccccc"
_BAD = ListedColormap(["#f2f2f2", "#f3b68a", RED])  # in no trial, in some, in all


def file_table(dataset: Dataset) -> pd.DataFrame:
    """One row per file, indexed by its name."""

    def counted(counts: Counter[str]) -> str:
        return ", ".join(f"{name} ({counts[name]})" for name in sorted(counts, key=natural_key))

    rows = {}
    for name, own in _trials(dataset).groupby("source", sort=False):
        used = own[own["code"] >= 0]
        rows[name] = {
            "subject": listing(own["subject"].unique()),
            "markers": counted(sum(map(Counter, own["markers"]), Counter())),
            "trials": len(own),
            "classes": counted(Counter(dataset.task.classes[code] for code in used["code"])),
            "bad_electrodes": bad_electrodes(own, len(dataset.task.electrodes)),
            "n_bad_electrodes": len(set().union(*own["bad_electrodes"])),
            "windows": used["windows"].sum(),
            "rejected_percent": round(100 * used["lost"].sum() / max(1, used["windows"].sum()), 1),
            "rejected_for": causes(used),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("file")


def worst(files: pd.DataFrame) -> pd.DataFrame:
    """All the files if they are few. Otherwise those that lost most, or have an unusual number of trials."""
    if len(files) <= MOST_SHOWN:
        return files
    ranked = files.assign(unusual=(files["trials"] - files["trials"].median()).abs())
    return ranked.sort_values(["rejected_percent", "unusual", "n_bad_electrodes"], ascending=False, kind="stable").head(
        MOST_SHOWN
    )


def panel_heights(files: pd.DataFrame) -> list[float]:
    """Inches: for the files that are named, and for an overview if those are not all."""
    return [1.5 + 0.22 * len(worst(files)), *([3.5] if len(files) > MOST_SHOWN else [])]


def draw_files(figure: SubFigure, dataset: Dataset, files: pd.DataFrame) -> None:
    trials, shown, electrodes = _trials(dataset), worst(files), dataset.task.electrodes
    is_bad = pd.DataFrame([[name in bad for name in electrodes] for bad in trials["bad_electrodes"]])
    by_file = is_bad.groupby(trials["source"], sort=False)
    bad = by_file.any().astype(int) + by_file.all()  # (files, electrodes), as in _BAD
    heights = panel_heights(files)
    panels = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]

    timelines, matrix = panels[0].subplots(1, 2, sharey=True, width_ratios=(3, 2))
    _draw_timelines(timelines, dataset, trials, shown)
    timelines.set_title(
        "Each file's trials" if len(shown) == len(files) else f"The {len(shown)} worst of {len(files):,} files"
    )
    matrix.imshow(bad.loc[shown.index], cmap=_BAD, vmin=0, vmax=2, aspect="auto", interpolation="none")
    ticks = _worth_naming(bad.loc[shown.index], MOST_NAMED)
    matrix.set_xticks(ticks, np.array(labels(electrodes))[ticks], rotation=90, fontsize=7)
    matrix.set_title("Bad electrodes (pale: in some trials)")
    matrix.tick_params(left=False)
    if len(panels) > 1:
        shares, matrix = panels[1].subplots(2, sharex=True, height_ratios=(1, 3))
        shares.stairs(files["rejected_percent"], np.arange(len(files) + 1) + 0.5, fill=True, color=RED)
        shares.set(title=f"All {len(files):,} files", ylabel="% rejected", ylim=(0, None))
        extent = 0.5, len(files) + 0.5, len(electrodes) - 0.5, -0.5
        matrix.imshow(bad.T, cmap=_BAD, vmin=0, vmax=2, aspect="auto", interpolation="none", extent=extent)
        ticks = _worth_naming(bad, MOST_NAMED // 2)
        matrix.set_yticks(ticks, np.array(labels(electrodes))[ticks], fontsize=7)
        matrix.set(xlabel="file, in the order of the table", ylabel="bad electrodes")


def _trials(dataset: Dataset) -> pd.DataFrame:
    return losses(dataset.windows).assign(code=dataset.trial_codes)


def _worth_naming(bad: pd.DataFrame, most: int) -> list[int]:
    """Electrodes far enough apart for their names to be read, those that are often bad first."""
    apart, named = -(-bad.shape[1] // most), list[int]()
    for column in np.argsort(-bad.sum().to_numpy(), kind="stable"):
        if all(abs(column - other) >= apart for other in named):
            named.append(int(column))
    return sorted(named)


def _draw_timelines(axes: Axes, dataset: Dataset, trials: pd.DataFrame, shown: pd.DataFrame) -> None:
    windows, row_s = dataset.windows, dataset.windows.store.preprocessing.seconds_per_row
    # Trials that come as arrays have no place in a recording, and are drawn one after another.
    in_turn = (1.1 * trials["seconds"]).groupby(trials["source"]).cumsum() - 1.1 * trials["seconds"]
    start_s = trials["start_s"].astype(float).fillna(in_turn) + trials["offset_s"]
    row = shown.index.get_indexer(trials["source"])

    def bars(trial: np.ndarray, first: np.ndarray, n_rows: np.ndarray, height: float, **style: Any) -> None:
        left, y = start_s.to_numpy()[trial] + first * row_s, row[trial]
        x = np.stack([left, left + n_rows * row_s], axis=1)[:, [0, 1, 1, 0]]
        corners = np.stack([x, y[:, None] + height / 2 * np.array([-1, -1, 1, 1])], axis=2)
        axes.add_collection(PolyCollection(list(corners), **style))

    drawn, codes = np.flatnonzero(row >= 0), dataset.trial_codes
    colours = [_CLASS_COLOURS[code % len(_CLASS_COLOURS)] if code >= 0 else _NO_CLASS for code in codes[drawn]]
    bars(
        drawn,
        0 * drawn,
        trials["n_rows"].to_numpy()[drawn],
        0.7,
        facecolors=colours,
        edgecolors="white",
        linewidths=0.3,
    )
    for trial in drawn[(codes[drawn] >= 0) & (trials["lost"].to_numpy()[drawn] > 0)]:
        every = np.arange(0, trials["n_rows"].iat[trial] - windows.length + 1, windows.store.preprocessing.stride_rows)
        lost = np.setdiff1d(every, windows.start[windows.trial == trial])
        bars(np.full(len(lost), trial), lost, np.array(windows.length), 0.45, color="black", linewidths=0.4)

    names = [name if len(name) <= 36 else f"…{name[-35:]}" for name in shown.index]
    axes.set_yticks(
        range(len(shown)),
        [f"{name}  {share:3.0f} %" for name, share in zip(names, shown["rejected_percent"], strict=True)],
    )
    axes.autoscale(axis="x")
    axes.set(xlabel="seconds", xlim=(0, None), ylim=(len(shown) - 0.5, -0.5))
    key = [(name[:20], colour) for name, colour in zip(dataset.task.classes, _CLASS_COLOURS, strict=False)]
    key = key if len(key) == len(dataset.task.classes) else []  # with more classes, the colours repeat
    key += [("no class", _NO_CLASS)] * int((codes < 0).any()) + [("rejected (% beside the name)", "black")]
    handles = [Patch(color=colour) for _, colour in key]
    axes.figure.legend(handles, [name for name, _ in key], loc="outside lower center", ncols=len(key))
