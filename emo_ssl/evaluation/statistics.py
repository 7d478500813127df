"""Uncertainty. The unit is the subject, never the window: windows of one person are not independent."""

import numpy as np
import pandas as pd

RESAMPLES = 5000


def accuracy_interval(table: pd.DataFrame, *, resample_stimuli: bool) -> list[float] | None:
    """The 95 % percentile bootstrap over subjects and, if asked, stimuli; None for a single subject."""
    cells = (table["label"] == table["predicted"]).groupby([table["subject"], table["stimulus"]]).agg(["sum", "size"])
    correct, total = (cells[name].unstack(fill_value=0).to_numpy(float) for name in ("sum", "size"))
    if len(total) < 2:
        return None
    rng = np.random.default_rng(0)
    subjects, stimuli = (rng.multinomial(n, np.full(n, 1 / n), RESAMPLES) for n in total.shape)  # times drawn
    hits, counts = (((subjects @ cell) * (stimuli if resample_stimuli else 1)).sum(axis=1) for cell in (correct, total))
    return np.quantile(hits[counts > 0] / counts[counts > 0], [0.025, 0.975]).tolist()
