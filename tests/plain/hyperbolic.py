"""The hyperbolic pipeline written the obvious way: the reference for tests, and the benchmark's baseline."""

import math

import geoopt
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def stratified_norm(x, n_subjects=2):
    """x is (subjects * clips, planes, rows, time), subject after subject."""
    parts = []
    for part in x.chunk(n_subjects):
        mean, std = part.mean(dim=(0, 3), keepdim=True), part.std(dim=(0, 3), keepdim=True, correction=0)
        parts.append((part - mean) / (std + 1e-3))
    return torch.cat(parts)


def points(features, geometry="poincare", curvature=0.1, max_norm=2.0):
    """The ball, and (n, features) on it."""
    ball = geoopt.PoincareBall(c=curvature)
    if geometry == "poincare":
        return ball, ball.expmap0(F.normalize(features, dim=1))
    return ball, ball.expmap0((features / math.sqrt(features.shape[1])).renorm(2, 0, max_norm))


def distances(features, geometry="poincare", curvature=0.1, max_norm=2.0):
    if geometry == "cosine":
        return 1 - F.cosine_similarity(features[:, None], features[None], dim=2)
    ball, on_ball = points(features, geometry, curvature, max_norm)
    return ball.dist(on_ball[:, None], on_ball[None])


def info_nce(distance, temperature=0.07):
    """Window i and window i + n / 2 are partners."""
    n = len(distance)
    logits = (-distance / temperature).masked_fill(torch.eye(n, dtype=torch.bool, device=distance.device), -torch.inf)
    return F.cross_entropy(logits, (torch.arange(n, device=distance.device) + n // 2) % n)


class Pretraining(nn.Module):
    """The paper's table, layer by layer. The defaults are its sizes on MPED."""

    def __init__(
        self, electrodes=62, samples=1000, classes=9, spatial=16, temporal=16, taps=60, pool=30, head_width=256
    ):
        super().__init__()
        self.spatial = nn.Conv2d(1, spatial, (electrodes, 1))
        self.pad = nn.ZeroPad2d(((taps - 1) // 2, taps // 2, 0, 0))
        self.temporal = nn.Conv2d(1, temporal, (1, taps))
        self.pool = nn.AvgPool2d((1, pool))
        self.depthwise_spatial = nn.Conv2d(temporal, 2 * temporal, (spatial, 1), groups=temporal)
        self.depthwise_temporal = nn.Conv2d(2 * temporal, 4 * temporal, (1, 6), groups=2 * temporal)
        n_features = 4 * temporal * (samples // pool - 5)
        self.head = nn.Sequential(nn.Linear(n_features, head_width), nn.ReLU(), nn.Linear(head_width, classes))

    def copy_weights(self, module):
        """From emo_ssl's pretraining module, whose parameters come in the same order."""
        for mine, theirs in zip(self.parameters(), module.parameters(), strict=True):
            mine.data.copy_(theirs.reshape(mine.shape))
        return self

    def forward(self, x):
        """(2, clips, electrodes, samples) -> (2 * clips, features)"""
        x = stratified_norm(x.flatten(0, 1).unsqueeze(1))
        x = self.temporal(self.pad(self.spatial(x).transpose(1, 2)))
        x = stratified_norm(self.pool(F.elu(x)))
        x = F.elu(self.depthwise_temporal(F.elu(self.depthwise_spatial(x))))
        return stratified_norm(x).flatten(1)

    def loss(self, x, label, geometry="poincare", label_weight=0.1):
        features, label = self(x), label.flatten()
        loss = info_nce(distances(features, geometry))
        labelled = label >= 0
        if labelled.any():
            loss = loss + label_weight * F.cross_entropy(self.head(features[labelled]), label[labelled])
        return loss


def learned_entropy(window, scale, spatial, temporal):
    """(electrodes, samples) -> (spatial * temporal,). Offsets and biases cannot change a variance."""
    sources = spatial @ (window / scale[:, None])
    variances = [np.correlate(source, taps, "valid").var() for source in sources for taps in temporal]
    return 0.5 * np.log(2 * np.pi * np.e * np.array(variances))


def running_norm(stream, train, decay=0.99):
    """(steps, features) of one recording, given the training set's (windows, features)."""
    rows = []
    for t, row in enumerate(stream):
        weight, so_far = decay**t, stream[: t + 1]
        mean = weight * train.mean(axis=0) + (1 - weight) * so_far.mean(axis=0)
        variance = weight * train.var(axis=0) + (1 - weight) * so_far.var(axis=0)
        rows.append((row - mean) / np.sqrt(variance + 1e-5 * train.var(axis=0)))
    return np.array(rows)


def lds(trial, process_noise=1e-4, observation_noise=1.0, start_variance=0.01):
    """The paper's four equations on (steps, features). A huge start variance makes them causal."""
    rows, state, predicted_variance = [], trial.mean(axis=0), start_variance
    for observed in trial:
        gain = predicted_variance / (predicted_variance + observation_noise)
        state = state + gain * (observed - state)
        variance = (1 - gain) * predicted_variance
        predicted_variance = variance + process_noise
        rows.append(state)
    return np.array(rows)
