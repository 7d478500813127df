"""What a linear model can read from any method: its frozen encoder, or its embedding aligned within each session."""

import numpy as np
import torch
from torch import Tensor, nn

from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.methods.batched import map_windows
from emo_ssl.methods.layers import output_shape
from emo_ssl.methods.modules import Classifier, Transform, encoder_of

VARIANCE_OFFSET = 1e-3  # of the mean variance, so that a unit which hardly fires in a session is not blown up


class FrozenEncoder(Transform):
    """The previous stage's encoder, with its weights and batch-norm statistics fixed."""

    def __init__(self, task: Task, previous: nn.Module) -> None:
        super().__init__(task, previous)
        self.encoder = encoder_of(previous).eval()
        self.n_features = output_shape(self.encoder, task.shape).numel()

    def forward(self, windows: Windows) -> Tensor:
        return map_windows(self.encoder, windows, self).flatten(1)


class SessionEmbedding(Transform):
    def __init__(self, task: Task, previous: Classifier) -> None:
        super().__init__(task, previous)
        self.trained = previous.eval()
        (self.n_features,) = output_shape(self.trained, task.shape, "embed")

    def fit(self, train: Windows) -> None:
        """The trained stage keeps its own input scaling."""

    def forward(self, windows: Windows) -> Tensor:
        embedding, recording = map_windows(self.trained.embed, windows, self), windows.code("session")
        for session in (torch.from_numpy(recording == each) for each in np.unique(recording)):
            variance, mean = torch.var_mean(embedding[session], dim=0, correction=0)
            embedding[session] = (embedding[session] - mean) / (
                variance + VARIANCE_OFFSET * variance.mean() + 1e-12
            ).sqrt()
        return embedding
