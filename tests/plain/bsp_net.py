"""BSP-Net written the obvious way: loops over windows, regions and capsules, on the package's own weights."""

import copy
import math
import random
from itertools import accumulate

import torch
from torch.nn import functional as F

OPERATORS = ("crop", "bands", "electrodes", "regions", "noise")


def region_rows(sizes):
    return [slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)]


# Augmentations of one (rows, samples) window.


def crop(window, start, length):
    part = window[None, :, start : start + length]
    return F.interpolate(part, size=window.shape[1], mode="linear", align_corners=True)[0]


def scale_bands(window, sfreq, edges, gains):
    spectrum, hz = torch.fft.rfft(window), torch.fft.rfftfreq(window.shape[1], 1 / sfreq)
    for low, high, gain in zip(edges, edges[1:], gains, strict=False):
        spectrum[:, (low <= hz) & (hz < high)] *= gain
    return torch.fft.irfft(spectrum, window.shape[1])


def draw_region_mask(window, sizes, rate):
    count = min(max(int(rate * len(sizes) + random.random()), 1), len(sizes) - 1)
    mask = torch.zeros_like(window, dtype=torch.bool)
    for rows in random.sample(region_rows(sizes), count):
        mask[rows] = True
    return mask


def augment(operator, window, mask, sfreq, settings):
    n_rows, n_samples = window.shape
    if operator == "crop":
        length = random.randint(math.ceil(settings.shortest_crop * n_samples), n_samples)
        return crop(window, random.randint(0, n_samples - length), length)
    if operator == "bands":
        gains = [random.uniform(*settings.band_gain) for _ in settings.band_edges[1:]]
        return scale_bands(window, sfreq, settings.band_edges, gains)
    if operator == "electrodes":
        view = window.clone()
        view[random.sample(range(n_rows), round(random.uniform(*settings.dropped_electrodes) * n_rows))] = 0
        return view
    if operator == "regions":
        return window.masked_fill(mask, 0)
    noise_power = window.square().mean(dim=1, keepdim=True) / 10 ** (random.uniform(*settings.snr_db) / 10)
    return window + torch.randn_like(window) * noise_power.sqrt()


# The network. Features are (batch, planes, rows, steps).


def light_resnet(resnet, x):
    stem, stem_norm, _, *blocks = resnet
    x = F.relu(stem_norm(F.conv2d(x[:, None], stem.weight, padding=1)))
    for block, stride in zip(blocks, (1, 2, 2, 2), strict=True):
        first, first_norm, _, second, second_norm = block.residual
        y = F.relu(first_norm(F.conv2d(x, first.weight, stride=(1, stride), padding=1)))
        y = second_norm(F.conv2d(y, second.weight, padding=1))
        if stride > 1:
            x = block.shortcut[1](F.conv2d(x[..., ::stride], block.shortcut[0].weight))
        x = x + y
        if block is blocks[-1]:
            x = F.layer_norm(x.movedim(1, 3), x.shape[1:2], block.norm.weight, block.norm.bias).movedim(3, 1)
        x = F.relu(x)
    return x


def encode(encoder, x):
    features = light_resnet(encoder.backbone.trunk, x)
    convolution, down, _, up, _ = encoder.backbone.attention
    weighted = []
    for region, part in enumerate(features.split(encoder.backbone.regions.sizes, dim=2)):
        z = F.conv1d(part.mean(dim=(2, 3))[:, None], convolution.weight[region, None], padding=1)[:, 0]
        z = F.relu(F.linear(z, down.weight[region], down.bias[region]))
        weighted.append(part * torch.sigmoid(F.linear(z, up.weight[region], up.bias[region]))[..., None, None])
    return torch.cat(weighted, dim=2)


def decode(decoder, features):
    (first, _, second, _), n_windows = decoder.upsample, len(features)
    x = features.transpose(1, 2).flatten(0, 1)  # each row as a sequence of its own
    x = F.relu(F.conv_transpose1d(x, first.weight[:, :, 0], first.bias, stride=4, padding=2))
    x = F.relu(F.conv_transpose1d(x, second.weight[:, :, 0], second.bias, stride=2, padding=1))
    x = F.conv1d(x.reshape(n_windows, -1, x.shape[2]), decoder.mix.weight[..., None], decoder.mix.bias)
    return x[..., : decoder.n_samples]


