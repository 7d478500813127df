"""Putting every session on one scale, using its own unlabelled signals."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

import numpy as np

from emo_ssl.data.store import Store
from emo_ssl.fingerprint import code_digest, digest

Alignment = Literal["none", "zscore", "euclidean", "embedding"]
SHRINKAGE = 1e-4  # of the mean variance, so that a flat electrode or an average reference amplifies no rounding


def align(store: Store, alignment: Alignment, scratch_dir: Path | None = None) -> Store:
    """zscore: each electrode (for DE, each band of it) gets mean 0 and variance 1 within a session.

    euclidean: the session's covariance between electrodes becomes the identity.
    """
    if alignment in ("none", "embedding"):  # the latter is a stage, after the network
        return store
    with TemporaryFile(dir=scratch_dir) as scratch:  # on disk, as the store may exceed memory
        aligned = np.asarray(np.memmap(scratch, np.float32, "w+", shape=store.rows.shape))
    n_bands = store.preprocessing.window_rows if store.preprocessing.features == "de" else 1
    n_features = n_bands * store.rows.shape[1]
    digests, code = store.trials["digest"].to_numpy(dtype=object, copy=True), code_digest(align)
    for trials in store.trials.groupby(store.codes["session"]).indices.values():
        spans = [slice(*store.first_row[n] + span) for n in trials for span in store.trials["good"].iat[n]]
        if not spans:
            continue
        parts = [store.rows[span].reshape(-1, n_features) for span in spans]
        mean, whitening = _fit(parts, alignment)
        for span, part in zip(spans, parts, strict=True):
            aligned[span] = ((part - mean) @ whitening).reshape(-1, store.rows.shape[1])
        session = digest(sorted(digests[trials]), alignment, code)
        digests[trials] = [digest(own, session) for own in digests[trials]]
    return replace(store, rows=aligned, trials=store.trials.assign(digest=digests), file=None)


def _fit(parts: list[np.ndarray], alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """From (steps, features) arrays: their mean (features,), and the whitening matrix (features, features)."""
    n_steps = sum(map(len, parts))
    mean = np.sum([part.sum(axis=0, dtype=np.float64) for part in parts], axis=0) / n_steps
    covariance = sum(centred.T @ centred for centred in (part - mean for part in parts)) / n_steps
    if alignment == "zscore":
        covariance = np.diag(np.diag(covariance))
    variances, axes = np.linalg.eigh(covariance)
    return mean, axes / np.sqrt(variances.clip(min=0) + SHRINKAGE * variances.mean() + 1e-12) @ axes.T
