import pytest
import torch
from sklearn.cluster import KMeans
from torch.nn import functional as F
from torch.testing import assert_close

from emo_ssl.dsp.caps import DEAP, DREAMER, SEED, TEN_TWENTY
from emo_ssl.nn.capsules import margin_loss, squash
from emo_ssl.nn.losses import KMeansPrototypes, RegionPrototypes, masked_mse
from emo_ssl.nn.region_cnn import RegionAttention
from emo_ssl.nn.regions import RegionRows, five_regions
from tests.plain import bsp_net as plain


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("cap", "expected"),
    [
        (
            DEAP,
            "Fp1 AF3 F3 F7 FC5 | Fp2 AF4 F4 F8 FC6 | T7 CP5 C3 P7 | T8 CP6 C4 P8"
            " | Fz FC1 FC2 Cz CP1 CP2 P3 Pz P4 PO3 PO4 O1 Oz O2",
        ),
        (DREAMER, "AF3 F3 F7 FC5 | AF4 F4 F8 FC6 | T7 | T8 | P7 P8 O1 O2"),
        (TEN_TWENTY, "Fp1 F3 F7 | Fp2 F4 F8 | T7 C3 P7 | T8 C4 P8 | Fz Cz P3 Pz P4 O1 O2"),
        (("TP7", "FT7", "C5", "TP8", "FT8", "C6"), "TP7 FT7 C5 | TP8 FT8 C6"),  # from the paper's Table 2
        (("TP10", "AF7", "CB1", "FFC5h", "Iz"), "AF7 FFC5h | TP10 | CB1 Iz"),
    ],
)
def test_regions(cap, expected):
    assert [set(names) for names in five_regions(cap).values()] == [set(g.split()) for g in expected.split("|")]


def test_rows_are_ordered_region_by_region():
    rows = [DREAMER[electrode] for electrode in RegionRows(DREAMER).order]
    assert " ".join(rows) == "AF3 F7 F3 FC5 FC6 F4 F8 AF4 T7 T8 P7 O1 O2 P8"


def test_shuffled_regions_keep_their_sizes_and_are_saved():
    true, shuffled, loaded = RegionRows(SEED), RegionRows(SEED, shuffled=True), RegionRows(SEED, shuffled=True)
    assert shuffled.sizes == true.sizes == [8, 8, 7, 7, 32]
    assert sorted(shuffled.order.tolist()) == list(range(62))
    assert set(shuffled.order[:8].tolist()) != set(true.order[:8].tolist())
    loaded.load_state_dict(shuffled.state_dict())
    assert torch.equal(loaded.order, shuffled.order)


def test_attention_passes_nothing_between_regions():
    jacobian = torch.autograd.functional.jacobian(RegionAttention(5, 32), torch.randn(1, 5, 32))
    assert torch.equal(jacobian.abs().sum(dim=(0, 2, 3, 5)) > 0, torch.eye(5, dtype=torch.bool))


@pytest.mark.parametrize("mask_shape", [(3, 6, 1), (3, 1, 10)])
def test_reconstruction_counts_masked_positions_only(mask_shape):
    rebuilt, clean, mask = (
        torch.randn(3, 6, 10, requires_grad=True),
        torch.randn(3, 6, 10),
        torch.rand(mask_shape) < 0.6,
    )
    loss = masked_mse(rebuilt, clean, mask)
    assert_close(loss, plain.masked_mse(rebuilt, clean, mask))
    assert loss == masked_mse(rebuilt.masked_fill(~mask, 1e6), clean, mask)
    loss.backward()
    assert torch.equal(rebuilt.grad != 0, mask.expand_as(clean))


def test_prototype_loss_and_its_gradient_over_several_steps():
    contrast, expected_prototypes = RegionPrototypes(5, 8, temperature=0.1, momentum=0.9), torch.zeros(5, 8)
    for _ in range(3):
        z = torch.randn(6, 5, 8, requires_grad=True)
        loss, expected = contrast(z)["brpc"], plain.prototype_loss(z.unbind(1), expected_prototypes, 0.1, 0.9)
        assert_close(loss, expected)
        assert_close(contrast.prototypes, expected_prototypes)
        assert_close(torch.autograd.grad(loss, z), torch.autograd.grad(expected, z))


@pytest.mark.parametrize("kind", [RegionPrototypes, KMeansPrototypes])
def test_prototypes_get_no_gradient_and_move_only_in_training(kind):
    contrast = kind(5, 8, temperature=0.1, momentum=0.9)
    contrast(torch.randn(6, 5, 8, requires_grad=True))["brpc"].backward()
    assert not list(contrast.parameters()) and not contrast.prototypes.requires_grad
    trained = contrast.state_dict()["prototypes"].clone()
    contrast.eval()(torch.randn(6, 5, 8))
    assert torch.equal(contrast.prototypes, trained)


def test_steps_are_counted_until_the_task_is_solved():
    contrast = RegionPrototypes(5, 5, temperature=0.1, momentum=0)
    for z in (torch.randn(20, 5, 5), torch.randn(20, 5, 5), torch.eye(5).expand(20, 5, 5)):
        accuracy = contrast(z)["prototype_accuracy"]
    assert accuracy == 1 and contrast.unsaturated_steps == 2


def test_kmeans_finds_scikit_learns_clusters_whatever_the_regions():
    z = F.normalize(torch.eye(8)[torch.randint(3, (60, 3))] + 0.05 * torch.randn(60, 3, 8), dim=2)
    contrast = KMeansPrototypes(3, 8, temperature=0.1, momentum=0.5)
    for _ in range(30):
        contrast(z)
    centres = torch.from_numpy(KMeans(3, n_init=3, random_state=0).fit(z.flatten(0, 1).numpy()).cluster_centers_)
    assert torch.cdist(centres, contrast.prototypes).amin(dim=1).max() < 1e-3


def test_ranks_with_unequal_batches_update_as_one_process_would(monkeypatch):
    z = torch.randn(7, 5, 8)
    whole, *ranks = (RegionPrototypes(5, 8, temperature=0.1, momentum=0.9) for _ in range(3))
    whole(z)
    sent = []

    def all_reduce(totals):
        sent.append(totals.clone())
        totals.copy_(sum(sent))

    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "all_reduce", all_reduce)
    ranks[0](z[:2])
    ranks[1](z[2:])
    assert_close(ranks[1].prototypes, whole.prototypes)


def test_squash():
    s = torch.randn(4, 8) * torch.tensor([[1e-3], [0.1], [1], [100]])
    assert_close(squash(s), torch.stack([plain.squash(vector) for vector in s]))
    zero = torch.zeros(8, requires_grad=True)
    assert torch.autograd.grad(squash(zero).sum(), zero)[0].isfinite().all()


def test_margin_loss():
    lengths, label = torch.rand(40, 3), torch.randint(3, (40,))
    assert margin_loss(lengths, label, (0.1, 0.9), 0.5).item() == pytest.approx(plain.margin_loss(lengths, label))