def squash(s):
    return s.norm() ** 2 / (1 + s.norm() ** 2) * s / s.norm()


def class_capsules(primary, weight, rounds):
    """One window's (primary capsules, size) -> (classes, size), as in Sabour et al.'s Procedure 1."""
    inputs, classes = range(len(primary)), range(weight.shape[1])
    votes = [[weight[i, k] @ primary[i] for k in classes] for i in inputs]
    logits = torch.zeros(len(inputs), len(classes))
    for _ in range(rounds):
        coupling = logits.softmax(dim=1)
        capsules = [squash(sum(coupling[i, k] * votes[i][k] for i in inputs)) for k in classes]
        logits = logits + torch.stack([torch.stack([votes[i][k] @ capsules[k] for k in classes]) for i in inputs])
    return torch.stack(capsules)


# Losses.


def margin_loss(lengths, labels):
    total = 0.0
    for window, label in zip(lengths.tolist(), labels.tolist(), strict=True):
        for k, length in enumerate(window):
            total += max(0, 0.9 - length) ** 2 if k == label else 0.5 * max(0, length - 0.1) ** 2
    return total / len(labels)


def masked_mse(rebuilt, clean, masks):
    windows = zip(rebuilt, clean, masks.expand_as(clean), strict=True)
    return torch.stack([F.mse_loss(guess[mask], truth[mask]) for guess, truth, mask in windows]).mean()


def prototype_loss(by_region, prototypes, temperature, momentum):
    """by_region holds one (views, features) tensor per region. Updates `prototypes` first, in place."""
    for region, z in enumerate(by_region):
        prototypes[region] = momentum * prototypes[region] + (1 - momentum) * F.normalize(z.detach()).mean(dim=0)
    losses = []
    for region, z in enumerate(by_region):
        logits = F.cosine_similarity(z[:, None], prototypes[None], dim=2) / temperature
        losses.append(-logits.log_softmax(dim=1)[:, region].mean())
    return torch.stack(losses).mean()


def nt_xent(first, second, temperature):
    views, total = [*first, *second], 0.0
    for i, view in enumerate(views):
        scores = [(F.cosine_similarity(view, other, dim=0) / temperature).exp() for other in views]
        others = sum(score for j, score in enumerate(scores) if j != i)
        total -= (scores[(i + len(first)) % len(views)] / others).log()
    return total / len(views)


class Pretraining:
    """The loss of a copy of a BSPNetPretraining, in the default memory format."""

    def __init__(self, module):
        self.module = copy.deepcopy(module).to(memory_format=torch.contiguous_format)
        self.settings, self.sizes = module.settings, module.encoder.backbone.regions.sizes

    def batch_loss(self, x):
        """For (batch, electrodes, samples)."""
        clean = self.module.encoder.standardize(x)[:, self.module.encoder.backbone.regions.order]
        return self.loss(clean, *self.draw_views(clean))

    def draw_views(self, clean):
        settings, pairs, masks, reused = self.settings.augment, [], [], []
        for window in clean:
            operators = sorted(random.sample(OPERATORS, 2), key=lambda operator: operator != "regions")
            masks.append(draw_region_mask(window, self.sizes, settings.mask_rate))
            pairs.append([augment(name, window, masks[-1], self.module.task.sfreq, settings) for name in operators])
            reused.append(operators[0] == "regions")
        first, second = (torch.stack(views) for views in zip(*pairs, strict=True))
        return first, second, torch.stack(masks), reused

    def loss(self, clean, first, second, masks, reused):
        """`reused` says for each window whether its first view is its masked form."""
        module, settings, n = self.module, self.settings, len(clean)
        extra = [i for i in range(n) if not reused[i]]
        features = encode(module.encoder, torch.cat([first, second, clean.masked_fill(masks, 0)[extra]]))

        masked = features[[i if reused[i] else 2 * n + extra.index(i) for i in range(n)]]
        mbrm = masked_mse(decode(module.decoder, masked), clean, masks)

        by_region = [
            module.projector(torch.cat([part.mean(dim=(2, 3)), part.amax(dim=(2, 3))], dim=1))
            for part in features[: 2 * n].split(self.sizes, dim=2)
        ]
        brpc = prototype_loss(by_region, module.contrast.prototypes, settings.temperature, settings.momentum)
        return settings.mbrm_weight * mbrm + settings.brpc_weight * brpc
