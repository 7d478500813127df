"""python -m benchmarks.soft_weights: what GSCL's soft weights do to pretraining, for docs/methods/gscl.md.

It reads no label and no test window.
"""

from argparse import ArgumentParser
from itertools import count, islice
from tempfile import TemporaryDirectory

import numpy as np
import torch
from scipy.stats import spearmanr
from torch.nn import functional as F

from emo_ssl.data.datamodules import SyntheticDataModule
from emo_ssl.data.loader import EpochSampler, Loader
from emo_ssl.data.protocols import SubjectKfold
from emo_ssl.nn.dtw import clip_distances
from emo_ssl.recipes import recipe

SHAPES = {
    "deap": ("gscl", {"cap": "deap", "sfreq": 128, "n_stimuli": 40, "seconds": 10}),
    "seed": ("gscl_seed", {"cap": "seed", "sfreq": 200, "n_stimuli": 15, "seconds": 20}),
}
PLAIN = "resist_outliers=false"
SCALINGS = [f"sharpness=1,{PLAIN}", f"sharpness=20,{PLAIN}", "sharpness=10", "sharpness=20"]
VARIANTS = [
    "sharpness=20",
    "sharpness=20,constant_weights=true",
    "alpha=0",
    "sharpness=10",
    f"sharpness=1,{PLAIN}",
    f"sharpness=1,{PLAIN},constant_weights=true",
]
VALIDATION_STEPS = 100
SHARE_CLIPS = 640


def batches(windows, sampler, seed, steps):
    """With their distances, so that the variants share that work."""

    def endless(loader):
        for epoch in count():
            loader.sampler.set_epoch(epoch)
            yield from loader

    drawn = islice(endless(Loader(windows.without_labels(), EpochSampler(windows, sampler, seed))), steps)
    return [batch._replace(derived=clip_distances(batch.x)) for batch in drawn]


def measure(module, train, validation):
    """After training: partner accuracy, and the rank correlation of two clips' cosine with their nearness by DTW."""
    optimizer = module.configure_optimizers()
    for batch in train:
        optimizer.zero_grad()
        module.losses(batch)["loss"].backward()
        optimizer.step()

    scores = []

    def score(_, inputs, outputs):
        embeddings, distances = inputs
        clips = F.normalize(embeddings, dim=2).mean(dim=1)  # their products are the mean cosines between groups
        pairs = tuple(torch.triu_indices(*distances.shape, offset=1))
        scores.append((outputs[1].item(), spearmanr((clips @ clips.T)[pairs], -distances[pairs]).statistic))

    module.eval().contrast.register_forward_hook(score)
    with torch.no_grad():
        for batch in validation:
            module.losses(batch)
    return np.mean(scores, axis=0)


def print_shares(data, method):
    """The partner's share of a batch's targets, without and with one window at five times its amplitude."""
    print(f"| P | Artefact | {' | '.join(SCALINGS)} |\n|{'--:|' * (2 + len(SCALINGS))}")
    losses = [build(data, method, variant).contrast for variant in SCALINGS]
    for clips in (8, 16, 32):
        sampler = recipe(method, "quick", f"method.pretrain.clips={clips}").method.pretraining().sampler
        drawn = batches(data.split.train, sampler, 0, SHARE_CLIPS // clips)
        for gain in (1, 5):
            for batch in drawn:
                batch.x[0, 0] *= gain
            distances = [clip_distances(batch.x) for batch in drawn]
            # Each other clip has two groups.
            totals = (np.mean([2 * loss.soft_weights(each).sum() / clips for each in distances]) for loss in losses)
            print(f"| {clips} | {gain > 1} | {' | '.join(f'{1 / (1 + total):.2f}' for total in totals)} |", flush=True)


def build(data, method, variant):
    overrides = [f"method.pretrain.{setting}" for setting in variant.split(",")]
    as_published = "method.stem_s=null", "method.pretrain.lr=1e-3", "method.pretrain.lr_decay=none"  # but narrow
    return recipe(method, "quick", *as_published, *overrides).method.pretraining().build(data.task)


def print_training(data, method, options):
    print("\n| Loss | Seed | Partner accuracy | Agreement with DTW |\n|---|--:|--:|--:|")
    sampler = recipe(method, "quick").method.pretraining().sampler
    for seed in options.seeds:
        train = batches(data.split.train, sampler, seed, options.steps)
        validation = batches(data.split.validation, sampler, seed, VALIDATION_STEPS)
        for variant in options.variants:
            torch.manual_seed(seed)
            accuracy, agreement = measure(build(data, method, variant), train, validation)
            print(f"| {variant} | {seed} | {accuracy:.3f} | {agreement:.3f} |", flush=True)


def main():
    parser = ArgumentParser(prog="python -m benchmarks.soft_weights")
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("variants", nargs="*", default=VARIANTS, help="method.pretrain settings, joined by commas")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=600)
    options = parser.parse_args()
    method, design = SHAPES[options.shape]
    preprocessing, protocol = recipe(method, "paper").preprocessing, SubjectKfold(validation_share=0.25)
    with TemporaryDirectory() as cache:
        data = SyntheticDataModule(
            n_subjects=20, preprocessing=preprocessing, protocol=protocol, cache_dir=cache, **design
        )
        print_shares(data, method)
        print_training(data, method, options)


if __name__ == "__main__":
    main()
