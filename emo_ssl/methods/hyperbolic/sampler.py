"""Batches in which two people watch the same moments of the same stimuli."""

from itertools import cycle, islice

import numpy as np
from pydantic import PositiveInt

from emo_ssl.data.samplers import Sampler, clip_table
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError


class SubjectPairs(Sampler):
    """(2, clips): every pair of subjects once, each in one recording session.

    A batch is smaller only if the pair shares too few moments.
    """

    clips: PositiveInt
    max_steps: PositiveInt | None = None  # pairs grow with the square of the subjects; plan no more than are used

    def plan(self, windows: Windows, rng: np.random.Generator) -> list[np.ndarray]:
        viewings = _Viewings(windows, rng)
        return [viewings.batch(pair, self.clips) for pair in viewings.pairs()[: self.max_steps]]


class ValidationPairs(Sampler):
    """(2, clips): a fixed number of such batches, however many pairs there are.

    With no pair, as with a single subject, there is no batch, and the stage keeps its last epoch.
    """

    clips: PositiveInt
    steps: PositiveInt

    def plan(self, windows: Windows, rng: np.random.Generator) -> list[np.ndarray]:
        try:
            viewings = _Viewings(windows, rng)
            pairs = viewings.pairs()
        except UserError:
            return []
        return [viewings.batch(pair, self.clips) for pair in islice(cycle(pairs), self.steps)]


class _Viewings:
    """Which recording holds which moment of which stimulus, and random draws from that."""

    def __init__(self, windows: Windows, rng: np.random.Generator) -> None:
        self.rng = rng
        self.window_at, self.subject = clip_table(windows, 2, rng)  # (recordings, clips), (recordings,)
        self.present = self.window_at >= 0
        example = self.window_at.max(axis=0)  # (clips,) one window of each
        self.stimulus, start = windows.code("stimulus")[example], windows.start[example]
        # Windows overlap. Deal them into lanes, so that those of one lane do not.
        stride = np.gcd.reduce(start) or windows.length
        self.lane = start // stride % -(-windows.length // stride)

    def pairs(self) -> np.ndarray:
        """(pairs, 2) recordings in random order: one pair for every two subjects who share two stimuli."""
        by_stimulus = (self.present[:, self.stimulus == each].astype(np.float32) for each in np.unique(self.stimulus))
        n_shared = sum(seen @ seen.T > 0 for seen in by_stimulus)  # (recordings, recordings)
        candidates = self.rng.permutation(np.argwhere((n_shared >= 2) & (self.subject[:, None] < self.subject)))
        if not len(candidates):
            raise UserError(
                "it contrasts different stimuli between two subjects, but no two subjects of the training set have "
                "two stimuli in common. Use a protocol that trains on more stimuli, or choose another method."
            )
        one_per_subject_pair = np.unique(self.subject[candidates], axis=0, return_index=True)[1]
        return candidates[self.rng.permutation(one_per_subject_pair)]

    def batch(self, pair: np.ndarray, n_clips: int) -> np.ndarray:
        """(2, clips) windows that do not overlap, spread as evenly as they can be over the pair's stimuli."""
        clips = self.rng.permutation(np.flatnonzero(self.present[pair].all(axis=0)))
        _, first, stimulus = np.unique(self.stimulus[clips], return_index=True, return_inverse=True)
        in_lane = self.lane[clips] == self.lane[clips[first]][stimulus]
        clips, stimulus = clips[in_lane], stimulus[in_lane]
        # Every stimulus gives its first moment before any gives its second. Ties fall at random, not by length.
        turn = np.empty(len(clips), int)
        turn[np.argsort(stimulus, kind="stable")] = np.concatenate([np.arange(n) for n in np.bincount(stimulus)])
        order = np.lexsort((self.rng.permutation(len(first))[stimulus], turn))
        return self.window_at[pair[:, None], clips[order[:n_clips]]]
