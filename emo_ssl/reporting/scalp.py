"""Values at electrodes, drawn on a head seen from above."""

from collections.abc import Sequence

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from emo_ssl.dsp.electrodes import positions

_HEAD_CENTRE = np.array([0, -0.015, -0.005])  # metres; puts Fpz, T7, Oz and T8 near the equator


def draw_scalp_map(
    axes: Axes,
    values: np.ndarray,
    electrodes: Sequence[str],
    *,
    cmap: str = "viridis",
    limits: tuple[float | None, float | None] = (None, None),
) -> AxesImage:
    """Draw (electrodes,) values with the nose up, and return the image, for a colour bar. NaN is marked by a cross."""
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
