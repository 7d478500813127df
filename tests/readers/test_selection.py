import numpy as np
import pytest

from emo_ssl.data.building import open_store
from emo_ssl.readers.deap import DEAP
from emo_ssl.readers.dreamer import DREAMER
from emo_ssl.readers.faced import FACED
from emo_ssl.readers.manifest import Manifest
from emo_ssl.readers.mped import MPED
from emo_ssl.readers.seed import SEED
from emo_ssl.readers.seed_v import SEED_V
from emo_ssl.readers.synthetic import Synthetic
from tests import layouts
from tests.readers.reading import read_all, refusal

WRITERS = {
    DEAP: lambda folder: layouts.write_deap(folder, seconds=1),
    DREAMER: lambda folder: layouts.write_dreamer(folder, seconds=1),
    SEED: lambda folder: layouts.write_seed(folder, sessions=1, features=True),
    SEED_V: lambda folder: layouts.write_seed_v(folder, sessions=1),
    FACED: layouts.write_faced,
    MPED: layouts.write_mped,
    Manifest: lambda folder: layouts.write_manifest(folder, 2, 1, trials=2),
}


@pytest.fixture(scope="module", params=[*WRITERS, Synthetic], ids=lambda reader: reader.name())
def reader(request, tmp_path_factory):
    """Makes a reader of two subjects from its settings."""
    kind = request.param
    own = {"n_subjects": 2, "n_stimuli": 3, "seconds": 1}
    if kind in WRITERS:
        own = {"root": WRITERS[kind](tmp_path_factory.mktemp("data"))} | (
            {"features": "de_LDS"} if kind is SEED else {}
        )
    return lambda **settings: kind(**own, **settings)


def test_every_dataset_keeps_the_chosen_electrodes_and_subjects(reader):
    whole, part = read_all(reader()), read_all(reader(electrodes=["o2", "T3"], exclude_subjects=["001"]))
    assert sorted(part.catalog.electrodes) == ["O2", "T7"]
    rows = [whole.catalog.electrodes.index(name) for name in part.catalog.electrodes]
    for kept, original in zip(part.trials, [trial for trial in whole.trials if int(trial.subject) == 2], strict=True):
        np.testing.assert_array_equal(kept.signal, original.signal[rows])
        if original.baseline is not None:
            np.testing.assert_array_equal(kept.baseline, original.baseline[rows])
    assert "Subjects left out: 001" in part.notes


def test_a_name_that_is_not_in_the_data_is_refused(reader):
    assert "data.exclude_subjects names 3, who is not" in refusal(reader(exclude_subjects=[1, 3]))
    assert "every subject" in refusal(reader(exclude_subjects=[1, 2]))
    assert "data.electrodes names Cx" in refusal(reader(electrodes=["O1", "Cx"]))


def test_an_excluded_subjects_damaged_file_is_not_read(experiment, tmp_path):
    root = layouts.write_deap(tmp_path / "deap", seconds=1)
    next(root.rglob("s02.dat")).write_bytes(b"damaged")
    composed = experiment("data=deap", f"data.root={root}", "data.exclude_subjects=2", "data.electrodes=[F4,F3]")
    store = open_store(composed.data, composed.preprocessing, composed.cache_dir)
    assert (set(store.trials["subject"]), store.electrodes, store.rows.shape[1]) == ({"1"}, ("F3", "F4"), 2)
