import random
from functools import cache

import pytest
import torch
from torch.testing import assert_close

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp.caps import DEAP, DREAMER, SEED
from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.methods.bsp_net.modules import as_rows
from emo_ssl.runner.config import compose_experiment
from emo_ssl.runner.plan import Plan
from tests.plain import bsp_net as plain

VARIANTS = [
    "method.pretrain.mbrm_weight=0",
    "method.pretrain.brpc_weight=0",
    "method.pretrain.mask=time_block",
    "method.pretrain.mask=electrodes",
    "method.pretrain.prototypes=kmeans",
    "method.pretrain.augment.always_mask_first=true",
    "method.pretrain.augment.mask_rate=0.9",
    "method.encoder.attention=false",
    "method.encoder.shuffled_regions=true",
    "method.finetune.head=plain",
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    random.seed(0)


@cache
def method(*overrides):
    return compose_experiment("method=bsp_net", "data=synthetic", "budget=smoke", *overrides).method


def build(*overrides, cap=DREAMER, n_samples=64, n_classes=2):
    """The pretraining module, and the classifier that shares its encoder."""
    task = Task(cap, 128, (len(cap), n_samples), tuple(map(str, range(n_classes))))
    pretraining = method(*overrides).pretraining().build(task)
    return pretraining, method(*overrides).finetuning().build(task, pretraining)


def batch_for(module, size):
    return Batch(torch.randn(size, *module.task.shape), torch.arange(size) % 2)


def millions(module):
    return sum(parameter.numel() for parameter in module.parameters()) / 1e6


def assert_trains(module, batch, bf16=False):
    module.zero_grad()
    with torch.autocast("cpu", enabled=bf16):
        values = module.losses(batch)
    values["loss"].backward()
    assert all(value.isfinite() for value in values.values())
    # Every parameter takes part, as DistributedDataParallel requires.
    assert all(parameter.grad.isfinite().all() for parameter in module.parameters())


def test_shapes_are_those_of_table_1():
    pretraining, classifier = build("budget=paper", cap=DEAP, n_samples=256)
    x = torch.randn(1, 32, 256)
    with torch.no_grad():
        features = pretraining.encoder.backbone.weighted_map(x)
        summaries = pretraining.encoder.backbone.region_summaries(features)
        assert pretraining.augment(x).x.shape == (2, 1, 32, 256)
        assert features.shape == (1, 32, 32, 256) and features.is_contiguous()  # channels stayed last
        assert pretraining.decoder(features).shape == (1, 32, 256)
        assert summaries.shape == (1, 5, 512)
        assert pretraining.projector(summaries).shape == (1, 5, 128)
        assert classifier.head.primary_capsules(features).shape == (1, 1024, 8)
        assert classifier.head(features).shape == (1, 2, 16)


def test_parameter_counts_are_the_published_ones():
    pretraining, classifier = build("budget=paper", cap=DEAP, n_samples=256)
    _, with_plain_head = build("budget=paper", "method.finetune.head=plain", cap=DEAP, n_samples=256)
    published = {
        pretraining.encoder.backbone.trunk: 1.30,
        pretraining.encoder.backbone.attention: 0.18,
        pretraining.encoder: 1.49,
        pretraining.decoder: 0.55,
        pretraining.projector: 0.12,
        pretraining: 2.15,
        classifier.head: 0.65,
        classifier: 2.14,
        with_plain_head.head: 0.05,
        with_plain_head: 1.54,
    }
    assert list(map(millions, published)) == pytest.approx(list(published.values()), rel=0.15)


@pytest.mark.parametrize("overrides", [(), ("method.pretrain.augment.always_mask_first=true",)])
def test_pretraining_equals_the_plain_version(overrides):
    module, _ = build(*overrides, n_samples=60)
    reference, batch = plain.Pretraining(module), batch_for(module, 5)
    clean = as_rows(module.encoder, batch.x)
    with torch.random.fork_rng():
        views = module.augment(clean)
    reused = [window < views.n_masked for window in range(5)]
    loss, expected = module.losses(batch)["loss"], reference.loss(clean, *views.x, views.region_mask, reused)
    assert_close(loss, expected)
    assert_close(
        torch.autograd.grad(loss, list(module.parameters())),
        torch.autograd.grad(expected, list(reference.module.parameters())),
        atol=1e-4,
        rtol=1e-3,
    )


def test_the_plain_step_trains():
    module, _ = build()
    reference = plain.Pretraining(module)
    reference.batch_loss(batch_for(module, 8).x).backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in reference.module.parameters())


@pytest.mark.parametrize(
    ("overrides", "passes"),
    [
        ((), 2.6),
        (("method.pretrain.augment.always_mask_first=true",), 2),
        (("method.pretrain.mask=time_block",), 3),
        (("method.pretrain.mbrm_weight=0",), 2),
        (("method.pretrain.brpc_weight=0",), 1),
    ],
)
def test_no_input_is_encoded_needlessly(overrides, passes):
    module, _ = build(*overrides)
    sizes = []
    module.encoder.backbone.trunk.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    module.losses(batch_for(module, 10))
    assert sizes == [10 * passes]


