"""The figure that `prepare` draws: the files, spectra, scalp maps and the neighbour check."""

from collections.abc import Iterator
from io import BytesIO

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from emo_ssl.data.dataset import Dataset
from emo_ssl.data.quality import Neighbours, Quality
from emo_ssl.data.store import Store
from emo_ssl.dsp.electrodes import distances
from emo_ssl.reporting.figures.style import paper_style
from emo_ssl.reporting.files import draw_files, panel_heights
from emo_ssl.reporting.scalp import draw_scalp_map

DYNAMIC_RANGE_DB = 60  # a filter's stop band would squeeze the rest of the spectrum


def data_figure_png(title: str, dataset: Dataset, files: pd.DataFrame, quality: Quality | None) -> bytes:
    """`quality` is None if no good data are left to measure."""
    heights = [sum(panel_heights(files)), *([3.8, 2.7] if quality else [])]
    with paper_style():
        figure = Figure(figsize=(12, sum(heights)), layout="constrained")
        figure.suptitle(title)
        first, *others = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        draw_files(first, dataset, files)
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
