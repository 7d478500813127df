"""Whatever a method does, what is held out must not reach its weights or lift its score."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from emo_ssl.data.windows import UNLABELLED
from emo_ssl.runner.run_data import Fold
from tests.catalogue import each_method
from tests.layouts import Slot, noise, write_manifest

NOISE = ["experiment=gscl_deap_published", "data=noise", "method=mlp", "budget=quick", "data.seconds=30"]
SMALL = ["data.n_subjects=4", "data.cap=dreamer", "method.train.epochs=4"]
FEW, MANY = (5, 4), (7, 6)  # subjects, and trials in each of their two sessions


def test_the_published_setting_learns_pure_noise_and_is_marked(run):
    results, _ = run(*NOISE, *SMALL)
    assert results["leaky"] and results["metrics"]["window"]["accuracy"] > 0.8


@pytest.mark.parametrize("protocol", ["trial_split", "loso"])
def test_leak_free_protocols_leave_that_noise_at_chance(run, protocol):
    results, _ = run(*NOISE, *SMALL, f"protocol={protocol}", "folds=[0]")
    n_trials = results["metrics"]["trial"]["n"]
    low, high = np.array(binom.interval(0.99, n_trials, 0.5)) / n_trials
    assert not results["leaky"] and low <= results["metrics"]["window"]["accuracy"] <= high


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """A manifest with other signals, or the other label, in the trials given as (subject, session, trial)."""

    @cache
    def write(subjects, trials, other_signals, other_labels):
        def signal(slot: Slot):
            return noise(slot, seed=int((slot.subject, slot.session, slot.trial) in other_signals))

        def label(subject, trial):  # both sessions share it, so it is changed only where both are given
            is_other = all((subject, session, trial) in other_labels for session in (1, 2))
            return ("sad", "happy")[(subject + trial + is_other) % 2]

        folder = tmp_path_factory.mktemp("recordings")
        return write_manifest(folder, subjects, 4, trials=trials, sessions=2, signal=signal, label=label)

    return lambda size, signals=(), labels=(): write(*size, frozenset(signals), frozenset(labels))


def trained_weights(run, cache_dir, table, *overrides):
    """From a cache without stages, so that each of them really trains."""
    results, output = run("data=manifest", f"data.root={table}", f"cache_dir={cache_dir}", "folds=[0]", *overrides)
    return (output / "models" / "seed0_fold0" / "weights.safetensors").read_bytes(), results, output


def check_that_test_data_change_no_weight(run, tmp_path, recordings, size, *overrides):
    weights, results, output = trained_weights(run, tmp_path / "first", recordings(size), *overrides)
    first = pd.read_csv(output / "predictions.csv")
    tested = set(first[["subject", "session", "trial"]].itertuples(index=False, name=None))
    fits_on_test_signals = results["method"] == "dann" or results["config"]["protocol"]["transductive"]

    changed = recordings(size, signals=() if fits_on_test_signals else tested, labels=tested)
    other_weights, _, output = trained_weights(run, tmp_path / "second", changed, *overrides)
    assert not pd.read_csv(output / "predictions.csv").equals(first)
    assert other_weights == weights


@pytest.mark.parametrize("method", each_method())
def test_no_method_learns_from_test_signals_or_labels(run, tmp_path, recordings, method):
    check_that_test_data_change_no_weight(run, tmp_path, recordings, FEW, f"method={method}", "protocol=loso")


@pytest.mark.slow
@pytest.mark.parametrize(
    "overrides",
    [
        "method=gscl protocol=trial_split",
        "method=gscl protocol=unseen",
        "method=gscl protocol=cross_session",
        "method=gscl protocol=loso protocol.pretrain_folds=7",
        "method=gscl protocol=loso protocol.transductive=true",
        "method=mlp protocol=within_subject protocol.n_folds=3",
    ],
)
def test_no_protocol_lets_test_signals_or_labels_through(run, tmp_path, recordings, overrides):
    check_that_test_data_change_no_weight(run, tmp_path, recordings, MANY, *overrides.split())


def test_training_signals_do_change_the_weights(run, tmp_path, recordings):
    changed = recordings(FEW, signals=product([3], (1, 2), range(1, 5)))
    first, *_ = trained_weights(run, tmp_path / "first", recordings(FEW), "method=mlp", "protocol=loso")
    second, *_ = trained_weights(run, tmp_path / "second", changed, "method=mlp", "protocol=loso")
    assert first != second


@pytest.mark.parametrize("method", each_method())
def test_a_label_outside_the_drawn_share_changes_no_weight(run, tmp_path, monkeypatch, method):
    def weights(cache):
        _, output = run(f"method={method}", "label_fraction=0.3", "folds=[0]", f"cache_dir={tmp_path / cache}")
        return (output / "models" / "seed0_fold0" / "weights.safetensors").read_bytes()

    honest, draw = weights("first"), Fold.split.fget

    def draw_then_corrupt_the_rest(fold):
        """The draw is stratified, so it is made once, on the true labels."""
        drawn = fold.__dict__.setdefault("drawn", draw(fold))
        whole = fold.splits.makers[fold.index].args[0]  # the dataset's windows, of which each split is made anew
        for side in ("train", "validation"):
            withheld = getattr(drawn, side).label == UNLABELLED
            getattr(fold.full_split, side).label[withheld] = 0
            whole.label[np.isin(whole.first_row, getattr(drawn, side).first_row[withheld])] = 0
        return drawn

    monkeypatch.setattr(Fold, "split", property(draw_then_corrupt_the_rest))
    assert weights("second") == honest
