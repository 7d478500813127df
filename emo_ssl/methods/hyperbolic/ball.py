"""Where a trained pipeline places windows on the Poincare ball."""

from dataclasses import replace

import numpy as np
import torch

from emo_ssl.data.gathering import gather
from emo_ssl.data.windows import Windows
from emo_ssl.methods.hyperbolic.backbone import Backbone
from emo_ssl.methods.hyperbolic.geometry import Ball
from emo_ssl.methods.hyperbolic.settings import PretrainSettings


def ball_points(backbone: Backbone, ball: Ball, settings: PretrainSettings, windows: Windows) -> np.ndarray:
    """(windows, features) in the unit ball, from the pretraining-length stretch around each window.

    The stratified norms need company: as in pretraining, a window is standardised together with a batch of
    others from all over its recording. A window whose stretch of good data is too short lies at the origin.
    """
    length = round(settings.window_s * windows.store.preprocessing.rate)
    first_row, stop_row = windows.store.good_around(windows.first_row).T
    stretches = replace(
        windows, start=windows.start - (windows.first_row + length - stop_row).clip(min=0), length=length, features=None
    )
    points = np.zeros((len(windows), backbone.n_features), np.float32)
    recording = np.where(stop_row - first_row >= length, windows.code("session"), -1)
    for members in (np.flatnonzero(recording == each) for each in np.unique(recording[recording >= 0])):
        n_batches = max(1, len(members) // settings.clips)
        for index in (members[first::n_batches] for first in range(n_batches)):
            with torch.no_grad():
                features = backbone(gather(stretches, index[None]).to(backbone.spatial.weight.device))[0]
                points[index] = ball.place(features)[0].cpu().numpy()
    return points * settings.curvature**0.5
