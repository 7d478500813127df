"""Figures of what a model makes of its windows: embeddings, attention, and probabilities over time."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from emo_ssl.reporting.drawing import GREY, PAGE_WIDTH, Drawing, colours, draw_scalp_map, panels, wrapped
from emo_ssl.reporting.run_figures import run_drawing
from emo_ssl.reporting.runs import FinishedRun

TSNE_POINTS, FEWEST_TSNE_POINTS = 600, 10
MOST_IN_A_LEGEND = 9
MOST_PANELS = 40


def tsne(run: FinishedRun, title: str) -> Drawing | None:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    embedding, windows = next(run.samples("embedding"), (np.empty(0), pd.DataFrame()))
    if len(embedding) < FEWEST_TSNE_POINTS or not embedding.std(axis=0).any():
        return None
    chosen = np.random.default_rng(0).permutation(len(windows))[:TSNE_POINTS]
    embedding, windows = embedding[chosen].astype(float), windows.iloc[chosen]
    reduced = PCA(min(50, *embedding.shape), random_state=0).fit_transform(embedding)
    start = "pca" if reduced.shape[1] > 1 else "random"
    model = TSNE(perplexity=min(30, len(chosen) / 4), init=start, max_iter=500, random_state=0)
    points = model.fit_transform(reduced / reduced.std())

    colourings = {"label": "emotion", "subject": "subject", "stimulus": "stimulus"}
    if windows["stimulus"].nunique() < 2:
        del colourings["stimulus"]
    figure, grid = panels(len(colourings), 3, PAGE_WIDTH, 2.6)
    tested = (windows["side"] == "test").to_numpy()
    for axes, (column, word) in zip(grid, colourings.items(), strict=True):
        codes, names = pd.factorize(windows[column], sort=True)
        palette = colours(len(names))
        shades = to_rgba_array([palette[code] for code in codes])
        shades[:, 3] = np.where(tested, 0.95, 0.45)
        axes.scatter(points[:, 0], points[:, 1], s=np.where(tested, 11, 5), c=shades, linewidths=0)
        axes.set(title=f"By {word} ({len(names)})", xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="#cccccc")
        if column == "label":
            _legend(axes, list(names))
    caption = (
        "t-SNE of the first fold's embedding. Large dots are test windows; small ones are training and validation "
        "windows, whose labels the model may have seen."
    )
    return run_drawing(figure, run, "tsne", title, caption)


def scalp(run: FinishedRun, title: str) -> Drawing | None:
    samples = list(run.samples("electrode_weights"))
    if not samples:
        return None
    weights = pd.DataFrame(np.concatenate([values for values, _ in samples]))
    windows = pd.concat([table for _, table in samples], ignore_index=True)
    tested = windows["side"] == "test"
    maps = weights[tested].groupby(windows["label"][tested]).mean()
    figure, grid = panels(len(maps), 5, min(PAGE_WIDTH, 1.2 + 1.7 * len(maps)), 1.6)
    limits = (maps.min(axis=None), maps.max(axis=None))
    for axes, (name, values) in zip(grid, maps.iterrows(), strict=True):
        image = draw_scalp_map(axes, values.to_numpy(), run.results.data.electrodes, limits=limits)
        axes.set_title(wrapped(name, 18))
    figure.colorbar(image, ax=grid, shrink=0.8, aspect=15, label="Mean weight")
    caption = "Attention by true class, over the test windows of all folds. It shows the model, not the brain."
    return run_drawing(figure, run, "scalp", title, caption)


def poincare(run: FinishedRun, title: str) -> Drawing | None:
    points, windows = next(run.samples("poincare"), (None, pd.DataFrame()))
    if points is None or points.shape[1] < 2:
        return None
    tested = (windows["side"] == "test").to_numpy()
    points, labels = points[tested].astype(float), windows["label"][tested]
    # A plane through the origin is a Poincare disk itself.
    on_disk = points @ np.linalg.svd(points, full_matrices=False).Vh[:2].T
    codes, names = pd.factorize(labels, sort=True)
    radius = float(np.median(np.linalg.norm(points, axis=1)))
    reach = 1.05 * max(radius, np.abs(on_disk).max())
    # The published curvature keeps every point near the centre.
    views = {"The whole disk": 1.02} | ({"Its centre": reach} if 0 < reach < 0.6 else {})
    figure, grid = panels(len(views), 2, 0.6 + 2.5 * len(views), 2.8)
    for axes, (view, limit) in zip(grid, views.items(), strict=True):
        axes.add_patch(Circle((0, 0), 1, facecolor="#f7f7f7", edgecolor="black", linewidth=0.8, zorder=0))
        axes.add_patch(Circle((0, 0), radius, fill=False, edgecolor=GREY, linestyle="--", linewidth=0.7))
        for code, colour in enumerate(colours(len(names))):
            own = on_disk[codes == code]
            axes.scatter(own[:, 0], own[:, 1], s=5, color=colour, alpha=0.45, linewidths=0)
            axes.plot(*own.mean(axis=0), "D", color=colour, markeredgecolor="white", markersize=6)
        axes.set(title=view, xlim=(-limit, limit), ylim=(-limit, limit), aspect="equal")
        axes.set_axis_off()
    _legend(grid[0], list(names))
    caption = (
        "The first fold's test windows in the Poincaré ball, projected on their two main directions. "
        "Diamonds are class means; the dashed circle is the median radius before projecting."
    )
    return run_drawing(figure, run, "poincare", title, caption)


def _legend(axes: Axes, names: list[str]) -> None:
    if len(names) <= MOST_IN_A_LEGEND:
        handles = [axes.scatter([], [], s=14, color=colour) for colour in colours(len(names))]
        labels = [wrapped(name, 14) for name in names]
        spacing = {"handletextpad": 0, "columnspacing": 0.6, "borderpad": 0}
        axes.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3, fontsize=7, **spacing)


def timeline(windows: pd.DataFrame, classes: Sequence[str], window_s: float, kind: str) -> bytes:
    """Class probabilities over time, one panel per recording, as a file of this `kind`, such as "png"."""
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
