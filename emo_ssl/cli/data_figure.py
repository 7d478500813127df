"""The figure that `prepare` draws: the files' trials and electrodes, spectra, scalp maps and the neighbour check."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch

from emo_ssl.cli.data_summary import MOST_SHOWN, trial_table, worst
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.quality import Neighbours, Quality
from emo_ssl.data.store import Store
from emo_ssl.dsp.electrodes import distances, labels
from emo_ssl.reporting.drawing import PALETTE, RED, draw_scalp_map, paper_style

DYNAMIC_RANGE_DB = 60  # a filter's stop band would squeeze the rest of the spectrum
MOST_NAMED = 40  # electrodes along an axis
_CLASS_COLOURS = [colour for colour in PALETTE if colour not in (RED, "#000000", "#999999")]
_NO_CLASS = "#cccccc"
_BAD = ListedColormap(["#f2f2f2", "#f3b68a", RED])  # in no trial, in some, in all


def data_figure_png(title: str, dataset: Dataset, files: pd.DataFrame, quality: Quality | None) -> bytes:
    """`quality` is None if no good data are left to measure."""
    heights = [sum(_panel_heights(files)), *([3.8, 2.7] if quality else [])]
    with paper_style():
        figure = Figure(figsize=(12, sum(heights)), layout="constrained")
        figure.suptitle(title)
        first, *others = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        _draw_files(first, dataset, files)
        if quality:
            _draw_quality(others[0], others[1], dataset.windows.store, quality)
        figure.savefig(content := BytesIO(), format="png", dpi=120)
    return content.getvalue()


def _draw_quality(above: SubFigure, below: SubFigure, store: Store, quality: Quality) -> None:
    spectra_axes, distance_axes, neighbours_axes = above.subplots(1, 3, width_ratios=(5, 4, 3))
    _draw_spectra(spectra_axes, store, quality)
    _draw_correlation_by_distance(distance_axes, store, quality)
    _draw_neighbours(neighbours_axes, store, quality)
    maps = list(_band_maps(store, quality))
    for column, (band, values) in enumerate(maps, start=1):
        axes = below.add_subplot(1, len(maps), column)
        axes.set_title(band)
        image = draw_scalp_map(axes, values, store.electrodes)
        below.colorbar(image, ax=axes, location="bottom", shrink=0.7, label=_unit(store))


def _unit(store: Store) -> str:
    settings = store.preprocessing
    if settings.features == "de":
        return "DE"
    return "dB re 1 µV²/Hz" if settings.normalize == "none" and settings.baseline != "scale" else "dB (scaled signals)"


def _draw_spectra(axes: Axes, store: Store, quality: Quality) -> None:
    is_de = store.preprocessing.features == "de"
    axes.set(title="Each electrode, and their median", xlabel="Hz", ylabel=_unit(store))
    axes.plot(quality.hz, quality.spectra.T, color="tab:blue", alpha=0.35, linewidth=0.8)
    spectra = np.ma.masked_invalid(quality.spectra)
    axes.plot(quality.hz, np.ma.median(spectra, axis=0), color="black", marker="o" if is_de else None)
    if not is_de and spectra.count():
        axes.set_ylim(max(spectra.min(), spectra.max() - DYNAMIC_RANGE_DB) - 2, spectra.max() + 2)


def _draw_correlation_by_distance(axes: Axes, store: Store, quality: Quality) -> None:
    pairs = np.triu_indices(len(store.electrodes), 1)
    centimetres = 100 * distances(store.electrodes, store.electrodes)
    axes.scatter(centimetres[pairs], quality.correlation[pairs], s=8, alpha=0.4, linewidths=0)
    axes.axhline(0, color="grey", linewidth=0.5)
    axes.set(title="Each pair of electrodes", xlabel="cm apart", ylabel="correlation", ylim=(-1, 1))


def _draw_neighbours(axes: Axes, store: Store, quality: Quality) -> None:
    neighbours = Neighbours.of(quality.correlation, store.electrodes)
    if neighbours is None:
        axes.set_axis_off()
        return
    axes.set_title("Correlation with neighbours")
    image = draw_scalp_map(axes, neighbours.nearest, neighbours.electrodes, cmap="RdBu", limits=(-1, 1))
    axes.figure.colorbar(image, ax=axes, location="bottom", shrink=0.7)


def _band_maps(store: Store, quality: Quality) -> Iterator[tuple[str, np.ndarray]]:
    """Each band's name, and its (electrodes,) mean level."""
    is_de = store.preprocessing.features == "de"
    for index, (low, high) in enumerate(store.preprocessing.bands):
        columns = [index] if is_de else np.flatnonzero((low <= quality.hz) & (quality.hz < high))
        if len(columns):
            yield f"{low:g}-{high:g} Hz", quality.spectra[:, columns].mean(axis=1)


def _panel_heights(files: pd.DataFrame) -> list[float]:
    """Inches: for the files that are named, and for an overview if those are not all."""
    return [1.5 + 0.22 * len(worst(files)), *([3.5] if len(files) > MOST_SHOWN else [])]


def _draw_files(figure: SubFigure, dataset: Dataset, files: pd.DataFrame) -> None:
    trials, shown, electrodes = trial_table(dataset), worst(files), dataset.task.electrodes
    is_bad = pd.DataFrame([[name in bad for name in electrodes] for bad in trials["bad_electrodes"]])
    by_file = is_bad.groupby(trials["source"], sort=False)
    bad = by_file.any().astype(int) + by_file.all()  # (files, electrodes), as in _BAD
    heights = _panel_heights(files)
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


def _worth_naming(bad: pd.DataFrame, most: int) -> list[int]:
    """Electrodes far enough apart for their names to be read, those that are often bad first."""
    apart, named = -(-bad.shape[1] // most), list[int]()
    for column in np.argsort(-bad.sum().to_numpy(), kind="stable"):
        if all(abs(column - other) >= apart for other in named):
            named.append(int(column))
    return sorted(named)


def _draw_timelines(axes: Axes, dataset: Dataset, trials: pd.DataFrame, shown: pd.DataFrame) -> None:
    windows, row_s = dataset.all_windows, dataset.windows.store.preprocessing.seconds_per_row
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
    for trial in drawn[((codes >= 0) | dataset.is_unlabelled)[drawn] & (trials["lost"].to_numpy()[drawn] > 0)]:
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
