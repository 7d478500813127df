"""GSCL written the obvious way, for tests and benchmarks to compare with."""

import math
import random
import statistics

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F


def clip_distances(x):
    """(clips, subjects, electrodes, samples) -> (clips, clips)"""
    from tslearn.metrics import cdist_dtw

    return torch.tensor(np.mean([cdist_dtw(windows.mT.numpy()) for windows in x.cpu().unbind(1)], axis=0))


def soft_loss(embeddings, distances, temperature=0.1, alpha=0.5, sharpness=20.0, resist_outliers=True):
    """embeddings: (clips, 2, features)"""
    groups = [(clip, side) for clip in range(len(embeddings)) for side in (0, 1)]
    between = [float(distances[i, j]) for i in range(len(distances)) for j in range(len(distances)) if i != j]
    span = max(between) - min(between)
    if resist_outliers:
        span = min(span, 2 * (statistics.median_high(between) - min(between)))
    total = 0
    for anchor in groups:
        others = [group for group in groups if group != anchor]
        cosines = F.cosine_similarity(embeddings[anchor][None], torch.stack([embeddings[other] for other in others]))
        weights = []
        for other in others:
            scaled = (float(distances[anchor[0], other[0]]) - min(between)) / span
            weights.append(1.0 if other[0] == anchor[0] else alpha * (1 - math.tanh(sharpness * scaled / 2)))
        total = total - (cosines.new_tensor(weights) * (cosines / temperature).log_softmax(0)).sum()
    return total / len(groups)


def shuffle(x, priority, fusion):
    length = x.shape[-1] // len(priority)
    highest_first = sorted(range(len(priority)), key=lambda segment: -priority[segment].item())
    segments = [x[..., segment * length : (segment + 1) * length] for segment in highest_first]
    return fusion[0] * x + fusion[1] * torch.cat([*segments, x[..., length * len(priority) :]], dim=-1)


class Block(nn.Module):
    def __init__(self, n_in, n_out, kernel, stride=(1, 1)):
        super().__init__()
        self.residual = nn.Sequential(
            nn.Conv2d(n_in, n_out, (1, kernel), (1, stride[1]), (0, kernel // 2), bias=False),
            nn.BatchNorm2d(n_out),
            nn.ReLU(),
            nn.Conv2d(n_out, n_out, (kernel, 1), (stride[0], 1), (kernel // 2, 0), bias=False),
            nn.BatchNorm2d(n_out),
        )
        self.shortcut = nn.Identity()
        if stride != (1, 1):
            self.shortcut = nn.Sequential(nn.Conv2d(n_in, n_out, 1, stride, bias=False), nn.BatchNorm2d(n_out))

    def forward(self, x):
        return F.relu(self.residual(x) + self.shortcut(x))


class Encoder(nn.Module):
    def __init__(self, width=64):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, width, (1, 9), (1, 2), (0, 4), bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.MaxPool2d((1, 3), (1, 2), (0, 1)),
            Block(width, width, 15, (2, 2)),
            Block(width, width, 15),
            Block(width, 2 * width, 11, (2, 2)),
            Block(2 * width, 2 * width, 11),
            Block(2 * width, 4 * width, 7, (1, 2)),
            Block(4 * width, 4 * width, 7),
            Block(4 * width, 8 * width, 3, (1, 2)),
            Block(8 * width, 8 * width, 3),
        )

    def forward(self, x):
        return self.layers(x[:, None]).mean(dim=(2, 3))


class Pretraining(nn.Module):
    """At the published size. Called on (clips, 4 subjects, electrodes, samples), it gives the loss."""

    def __init__(self):
        super().__init__()
        self.priorities = nn.ParameterList(torch.linspace(0, 0.1, n) for n in (2, 4))
        self.fusions = nn.ParameterList(torch.tensor([0.5, 0.5]) for _ in range(2))
        self.encoder = Encoder()
        self.projector = nn.Sequential(
            *(nn.Linear(512, 1024), nn.BatchNorm1d(1024), nn.ReLU()),
            *(nn.Linear(1024, 2048), nn.BatchNorm1d(2048), nn.ReLU()),
            nn.Linear(2048, 4096),
        )

    def forward(self, x):
        crossed = []
        for clip in x:
            first, second = clip[torch.randperm(len(clip))].chunk(2)
            cut = random.randrange(2, x.shape[-1])
            crossed.append(torch.cat([second[..., :cut], first[..., cut:]], dim=-1))
            crossed.append(torch.cat([first[..., :cut], second[..., cut:]], dim=-1))
        views = torch.cat(crossed)
        for priority, fusion in zip(self.priorities, self.fusions, strict=True):
            views = shuffle(views, priority, fusion)
        members = self.projector(self.encoder(views)).unflatten(0, (len(x), 2, -1))
        return soft_loss(members.amax(dim=2), clip_distances(x))
