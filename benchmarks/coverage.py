"""How often intervals hold chance, and useless models get a verdict, on a manifest's EEG with random labels."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import linalg, optimize

from benchmarks.processes import scratch
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.labels import apply_control
from emo_ssl.data.loader import gather
from emo_ssl.data.protocols import Loso, SubjectKfold, Unseen
from emo_ssl.evaluation.statistics import Tally, accuracy_interval, paired_difference
from emo_ssl.readers.recordings import Recording
from emo_ssl.reporting.comparisons import Pair
from emo_ssl.runner.config import compose_experiment

HEADER = "| Protocol | A random label per | Coverage | False verdicts | Mean width |\n|---|---|--:|--:|--:|"
UNSEEN = {"`unseen`": Unseen(n_folds=5), "`unseen`, `every_trial`": Unseen(n_folds=5, every_trial=True)}
FIRST_SEED = 10_000  # lower seeds are for trying out corrections
STRETCHES = 6  # of each file, where the manifest has too few stimuli to hold any out
SEARCH = {"ftol": 1e-7, "maxcor": 4}


def rows(manifest, n_draws):
    yield HEADER
    seeds = range(FIRST_SEED, FIRST_SEED + n_draws)
    with scratch() as folder:
        for name, protocol, unit, windows in cases(manifest, folder):
            outcomes = [outcome(windows, protocol, *random_runs(windows, protocol, unit, seed)) for seed in seeds]
            covered, false, width = 100 * np.mean(outcomes, axis=0)
            yield f"| {name} | {unit} | {covered:.1f} % | {false:.1f} % | {width:.1f} points |"


def cases(manifest, folder):
    windows = _windows(manifest, folder)
    yield "`subject_kfold`", SubjectKfold(), "trial", windows
    yield "`subject_kfold`", SubjectKfold(), "subject", windows
    yield "`loso`", Loso(), "trial", windows
    if len(set(windows.store.trials["stimulus"])) < 3 * len(set(windows.label)):
        windows = _windows(_cut_into_stimuli(manifest, folder / "stretches.csv"), folder)
    for name, protocol in UNSEEN.items():
        for unit in ("trial", "stimulus"):
            yield name, protocol, unit, windows


def outcome(windows, protocol, whole, *halves):
    """Whether the interval holds chance, whether the halves get a verdict, and the interval's width."""
    header = {"protocol": protocol.name(), "config": {"protocol": dict(protocol)}}
    header["stimuli_shared"] = "stimulus" not in protocol.held_out
    low, high = accuracy_interval(whole, header)
    difference = paired_difference(*(Tally.of(half, header) for half in halves))
    verdict = Pair(difference, difference.p, unlike=()).verdict
    return low <= 1 / (windows.label.max() + 1) <= high, verdict in ("better", "worse"), high - low


def random_runs(windows, protocol, unit, seed):
    """For one draw of labels and folds, de_linear's predictions from all electrodes and from two random halves."""
    rng = np.random.default_rng([seed, 1])
    if unit == "trial":
        windows = apply_control(_balanced(windows), "shuffled_labels", seed)
    else:  # control=shuffled_stimuli picks the draw least like the true labels, which scores below chance
        code = np.unique(windows.code(unit), return_inverse=True)[1]
        windows = replace(windows, label=(rng.permutation(code.max() + 1) % (windows.label.max() + 1))[code])
    splits = protocol.model_copy(update={"seed": seed}).splits(windows)
    masks = [[np.isin(windows.first_row, side.first_row) for side in (split.train, split.test)] for split in splits]
    trained, tested = np.swapaxes(masks, 0, 1)  # each (folds, windows)
    fold, row = np.nonzero(tested)
    table = pd.DataFrame({name: windows.code(name)[row] for name in ("subject", "session", "stimulus")})
    features = gather(windows, np.arange(len(windows))).numpy()  # (windows, electrodes, bands)
    electrodes, half = rng.permutation(features.shape[1]), features.shape[1] // 2
    for chosen in (electrodes, electrodes[:half], electrodes[-half:]):
        logits = de_linear(features[:, chosen].reshape(len(windows), -1), windows.label, trained)
        yield table.assign(fold=fold, label=windows.label[row], predicted=logits[:, fold, row].argmax(axis=0))


def de_linear(x, label, trained):
    """de_linear's logits at c=1, for all folds at once.

    x: (windows, features); label: (windows,); trained: (folds, windows) mask -> (classes, folds, windows)
    """
    n_classes, mask = label.max() + 1, trained.astype(np.float32)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    mean, mean_square = (mask @ x**power / mask.sum(axis=1, keepdims=True) for power in (1, 2))
    # Standardising by a fold's training set is the same as weighting its penalty by their variance.
    penalty = np.pad(mean_square - mean**2, ((0, 0), (0, 1))) * (2 if n_classes == 2 else 1)
    x = np.pad(x, ((0, 0), (0, 1)), constant_values=1)
    # The search is quick in whitened coordinates, and without the direction that all classes share.
    curvature = x.T.astype(float) @ x * mask.mean() / n_classes + np.diag(penalty.mean(axis=0))
    whiten = np.linalg.inv(np.linalg.cholesky(curvature)).astype(np.float32)
    contrasts = linalg.helmert(n_classes).T.astype(np.float32)  # (classes, classes - 1)
    target = np.eye(n_classes, dtype=np.float32)[:, None, label]
    shape = (n_classes - 1, *penalty.shape)

    def forward(flat):
        weights = flat.astype(np.float32).reshape(shape) @ whiten
        return weights, np.einsum("ck,kfw->cfw", contrasts, weights @ x.T)

    def loss_and_gradient(flat):
        weights, logits = forward(flat)
        odds = np.exp(logits)
        total = odds.sum(axis=0)
        loss = ((np.log(total) - (logits * target).sum(axis=0)) * mask).sum() + (penalty * weights**2).sum() / 2
        errors = np.einsum("ck,cfw->kfw", contrasts, odds / total - target) * mask
        return float(loss), ((errors @ x + penalty * weights) @ whiten.T).ravel().astype(float)

    start = np.zeros(np.prod(shape))
    found = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=SEARCH)
    return forward(found.x)[1]


def _balanced(windows):
    """Classes of equally many blocks of trials; otherwise a useless model beats chance by knowing the commonest."""
    _, first, block = np.unique(windows.code("block"), return_index=True, return_inverse=True)
    rank = windows.label[first].argsort(kind="stable").argsort()
    return replace(windows, label=(rank * (windows.label.max() + 1) // len(rank))[block])


def _windows(manifest, cache):
    experiment = compose_experiment("method=de_linear", "data=manifest", f"data.root={manifest}")
    return Dataset.of(experiment.data, open_store(experiment.data, experiment.preprocessing, cache)).windows


def _cut_into_stimuli(manifest, path):
    """A manifest in which the same stretch of all files of one class is a stimulus. Each row must be a whole file."""
    trials = pd.read_csv(manifest, dtype=str)
    trials["file"] = [manifest.resolve().parent / file for file in trials["file"]]
    trials["duration_s"] = [each.n_samples // each.sfreq // STRETCHES for each in map(Recording, trials["file"])]
    cut = trials.merge(pd.Series(range(STRETCHES), name="stretch"), how="cross")
    stretch = cut.pop("stretch")
    cut = cut.assign(start_s=stretch * cut["duration_s"], stimulus=cut["label"] + stretch.astype(str))
    cut.to_csv(path, index=False)
    return path
