import pickle
from collections import Counter
from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from emo_ssl import recipe
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.loader import EpochSampler, Loader, Placement
from emo_ssl.data.samplers import Shuffled, StimulusGroups
from emo_ssl.data.sources import every_site, open_together, pooled, train_and_validation
from emo_ssl.dsp.caps import DEAP, DREAMER, TEN_TWENTY
from emo_ssl.dsp.electrodes import cap_matrix, directions
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.methods.hyperbolic.sampler import SubjectPairs
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import fit_scaling
from emo_ssl.readers.synthetic import Synthetic

BACK = ("O1", "Oz", "O2", "POz")
READERS = {
    "large": Synthetic(n_subjects=8, n_stimuli=8, seconds=4, cap="10-20", sfreq=200),
    "small": Synthetic(n_subjects=4, n_stimuli=4, seconds=4, cap="dreamer", seed=1),
    "back": Synthetic(n_subjects=4, n_stimuli=4, seconds=4, cap=BACK, sfreq=256, seed=2),
}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return open_together(READERS, Preprocessing(), tmp_path_factory.mktemp("cache"))


def pool_of(stores, balance=0.5):
    cap = every_site(list(stores.values()))
    return pooled({name: Dataset.of(READERS[name], store.as_cap(cap)) for name, store in stores.items()}, balance)


def sources_of(windows, index):
    return {subject.partition(":")[0] for subject in windows[index.ravel()].table()["subject"]}


def test_sites_within_reach_follow_a_smooth_field_and_the_others_are_masked():
    def field(cap):
        return directions(cap) @ [1, 2, 3]

    np.testing.assert_allclose(cap_matrix(DEAP, TEN_TWENTY) @ field(TEN_TWENTY), field(DEAP), atol=0.1)
    rows = dict(zip(DEAP, cap_matrix(DEAP, DREAMER), strict=True))
    assert all(rows[name].tolist() == [name == other for other in DREAMER] for name in DREAMER)
    assert not any(rows[name].any() for name in ("Cz", "Pz", "CP1", "C3"))
    assert np.count_nonzero(rows["Oz"]) > 1
    assert not cap_matrix(["Oz"], ["O1"]).any()


def test_a_cap_with_nothing_in_reach_is_refused(stores):
    with pytest.raises(UserError, match="too far from all of the network's"):
        stores["back"].as_cap(["Fp1", "Fp2"])


@pytest.mark.parametrize("resident", [False, True])
def test_batches_hold_each_sources_own_rows_at_the_lowest_rate(stores, resident):
    windows = pickle.loads(pickle.dumps(pool_of(stores).windows))
    assert windows.store.rows.nbytes == 0 and {store.preprocessing.rate for store in stores.values()} == {128}
    cap, loader = (
        windows.store.electrodes,
        Loader(windows, Shuffled(batch_size=16), placement=Placement(resident=resident)),
    )
    assert sorted(np.concatenate(loader.steps)) == list(range(len(windows)))
    for index, batch in zip(loader.steps, loader, strict=True):
        (name,), (place, *_) = sources_of(windows, index), windows[index].table().itertuples()
        store, matrix = stores[name], cap_matrix(cap, stores[name].electrodes)
        trial = (store.trials["subject"] == place.subject[-2:]) & (store.trials["number"] == place.trial)
        rows = store.read(store.first_row[trial][0] + round(128 * place.start_s), 128)
        np.testing.assert_allclose(batch.x[0], matrix @ rows.T, atol=1e-3)
        present = torch.ones(len(cap), dtype=bool) if batch.present is None else batch.present
        assert present.tolist() == matrix.any(axis=1).tolist()


@pytest.mark.parametrize(("balance", "steps"), [(0, (64, 16, 16)), (0.5, (48, 24, 24)), (1, (32, 32, 32))])
def test_sources_are_weighted_throughout_the_epoch(stores, balance, steps):
    windows = pool_of(stores, balance).windows
    drawn = [sources_of(windows, index).pop() for index in EpochSampler(windows, Shuffled(batch_size=4), 0)]
    assert Counter(drawn) == dict(zip(READERS, steps, strict=True))
    assert abs(drawn[:24].count("large") - steps[0] / 4) <= 2


