from dataclasses import replace
from itertools import permutations, product

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from emo_ssl.data.datamodules import SyntheticDataModule
from emo_ssl.data.loader import Batch
from emo_ssl.data.protocols import Loso
from emo_ssl.data.samplers import StimulusGroups
from emo_ssl.data.task import Task
from emo_ssl.dsp import caps
from emo_ssl.nn.augmentations import LearnableShuffle, crossover, pair_at_random
from emo_ssl.nn.dtw import clip_distances
from emo_ssl.nn.losses import SoftContrastiveLoss
from emo_ssl.nn.resnet import ResNet
from emo_ssl.recipes import recipe
from tests.plain import gscl as plain

TASK = Task(caps.DEAP, 128, (32, 128), ("low", "high"))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("shape", "offset"), [((8, 4, 32, 128), 0), ((3, 2, 62, 200), 0), ((5, 1, 1, 9), 4200)])
def test_dtw_is_tslearns(shape, offset):
    x = 10 * torch.randn(shape).cumsum(-1) + offset
    torch.testing.assert_close(clip_distances(x).double(), plain.clip_distances(x), rtol=1e-4, atol=0)


@pytest.mark.parametrize("distance", ["tslearn_dtw", "soft_dtw"])
def test_other_distances_find_the_delayed_copy(distance):
    x = torch.randn(3, 2, 4, 40).cumsum(-1)
    x[1] = x[0].roll(1, dims=-1)
    distances = clip_distances(x, distance)
    assert distances[0, 1] < distances[0, 2] / 2
    torch.testing.assert_close(distances, distances.T)


@pytest.mark.parametrize("settings", [(0.1, 0.5, 1.0), (0.5, 1.0, 3.0), (0.1, 0.5, 20.0)])
@pytest.mark.parametrize("resist_outliers", [False, True])
def test_loss_and_its_gradient_match_the_loop(settings, resist_outliers):
    embeddings = torch.randn(5, 2, 16, requires_grad=True)
    distances = torch.cdist(*2 * [torch.randn(5, 3) + 9 * torch.eye(5, 1)])  # the first clip is an outlier
    ours, _ = SoftContrastiveLoss(*settings, resist_outliers=resist_outliers)(embeddings, distances)
    theirs = plain.soft_loss(embeddings, distances, *settings, resist_outliers)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(loss, embeddings) for loss in (ours, theirs)))


def test_without_soft_weights_the_loss_is_nt_xent():
    embeddings = torch.randn(6, 2, 8)
    z = F.normalize(torch.cat(embeddings.unbind(1)))
    expected = F.cross_entropy((z @ z.T / 0.1).fill_diagonal_(-torch.inf), torch.arange(12).roll(6))
    for distances in (None, torch.rand(6, 6)):
        torch.testing.assert_close(SoftContrastiveLoss(0.1, 0, 1)(embeddings, distances)[0], expected)


@pytest.mark.parametrize(("method", "cap", "sfreq"), [("gscl", "deap", 128), ("gscl_seed", "seed", 200)])
def test_by_default_the_distances_matter_and_the_partner_keeps_most_of_the_target(tmp_path, method, cap, sfreq):
    shipped = recipe(method, "smoke", "method.pretrain.group_size=2", "method.pretrain.max_steps=4")
    design = {"n_subjects": 7, "n_stimuli": 16, "seconds": 4, "cap": cap, "sfreq": sfreq}
    data = SyntheticDataModule(preprocessing=shipped.preprocessing, protocol=Loso(), cache_dir=tmp_path, **design)
    stage = shipped.method.pretraining()
    contrast = stage.build(data.task).contrast
    for clips, artefact in product((8, 16, 32), (1, 5)):
        batches, _ = replace(stage, sampler=StimulusGroups(clips=clips, subjects=4)).loaders(data.split)
        gain = torch.ones(clips, 4, 1, 1)
        gain[0, 0] = artefact
        weights = torch.stack([contrast.soft_weights(clip_distances(gain * batch.x)) for batch in batches])
        partners_share = 1 / (1 + 2 * weights.sum(dim=2).mean())  # every other clip has two groups
        assert 0.5 < partners_share < 0.95
        between = weights[:, ~torch.eye(clips, dtype=torch.bool)]
        assert between.std() > between.mean()


def test_constant_weights_have_the_same_total_and_ignore_which_clips_are_alike(experiment):
    soft, constant = (
        experiment("method=gscl", f"method.pretrain.constant_weights={value}").method.stages()[0].build(TASK).contrast
        for value in (False, True)
    )
    embeddings, distances = torch.randn(6, 2, 8), torch.cdist(*2 * [torch.randn(6, 3)])
    torch.testing.assert_close(constant.soft_weights(distances).sum(), soft.soft_weights(distances).sum())
    assert not constant.soft_weights(distances).diagonal().any()
    of_other_clips = distances.roll((1, 1), (0, 1))
    torch.testing.assert_close(constant(embeddings, distances), constant(embeddings, of_other_clips))
    assert not torch.isclose(soft(embeddings, distances)[0], soft(embeddings, of_other_clips)[0], atol=0.01)


