"""What a linear model can read from any method: its frozen encoder, or its embedding aligned within each session."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.methods.batched import map_windows
from emo_ssl.methods.layers import output_shape
from emo_ssl.methods.modules import Classifier, SessionScaling, Transform, encoder_of

VARIANCE_OFFSET = 1e-3  # of the mean variance, so that a unit which hardly fires in a session is not blown up
TYPICAL_FROM = 8, 200  # sessions, and windows of each


class FrozenEncoder(Transform):
    """The previous stage's encoder, with its weights and batch-norm statistics fixed."""

    def __init__(self, task: Task, previous: nn.Module) -> None:
        super().__init__(task, previous)
        self.encoder = encoder_of(previous).eval()
        self.n_features = output_shape(self.encoder, task.shape).numel()

    def forward(self, windows: Windows) -> Tensor:
        return map_windows(self.encoder, windows, self).flatten(1)


class SessionEmbedding(SessionScaling):
    def __init__(self, task: Task, previous: Classifier) -> None:
        super().__init__(task, previous)
        self.trained = previous.eval()
        (self.n_features,) = output_shape(self.trained, task.shape, "embed")
        self.register_buffer("typical_variance", torch.ones(self.n_features))

    def _load_from_state_dict(self, state: Any, prefix: str, *others: Any) -> None:
        state.setdefault(f"{prefix}typical_variance", self.typical_variance)  # formats 1 and 2 have none
        super()._load_from_state_dict(state, prefix, *others)

    def fit(self, train: Windows) -> None:
        """The trained stage keeps its own input scaling."""
        rng, session, (n_sessions, n_windows) = np.random.default_rng(0), train.code("session"), TYPICAL_FROM
        drawn = rng.permutation(np.unique(session))[:n_sessions]
        samples = (train[rng.permutation(np.flatnonzero(session == each))[:n_windows]] for each in drawn)
        variances = torch.stack([self.unscaled(sample).var(dim=0, correction=0) for sample in samples])
        self.typical_variance = variances.mean(dim=0).to(self.trained.device)

    def unscaled(self, windows: Windows) -> Tensor:
        return map_windows(self.trained.embed, windows, self)

    def forward(self, windows: Windows) -> Tensor:
        embedding, code = self.unscaled(windows), windows.code("session")
        for session in (torch.from_numpy(code == each) for each in np.unique(code)):
            variance, mean = torch.var_mean(embedding[session], dim=0, correction=0)
            embedding[session] = (embedding[session] - mean) / spread(variance)
        return embedding


def spread(variance: Tensor) -> Tensor:
    return (variance + VARIANCE_OFFSET * variance.mean() + 1e-12).sqrt()
