"""What alignment=embedding adds to any method: its embedding, z-scored within each session."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.methods.batched import map_windows
from emo_ssl.methods.modules import Classifier, Transform

VARIANCE_OFFSET = 1e-3  # of the mean variance, so that a unit which hardly fires in a session is not blown up


class SessionEmbedding(Transform):
    def __init__(self, task: Task, previous: Any) -> None:
        super().__init__(task, previous)
        self.trained: Classifier = previous.eval()
        with torch.no_grad():
            self.n_features = self.trained.embed(torch.zeros(1, *task.shape, device=self.trained.device)).shape[1]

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