@pytest.mark.parametrize("clips", [1, 2, 4])
@pytest.mark.parametrize("constant", [False, True])
def test_too_few_or_equal_distances_give_a_finite_loss(clips, constant):
    contrast = SoftContrastiveLoss(0.1, 0.5, 20, resist_outliers=True, constant_weights=constant)
    assert contrast(torch.randn(clips, 2, 8), 1 - torch.eye(clips))[0].isfinite()


def test_partner_accuracy_counts_nearest_partners():
    embeddings = torch.eye(5)[torch.tensor([[0, 0], [1, 1], [2, 3], [3, 2]])]
    assert SoftContrastiveLoss(0.1, 0.5, 1)(embeddings, None)[1] == 0.5


def test_crossover_swaps_one_leading_stretch_within_each_pair():
    groups = torch.randn(200, 2, 2, 3, 6)
    crossed, cuts = crossover(groups), set()
    for before, after in zip(groups, crossed, strict=True):
        cuts.add(cut := int((before != after)[0, 0, 0].sum()))
        assert torch.equal(after, torch.cat([before[[1, 0], ..., :cut], before[..., cut:]], dim=-1))
    assert cuts == {2, 3, 4, 5}


def test_pairing_deals_each_clips_windows_in_every_order():
    dealt = pair_at_random(torch.arange(4).expand(500, 4) + 4 * torch.arange(500)[:, None])
    assert dealt.shape == (500, 2, 2)
    assert torch.equal(dealt // 4, torch.arange(500)[:, None, None].expand(500, 2, 2))
    assert {tuple(order) for order in (dealt.flatten(1) % 4).tolist()} == set(permutations(range(4)))


@pytest.mark.parametrize(("segments", "samples"), [(2, 128), (4, 128), (4, 203)])
def test_shuffle_is_the_hard_sort(segments, samples):
    layer, x = LearnableShuffle(segments), torch.randn(3, 5, samples)
    nn.init.normal_(layer.priority)
    nn.init.normal_(layer.fusion)
    torch.testing.assert_close(layer(x), plain.shuffle(x, layer.priority, layer.fusion))


def test_the_untrained_shuffle_erases_no_frequency():
    waves = torch.sin(2 * torch.pi * torch.arange(1, 46)[:, None] * torch.arange(128) / 128 + 1)
    shuffled = nn.Sequential(LearnableShuffle(2), LearnableShuffle(4))(waves)
    assert (shuffled.std(dim=1) > 0.6 * waves.std(dim=1)).all()


@pytest.mark.parametrize("planted", [(0, 1, 2, 3), (2, 0, 3, 1), (1, 3, 0, 2)])
def test_shuffle_learns_a_planted_order(planted):
    layer, x = LearnableShuffle(4), torch.randn(16, 2, 4, 8)
    target = (x + x[:, :, planted]).flatten(2) / 2
    optimizer = torch.optim.Adam(layer.parameters(), lr=1e-3)
    for _ in range(700):
        optimizer.zero_grad()
        F.mse_loss(layer(x.flatten(2)), target).backward()
        optimizer.step()
    assert tuple(layer.priority.argsort(descending=True).tolist()) == planted


@pytest.mark.parametrize("shape", [(32, 128), (14, 128), (62, 200), (3, 8)])
def test_encoder_and_its_gradients_match_the_plain_one(shape):
    ours, theirs, x = ResNet(4).double(), plain.Encoder(4).double(), torch.randn(6, *shape).double()
    theirs.load_state_dict(ours.state_dict())
    outputs = ours(x), theirs(x)
    torch.testing.assert_close(*outputs)
    for output in outputs:
        output.square().sum().backward()
    torch.testing.assert_close(*([weight.grad for weight in network.parameters()] for network in (ours, theirs)))


def test_published_sizes(experiment):
    pretraining, finetuning = experiment("method=gscl", "budget=paper").method.stages()
    module = pretraining.build(TASK)
    kernels = [max(layer.kernel_size) for layer in module.encoder.modules() if isinstance(layer, nn.Conv2d)]
    assert [kernel for kernel in kernels if kernel > 1] == [9, *4 * [15], *4 * [11], *4 * [7], *4 * [3]]
    assert sum(weight.numel() for weight in module.encoder.parameters()) == pytest.approx(5.4e6, rel=0.02)
    assert module.projector(module.encoder(torch.randn(2, 32, 128))).shape == (2, 4096)
    head = finetuning.build(TASK, module).head
    assert [layer.out_features for layer in head if isinstance(layer, nn.Linear)] == [512, 256, 128, 2]


@pytest.mark.parametrize("variant", ["alpha=0.5", "alpha=0", "shuffle_segments=[]", "crossover=false"])
def test_pretraining_reaches_every_weight(experiment, variant):
    module = experiment("method=gscl", f"method.pretrain.{variant}").method.stages()[0].build(TASK)
    module.losses(Batch(torch.randn(4, 4, 32, 128), torch.zeros(4, 4)))["loss"].backward()
    assert all(weight.grad.any() for name, weight in module.named_parameters() if not name.endswith("bias"))
