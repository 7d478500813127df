"""Where a saved model places windows on the Poincare ball."""

import numpy as np
import torch

from emo_ssl.data.loader import gather
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.methods.hyperbolic import Hyperbolic
from emo_ssl.methods.hyperbolic.geometry import Ball, choose_geometry
from emo_ssl.methods.hyperbolic.transforms import LearnedEntropy


def ball_points(model: Model, windows: Windows) -> tuple[Windows, np.ndarray]:
    """The windows, cut anew to the pretraining's length, and their (windows, features) points.

    The stratified norms need company: as in pretraining, a window is standardised together with a batch of
    others from all over its recording. Pass whole recordings, not single trials.
    """
    method = model.card.method
    if not isinstance(method, Hyperbolic) or method.training != "pipeline":
        raise UserError("Only a model of method=hyperbolic with method.training=pipeline holds a Poincare ball.")
    settings, ball = method.pretrain, choose_geometry(method.pretrain)
    if not isinstance(ball, Ball):
        raise UserError("This model was trained with method.pretrain.geometry=cosine, which has no ball.")
    entropy = model.network.transforms[0]
    assert isinstance(entropy, LearnedEntropy)
    backbone, device = entropy.backbone, entropy.backbone.spatial.weight.device

    windows = windows.recut(settings.window_s, settings.stride_s)
    points = np.empty((len(windows), backbone.n_features), np.float32)
    recording = windows.code("recording")
    for members in (np.flatnonzero(recording == each) for each in np.unique(recording)):
        n_batches = max(1, len(members) // settings.clips)
        for index in (members[first::n_batches] for first in range(n_batches)):
            with torch.no_grad():
                features = backbone(gather(windows, index[None]).to(device))[0]
                points[index] = ball.place(features)[0].cpu().numpy()
    return windows, points
