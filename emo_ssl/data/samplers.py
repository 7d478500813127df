"""Kinds of batch. A sampler plans an epoch as arrays of window indices, of any shape."""

from abc import abstractmethod

import numpy as np
from pydantic import PositiveInt

from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.settings import Component


class Sampler(Component):
    @abstractmethod
    def plan(self, windows: Windows, rng: np.random.Generator) -> list[np.ndarray]:
        """One epoch. Its length must not depend on `rng`. Raises UserError if the windows cannot serve."""


class InOrder(Sampler):
    batch_size: PositiveInt

    def plan(self, windows: Windows, rng: np.random.Generator) -> list[np.ndarray]:
        return [
            np.arange(start, min(start + self.batch_size, len(windows)))
            for start in range(0, len(windows), self.batch_size)
        ]


class Shuffled(Sampler):
    """(batch,): every window once, in batches of equal size so that no last, tiny one upsets batch norm."""

    batch_size: PositiveInt

    def plan(self, windows: Windows, rng: np.random.Generator) -> list[np.ndarray]:
        return np.array_split(rng.permutation(len(windows)), max(1, -(-len(windows) // self.batch_size)))


class StimulusGroups(Sampler):
    """(clips, subjects): clips not yet used in this epoch, each as the same distinct people saw it."""

    clips: PositiveInt
    subjects: PositiveInt

    def plan(self, windows: Windows, rng: np.random.Generator) -> list[np.ndarray]:
        window_at, subject_of = clip_table(windows, self.subjects, rng)
        present = window_at >= 0
        turn = rng.permutation(present.shape[1]).astype(float)  # unused clips come first, in this order
        steps = []
        for _ in range(max(1, present.shape[1] // self.clips)):
            viewers = rng.permutation(np.flatnonzero(present[:, turn.argmin()]))
            one_session_each = np.sort(np.unique(subject_of[viewers], return_index=True)[1])
            sessions = viewers[one_session_each[: self.subjects]]
            # Where trials are missing these people may have too few unused clips, and see some again.
            common = np.flatnonzero(present[sessions].all(axis=0))
            clips = common[np.argsort(turn[common])[: self.clips]]
            turn[clips] += len(turn)
            steps.append(window_at[sessions][:, clips].T)
        return steps


def clip_table(windows: Windows, min_subjects: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The window, or -1, at (sessions, clips) for clips that enough people saw; and (sessions,) subjects."""
    subject = windows.code("subject")
    clip = np.unique(windows.code("clip"), return_inverse=True)[1]
    stride = subject.max(initial=0) + 1
    n_viewers = np.bincount(np.unique(clip * stride + subject) // stride)
    if (n_viewers >= min_subjects).sum() < 2:
        raise UserError(
            f"it compares {min_subjects} subjects who saw the same stimuli, but the training set has at most "
            f"{n_viewers.max(initial=0)} per stimulus. It needs a protocol that pools subjects and, in a manifest, "
            "a `stimulus` column. Otherwise choose another method."
        )
    # Shuffled, so that a stimulus which one session repeats is served by another repeat each epoch.
    usable = rng.permutation(np.flatnonzero(n_viewers[clip] >= min_subjects))
    _, first, row = np.unique(windows.code("session")[usable], return_index=True, return_inverse=True)
    column = np.unique(clip[usable], return_inverse=True)[1]
    window_at = np.full((row.max() + 1, column.max() + 1), -1)
    window_at[row, column] = usable
    return window_at, subject[usable[first]]
