import numpy as np
import pytest
import torch
from scipy import stats

from emo_ssl import Model
from emo_ssl.data.alignment import align
from emo_ssl.data.building import open_store
from emo_ssl.data.loader import gather
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.nn.augmentations import blur_subjects
from emo_ssl.readers.synthetic import Synthetic
from emo_ssl.runner.plan import Plan

READER = Synthetic(n_subjects=2, n_sessions=2, n_stimuli=3, seconds=6, extra_seconds=2)


def whitened(rows):
    """The direction that the average reference empties stays empty."""
    left, spreads, right = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
    kept = spreads > 1e-5 * spreads[0]
    assert kept.sum() == rows.shape[1] - 1
    return np.sqrt(len(rows)) * left[:, kept] @ right[kept]


@pytest.mark.parametrize(
    ("alignment", "features", "expected"),
    [("zscore", "signals", stats.zscore), ("zscore", "de", stats.zscore), ("euclidean", "signals", whitened)],
)
def test_each_session_is_aligned_on_its_own(tmp_path, alignment, features, expected):
    store = open_store(READER, Preprocessing(band=(4, 45), features=features), tmp_path)
    aligned = align(store, alignment)
    aligned.release_pages()  # what was written must outlive that
    session_of_row = np.repeat(store.trials["subject"] + store.trials["session"], store.trials["n_rows"]).to_numpy()
    for session in set(session_of_row):
        before, after = (
            each.rows[session_of_row == session].reshape(
                -1, 14 * (len(store.preprocessing.bands) if features == "de" else 1)
            )
            for each in (store, aligned)
        )
        np.testing.assert_allclose(after, expected(before.astype(float)), atol=0.03)
    assert not set(aligned.trials["digest"]) & set(store.trials["digest"])


def test_an_embedding_is_standardised_within_each_session(run, experiment):
    settings = ["method=de_linear", "data.n_sessions=2", "folds=[0]", "alignment=embedding"]
    results, folder = run(*settings)
    test = Plan(experiment(*settings)).folds[0].full_split.test
    features, entropy = Model.load(folder).network.inputs(test).features, gather(test, np.arange(len(test))).numpy()
    for session in (test.code("session") == each for each in set(test.code("session"))):
        np.testing.assert_allclose(features[session], stats.zscore(entropy[session]).reshape(-1, 70), atol=0.05)
    assert (results["adaptation"], results["leaky"]) == ("unlabelled", False)


@pytest.mark.parametrize("kind", ["signals", "de", "learned"])
def test_blurring_never_mixes_classes(kind):
    torch.manual_seed(0)
    label = torch.arange(60) % 3
    x = 100 * torch.eye(3)[label][..., None] * (1 + torch.rand(60, 1, 8))  # each class has its own electrode
    blurred = blur_subjects(x, label, kind)
    assert torch.equal(blurred.abs() > 10, x > 0) and not torch.allclose(blurred, x)
