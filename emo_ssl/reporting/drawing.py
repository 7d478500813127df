"""What all figures share: their style, panels, scalp maps and files. Draw them inside `paper_style()`."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.image import AxesImage

from emo_ssl.dsp.electrodes import positions

PAGE_WIDTH = 7.0  # inches: both columns of a paper
DPI = 170
# Okabe and Ito's palette stays distinct under colour blindness.
BLUE, RED, *_ = PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
GREY = "#777777"
_FALLBACK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "Arial Unicode MS")
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names are the user's text
    "font.size": 8,
    "axes.titlesize": 8.5,
    "figure.titlesize": 9.5,
    "figure.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
_HEAD_CENTRE = np.array([0, -0.015, -0.005])  # metres; puts Fpz, T7, Oz and T8 near the equator


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    figure: Figure

    def file(self, kind: str) -> bytes:
        content = BytesIO()
        metadata = {"CreationDate": None} if kind == "pdf" else None  # the same runs give the same bytes
        self.figure.savefig(content, format=kind, dpi=DPI if kind == "png" else 300, metadata=metadata)
        self.figure.set_layout_engine("none")  # the next format reuses the layout
        return content.getvalue()


@contextmanager
def paper_style() -> Iterator[None]:
    fonts = ["DejaVu Sans", *filter(set(get_font_names()).__contains__, _FALLBACK_FONTS)]
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE | {"font.family": fonts})
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(count: int, per_row: int, width: float, height: float, **sharing: Any) -> tuple[Figure, list[Axes]]:
    """A figure of this width, whose rows of panels have this height."""
    columns = min(count, per_row)
    rows = ceil(count / columns)
    figure = Figure(figsize=(width, rows * height + 0.5), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for unused in grid[count:]:
        unused.remove()
    return figure, grid[:count]


def finished(figure: Figure, name: str, title: str, caption: str, note: str) -> Drawing:
    """The note goes into the image, so that a figure pasted elsewhere keeps its notes."""
    width, height = figure.get_size_inches()
    figure.suptitle(fill(title, int(11.5 * width)))
    if note := fill(note, int(20 * width)):
        figure.supxlabel(note, fontsize=6, color="#555555")
        figure.set_figheight(height + 0.1 * (note.count("\n") + 1))
    return Drawing(name, caption, figure)


def colours(count: int) -> Sequence[Any]:
    if count <= len(PALETTE):
        return PALETTE[:count]
    return [mpl.colormaps["turbo"](0.05 + 0.9 * index / (count - 1)) for index in range(count)]


def wrapped(label: str, width: int = 30) -> str:
    return fill(label, width, max_lines=3, placeholder="…")


def draw_scalp_map(
    axes: Axes,
    values: np.ndarray,
    electrodes: Sequence[str],
    *,
    cmap: str = "viridis",
    limits: tuple[float | None, float | None] = (None, None),
) -> AxesImage:
    """Draw (electrodes,) values with the nose up, and return the image, for a colour bar. NaN is marked by a cross."""
    import mne  # slow, and most figures do without it

    values, points = np.asarray(values, float), _projected(electrodes)
    known = np.isfinite(values)
    if known.sum() >= 2:
        shown = values[known]
        image, _ = mne.viz.plot_topomap(shown, points[known], axes=axes, sphere=1.0, contours=0, cmap=cmap, show=False)
        low, high = limits
        image.set_clim(shown.min() if low is None else low, shown.max() if high is None else high)
    else:  # nothing to interpolate between
        image = axes.imshow([[np.nan]], cmap, extent=(-1.2, 1.2, -1.2, 1.2))
        axes.scatter(points[known, 0], points[known, 1], color="black", s=4)
        axes.set_axis_off()
    axes.scatter(points[~known, 0], points[~known, 1], color="red", marker="x", s=20)
    return image


def _projected(electrodes: Sequence[str]) -> np.ndarray:
    """(electrodes, 2): the distance from the origin is the angle from the vertex, and 1 at the equator."""
    x, y, z = (positions(electrodes) - _HEAD_CENTRE).T
    radius, azimuth = np.arctan2(np.hypot(x, y), z) / (np.pi / 2), np.arctan2(y, x)
    return np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth)])
