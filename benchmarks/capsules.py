"""python -m benchmarks.capsules: how soon BSP-Net's full-width capsule head learns, for docs/methods/bsp-net.md."""

import sys
from argparse import ArgumentParser
from contextlib import redirect_stdout
from itertools import product
from tempfile import TemporaryDirectory

import torch

from emo_ssl.data.loader import Loader
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.plan import Plan

# The paper's widths and learning rates, on inputs and batches that a CPU can afford.
SETTING = (
    "method=bsp_net data=synthetic data.target=valence data.n_stimuli=16 data.seconds=4 "
    "data.cap=[F3,F4,T7,T8,C3,C4,P3,P4] protocol=subject_kfold folds=[0] accelerator=cpu compile=false "
    "preprocessing.window_s=0.5 preprocessing.ica=false method.finetune.batch_size=16 "
    "method.pretrain.batch_size=16 method.pretrain.epochs=1 method.pretrain.max_steps=40 precision=float32"
)
LABELS = {
    # The first 160 steps, over which the paper's schedule is flat, in epochs of 20.
    "all": "method.finetune.epochs=8 method.finetune.lr_decay=none method.finetune.min_steps=20 "
    "method.finetune.max_steps=20",
    # The whole recipe, with five batches of labels, as 1 % of DEAP gives.
    "few": "label_fraction=0.075",
}
STARTS = {
    "plain": "method.finetune.capsules.data_init=false method.finetune.warmup_steps=0 method.finetune.min_steps=null",
    "default": "",
}
ABOVE_CHANCE = 0.65  # training accuracy over an epoch, with two equally frequent classes


@torch.no_grad()
def measure(plan):
    fold = plan.folds[0]
    with torch.enable_grad():
        trained = plan.train(fold, torch.device("cpu"), report=lambda *_: None)
    classifier, history = trained.network.classifier.eval(), trained.history["classify"]
    per_epoch = len(plan.loaders(plan.stages[-1], fold.split, fold.seed)[0])
    peaks = []
    classifier.head.convolutions[1].register_forward_hook(lambda _, __, maps: peaks.append(maps.amax(dim=(0, 2, 3))))
    right = torch.cat([classifier(batch.x).argmax(dim=1) == batch.label for batch in Loader(trained.inputs.test)])
    learnt = [(row["epoch"] + 1) * per_epoch for row in history if row["train_accuracy"] >= ABOVE_CHANCE]
    dead = (torch.stack(peaks).amax(dim=0) == 0).float().mean()
    return (
        f"{len(history) * per_epoch} steps, above chance at {min(learnt, default='none')}, "
        f"{dead:.0%} of maps dead, test accuracy {right.float().mean():.0%}"
    )


def main():
    parser = ArgumentParser(prog="python -m benchmarks.capsules")
    parser.add_argument("labels", choices=LABELS)
    parser.add_argument("overrides", nargs="*", help="such as precision=bf16")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    with TemporaryDirectory() as cache:
        for seed, training, start in product(arguments.seeds, ("scratch", "finetune"), STARTS):
            choice = f"{STARTS[start]} {LABELS[arguments.labels]} seeds=[{seed}] method.training={training}"
            overrides = [*SETTING.split(), *choice.split(), f"cache_dir={cache}", *arguments.overrides]
            with redirect_stdout(sys.stderr):
                result = measure(Plan(compose_experiment(*overrides)))
            print(f"seed {seed}, {training}, {start} start: {result}", flush=True)


if __name__ == "__main__":
    main()
