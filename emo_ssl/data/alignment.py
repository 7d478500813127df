"""Putting every session on one scale, using its own unlabelled signals."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

import numpy as np

from emo_ssl.data.store import Store
from emo_ssl.fingerprint import code_digest, digest

Alignment = Literal["none", "zscore", "euclidean", "embedding"]
SHRINKAGE = 1e-4  # of the mean variance, so that a flat electrode or an average reference amplifies no rounding
PRIOR_WINDOWS = 10  # a calibration of so many is trusted by half for its variances

Whitening = tuple[np.ndarray, np.ndarray]  # the mean (features,) and the matrix (features, features)


def align(store: Store, alignment: Alignment, scratch_dir: Path | None = None, on: np.ndarray | None = None) -> Store:
    """zscore: each electrode (for DE, each band of it) gets mean 0 and variance 1 within a session.

    euclidean: the session's covariance between electrodes becomes the identity.
    on: (trials,) of bool, if only these calibrate their session
    """
    if alignment in ("none", "embedding"):  # the latter is a stage, after the network
        return store
    digests, code = store.trials["digest"].to_numpy(dtype=object, copy=True), code_digest(align)

    def sessions() -> Iterator[tuple[np.ndarray, Whitening]]:
        for trials in store.trials.groupby(store.codes["session"]).indices.values():
            chosen = trials if on is None else trials[on[trials]]
            if _good_rows(store, chosen):
                session = digest(sorted(digests[chosen]), alignment, on is None, code)
                digests[trials] = [digest(own, session) for own in digests[trials]]
                yield trials, fit_whitening(store, chosen, alignment, calibrating=on is not None)

    return replace(whitened(store, sessions(), scratch_dir), trials=store.trials.assign(digest=digests))


def whitened(store: Store, groups: Iterable[tuple[np.ndarray, Whitening]], scratch_dir: Path | None = None) -> Store:
    """Each group of trials under its own whitening. All other rows are zeros."""
    with TemporaryFile(dir=scratch_dir) as scratch:  # on disk, as the store may exceed memory
        rows = np.asarray(np.memmap(scratch, np.float32, "w+", shape=store.rows.shape))
    for trials, (mean, matrix) in groups:
        for span in _good_rows(store, trials):
            rows[span] = ((store.rows[span].reshape(-1, len(mean)) - mean) @ matrix).reshape(-1, rows.shape[1])
    return replace(store, rows=rows, file=None)


def fit_whitening(store: Store, trials: np.ndarray, alignment: Alignment, *, calibrating: bool) -> Whitening:
    n_bands = store.preprocessing.window_rows if store.preprocessing.features == "de" else 1
    parts = [store.rows[span].reshape(-1, n_bands * store.rows.shape[1]) for span in _good_rows(store, trials)]
    n_steps = sum(map(len, parts))
    mean = np.sum([part.sum(axis=0, dtype=np.float64) for part in parts], axis=0) / n_steps
    covariance = sum(centred.T @ centred for centred in (part - mean for part in parts)) / n_steps
    if alignment == "zscore":
        variances = np.diag(covariance)
        covariance = np.diag(shrunk(variances, n_steps) if calibrating else variances)
    variances, axes = np.linalg.eigh(covariance)
    return mean, axes / np.sqrt(variances.clip(min=0) + SHRINKAGE * variances.mean() + 1e-12) @ axes.T


def shrunk(variances: np.ndarray, n_windows: int, typical: np.ndarray | None = None) -> np.ndarray:
    """A few windows give noisy variances. These keep their sum, and lean towards `typical` or equal proportions."""
    typical = np.ones_like(variances) if typical is None else typical + 1e-12
    trust = n_windows / (n_windows + PRIOR_WINDOWS)
    return trust * variances + (1 - trust) * typical * variances.sum() / typical.sum()


def _good_rows(store: Store, trials: np.ndarray) -> list[slice]:
    return [slice(*store.first_row[n] + span) for n in trials for span in store.trials["good"].iat[n]]