@pytest.mark.parametrize("overrides", [(), *((variant,) for variant in VARIANTS[1:4])])
def test_the_decoder_sees_nothing_of_what_it_must_rebuild(overrides):
    module, _ = build(*overrides)
    # With identities for the network, a masked value comes back as zero, for an error of its square.
    module.encoder.backbone.weighted_map = lambda x, present: x.unsqueeze(3).expand(-1, -1, -1, 16)
    module.decoder.forward = lambda features: features[..., 0]
    signs = torch.randn(10, *module.task.shape).sign()
    assert module.losses(Batch(signs, torch.zeros(10)))["mbrm"].item() == pytest.approx(1)


def test_routing_equals_the_plain_version():
    _, classifier = build(n_classes=3)
    head, features = classifier.head, 20 * torch.randn(2, 14, 8, 16)
    head.weight.data *= 3  # long votes, so that the rounds differ
    expected = [plain.class_capsules(primary, head.weight, rounds=3) for primary in head.primary_capsules(features)]
    assert_close(head(features), torch.stack(expected))


@pytest.mark.parametrize("overrides", [(), ("method.finetune.head=plain",)])
def test_predictions_do_not_depend_on_the_batch(overrides):
    classifier = build(*overrides)[1].eval()
    x = batch_for(classifier, 4).x
    assert_close(classifier.probabilities(x), torch.cat([classifier.probabilities(one[None]) for one in x]))


def test_probabilities_are_shares_of_the_capsule_lengths():
    classifier = build(n_classes=3)[1].eval()
    x = batch_for(classifier, 4).x
    lengths = classifier.lengths(x)
    assert_close(classifier.probabilities(x), lengths / lengths.sum(dim=1, keepdim=True))


def test_each_electrode_is_explained_by_its_regions_weight():
    classifier = build()[1].eval()
    explained = classifier.explain(batch_for(classifier, 2).x)
    region_of_electrode = [0, 0, 0, 0, 2, 4, 4, 4, 4, 3, 1, 1, 1, 1]
    assert_close(explained["electrode_weights"], explained["region_weights"][:, region_of_electrode])


@pytest.mark.parametrize("overrides", [(), *((variant,) for variant in VARIANTS)], ids=str)
def test_every_variant_survives_flat_electrodes_one_window_and_bf16(overrides):
    for module in build(*overrides):
        batch = batch_for(module, 4)
        batch.x[:, :4] = 0  # a whole region
        batch.x[0] = 0
        assert_trains(module, batch)
        assert_trains(module, batch, bf16=True)
        assert_trains(module, Batch(batch.x[:1], batch.label[:1]))


@pytest.mark.parametrize(
    ("cap", "n_samples", "n_classes"), [(SEED, 200, 9), (("Fp1", "Fp2"), 8, 2), (("Cz", "T7", "O1"), 125, 3)]
)
def test_sizes_follow_the_task(cap, n_samples, n_classes):
    pretraining, classifier = build(cap=cap, n_samples=n_samples, n_classes=n_classes)
    batch = batch_for(classifier, 3)
    assert_trains(pretraining, batch)
    assert_trains(classifier, batch)
    assert classifier(batch.x).shape == (3, n_classes)


@pytest.mark.parametrize("overrides", [(), ("method.pretrain.prototypes=kmeans",)])
def test_no_step_reads_a_value_on_the_host(overrides):
    for module in build(*overrides):
        batch = Batch(*(tensor.to("meta") for tensor in batch_for(module, 5)[:2]))  # meta tensors have no values
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
            assert module.to("meta").losses(batch)["loss"].is_meta


def test_one_region_cannot_be_pretrained_on():
    with pytest.raises(UserError, match=r"Cz, O1.*parieto-central.*training=scratch"):
        build(cap=("Cz", "O1"))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (("method.pretrain.mbrm_weight=0", "method.pretrain.brpc_weight=0"), "training=scratch"),
        (("method.finetune.capsules.planes=12",), "multiple of primary_size"),
        (("method.pretrain.augment.snr_db=[25,20]",), "snr_db.*lowest value first"),
    ],
)
def test_bad_settings_name_the_remedy(overrides, message):
    with pytest.raises(UserError, match=message):
        method(*overrides)


@pytest.mark.parametrize("dataset", ["deap", "dreamer"])
def test_the_experiments_leave_one_subject_out(dataset):
    composed = compose_experiment(f"experiment=bsp_net_{dataset}", "data.root=somewhere")
    assert (composed.method.name(), composed.data.name(), composed.protocol.name()) == ("bsp_net", dataset, "loso")


def test_one_pretraining_serves_every_head_target_and_label_fraction(experiment):
    def keys(*overrides):
        plan = Plan(experiment("method=bsp_net", "data.target=valence", *overrides))
        return plan.keys(plan.folds[0])

    changes = ("method.finetune.head=plain", "data.target=arousal", "label_fraction=0.5")
    pretrainings, classifiers = zip(keys(), *map(keys, changes), strict=True)
    assert len(set(pretrainings)) == 1 and len(set(classifiers)) == 4


def test_a_run_saves_a_model_with_its_own_shuffled_regions(run):
    _, folder = run("method=bsp_net", "folds=[0]", "method.encoder.shuffled_regions=true")
    first, second = (Model.load(folder / "models" / "seed0_fold0").network.classifier for _ in range(2))
    x = batch_for(first, 2).x
    assert torch.equal(first.probabilities(x), second.probabilities(x))