@settings(max_examples=10)
@given(st.sampled_from([StimulusGroups(clips=3, subjects=2), SubjectPairs(clips=3)]), st.integers(0, 1000))
def test_groups_and_pairs_stay_inside_one_source(stores, sampler, seed):
    """All three name their subjects and stimuli alike."""
    train, validation = train_and_validation(pool_of(stores), 0.2, seed)
    assert not set(train.code("subject")) & set(validation.code("subject"))
    assert sources_of(validation, np.arange(len(validation))) == set(READERS)
    drawn = [sources_of(train, index) for index in EpochSampler(train, sampler, seed)]
    assert set(map(len, drawn)) == {1} and set().union(*drawn) == set(READERS)


def test_a_source_that_cannot_serve_is_named(stores):
    with pytest.raises(UserError, match="in small, it compares 6 subjects"):
        EpochSampler(pool_of(stores).windows, StimulusGroups(clips=2, subjects=6), 0)


def test_the_same_recordings_in_two_sources_are_refused(tmp_path):
    readers = {name: Synthetic(n_subjects=n, n_stimuli=3, seconds=2) for name, n in (("a", 1), ("b", 2))}
    datasets = {name: Dataset.of(each, open_store(each, Preprocessing(), tmp_path)) for name, each in readers.items()}
    with pytest.raises(UserError, match="a and b share recordings"):
        pooled(datasets, 0.5)


def test_masked_sites_stay_out_of_the_input_scaling(stores):
    windows = pool_of({name: stores[name] for name in ("large", "back")}).windows
    fit_scaling(layer := Standardize((len(windows.store.electrodes), 1)), windows)
    site = windows.store.electrodes.index("Fp1")
    rms = np.sqrt(np.square(stores["large"].rows[:, 0]).mean())
    assert layer.std[site].item() == pytest.approx(rms, rel=1e-4)
    assert layer(torch.zeros(1, *windows.shape))[0, site].abs().max() == 0


def test_masked_sites_stay_out_of_bsp_nets_losses(stores):
    dataset = pool_of(stores)
    torch.manual_seed(0)
    module = recipe("bsp_net", "smoke").method.pretraining().build(dataset.task)
    batch = next(Loader(dataset.windows).batches([np.arange(len(dataset.windows))[-16:]]))  # of the back of the head
    outputs = {}

    def keep(layer, inputs, output):
        output.retain_grad()
        outputs[layer] = output

    for layer in (module.decoder, module.projector):
        layer.register_forward_hook(keep)
    loss = module.losses(batch)["loss"]
    loss.backward()
    regions = module.encoder.backbone.regions
    rows = batch.present[regions.order]
    has_electrode = regions.membership[rows].any(dim=0)
    assert loss.isfinite() and not has_electrode.all()
    assert torch.equal(outputs[module.decoder].grad.any(dim=2).any(dim=0), rows)
    assert torch.equal(outputs[module.projector].grad.any(dim=2).any(dim=0), has_electrode)
    assert torch.equal(module.contrast.prototypes.any(dim=1), has_electrode)


def test_masked_sites_stay_out_of_region_pooling(stores):
    """What the trunk makes of a masked site changes nothing in its region, in pretraining or afterwards."""
    dataset, method = pool_of(stores), recipe("bsp_net", "smoke").method
    batch = next(Loader(dataset.windows).batches([np.arange(len(dataset.windows))[-16:]]))
    torch.manual_seed(0)
    pretraining = method.pretraining().build(dataset.task)
    classifier = method.finetuning().build(dataset.task, pretraining).eval()
    regions = pretraining.encoder.backbone.regions
    rows = batch.present[regions.order]
    has_electrode = regions.membership[rows].any(dim=0)
    assert (regions.membership[~rows].any(dim=0) & has_electrode).any()

    def outputs(offset):
        for module in (pretraining, classifier):
            trunk = module.encoder.backbone.trunk
            trunk.feature_map = lambda x, t=trunk: type(t).feature_map(t, x) + offset * ~rows[:, None, None]
        torch.manual_seed(0)
        embedding = classifier.encoder(batch.x).unflatten(1, (len(regions), -1))[:, has_electrode]
        return embedding, classifier.feature_map(batch.x)[:, rows], deepcopy(pretraining).losses(batch)["brpc"]

    torch.testing.assert_close(outputs(0), outputs(50))
