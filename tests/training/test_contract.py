"""Every method on every dataset, by changing `method=` or `data=` alone."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch

from emo_ssl import Model
from emo_ssl.data.loader import Batch, gather
from emo_ssl.runner.plan import Plan
from tests import layouts
from tests.catalogue import METHODS, case, choices, each_method

DATASETS = {  # how to write it, its electrodes and its classes
    "deap": (lambda folder: layouts.write_deap(folder, 2), 32, 2),
    "dreamer": (lambda folder: layouts.write_dreamer(folder, 2), 14, 2),
    "seed": (lambda folder: layouts.write_seed(folder, 2, sessions=1), 62, 3),
    "seed_iv": (lambda folder: layouts.write_seed_iv(folder, 2, sessions=1), 62, 4),
    "seed_v": (lambda folder: layouts.write_seed_v(folder, 2, 2, sessions=1), 62, 5),
    "faced": (lambda folder: layouts.write_faced(folder, 2), 30, 9),
    "mped": (lambda folder: layouts.write_mped(folder, 2, 2), 62, 7),
    "manifest": (lambda folder: layouts.write_manifest(folder, 2, trials=6, sfreq=500), 19, 2),
}
RAGGED = ["data.n_classes=9", "data.n_stimuli=18", "data.seconds=2", "data.extra_seconds=3", "data.missing=0.2"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    @cache
    def settings(dataset):
        folder = tmp_path_factory.mktemp(dataset)
        return f"data={dataset}", f"data.root={DATASETS[dataset][0](folder / 'data')}", f"cache_dir={folder / 'cache'}"

    return settings


def check_outputs(results, folder, n_electrodes, n_classes):
    probabilities = pd.read_csv(folder / "predictions.csv").filter(like="p_")
    assert probabilities.shape == (results["folds"][0]["labelled_windows"]["test"], n_classes)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-4)
    assert len(Model.load(folder).card.electrodes) == n_electrodes and not results["leaky"]


@pytest.mark.parametrize(
    ("dataset", "method"),
    [  # the quick cases have each method once, and each dataset
        case(dataset, method, slow=column % len(DATASETS) != row)
        for row, dataset in enumerate(DATASETS)
        for column, method in enumerate(METHODS)
    ],
)
def test_every_method_runs_on_every_dataset(run, written, dataset, method):
    results, folder = run(f"method={method}", *written(dataset), "protocol=trial_split")
    check_outputs(results, folder, *DATASETS[dataset][1:])
    assert not any(b"private" in path.read_bytes() for path in folder.rglob("*.*") if path.suffix in (".json", ".csv"))


@pytest.mark.parametrize(
    ("name", "features", "write"),
    [
        ("seed_iv", "de_LDS", lambda folder: layouts.write_seed_iv(folder, 1, sessions=1, features=True)),
        ("seed_v", "de", lambda folder: layouts.write_seed_v_features(folder, 1)),
    ],
)
def test_the_authors_features_run_under_the_standard_split(run, tmp_path, name, features, write):
    data = f"data={name}", f"data.root={write(tmp_path / 'data')}", f"data.features={features}"
    _, folder = run(f"experiment=region_transformer_{name}", *data, "folds=[0]")
    tested = {"seed_iv": {13, 14, 17, 18, 21, 22, 23, 24}, "seed_v": {11, 12, 13, 14, 15}}
    assert set(pd.read_csv(folder / "predictions.csv")["trial"]) == tested[name]


@pytest.mark.parametrize("method", each_method())
def test_every_method_takes_nine_classes_and_ragged_trials_in_bf16_and_predicts_alike_in_any_batches(
    run, experiment, monkeypatch, method
):
    settings = [f"method={method}", *RAGGED, "folds=[0]", "precision=bf16"]
    results, folder = run(*settings)
    check_outputs(results, folder, 14, 9)

    network, test = Model.load(folder).network, Plan(experiment(*settings)).folds[0].full_split.test[:20]
    together = network.probabilities(network.inputs(test))
    monkeypatch.setattr("emo_ssl.data.loader.EVALUATION_BATCH_VALUES", 1)
    assert len(test) > 10
    np.testing.assert_allclose(network.probabilities(network.inputs(test)), together, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", choices("experiment"))
def test_every_experiment_runs_on_synthetic_data(run, name):
    results, _ = run(f"experiment={name}", "budget=smoke", "folds=[0]", *["data.n_subjects=10"] * ("faced" in name))
    assert results["leaky"] == name.endswith("_published")


@pytest.fixture(scope="module")
def two_flat(tmp_path_factory):
    def signal(slot):
        return layouts.noise(slot) * (np.arange(slot.n_channels) > 1)[:, None]

    return layouts.write_manifest(tmp_path_factory.mktemp("flat"), 2, trials=6, signal=signal)


@pytest.mark.parametrize("method", each_method())
def test_flat_electrodes_and_a_batch_of_one_give_no_nan(run, experiment, tmp_path, two_flat, method):
    settings = [f"method={method}", "data=manifest", f"data.root={two_flat}", "protocol=trial_split"]
    check_outputs(*run(*settings), 19, 2)

    network = Model.load(tmp_path / "run0").network
    inputs = network.inputs(Plan(experiment(*settings)).folds[0].full_split.train)
    x = gather(inputs, np.array([0]))
    loss = network.classifier.train().losses(Batch(x, torch.tensor([1]), x))["loss"]
    gradients = torch.autograd.grad(loss, list(network.classifier.parameters()), allow_unused=True)
    assert loss.isfinite() and all(gradient.isfinite().all() for gradient in gradients if gradient is not None)
