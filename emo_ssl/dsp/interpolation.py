"""Estimating missing electrodes from the others."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from emo_ssl.dsp.electrodes import positions
from emo_ssl.dsp.quiet import quiet_mne

_HEAD_CENTRE = (0.0, -0.017, 0.005)  # metres: of the sphere that best fits the montage's positions


def interpolation_matrix(wanted: Sequence[str], present: Sequence[str]) -> np.ndarray:
    """(wanted, present): copies each electrode that is present, and fits spherical splines for the rest."""
    return _matrix(tuple(wanted), tuple(present))


@lru_cache(maxsize=256)
def _matrix(wanted: tuple[str, ...], present: tuple[str, ...]) -> np.ndarray:
    import mne

    names = list(dict.fromkeys([*present, *wanted]))
    with quiet_mne():
        # Interpolation is linear, so its response to one impulse per electrode is its matrix.
        impulses = mne.io.RawArray(np.eye(len(names), len(present)), mne.create_info(names, 1.0, "eeg"))
        sites = dict(zip(names, positions(names), strict=True))
        impulses.set_montage(mne.channels.make_dig_montage(sites, coord_frame="head"))
        impulses.info["bads"] = names[len(present) :]
        impulses.interpolate_bads(origin=_HEAD_CENTRE)
    return impulses.get_data()[[names.index(name) for name in wanted]]
