from functools import cache

import pytest
import torch
from torch.testing import assert_close

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp.caps import DEAP, DREAMER, SEED
from emo_ssl.errors import UserError
from emo_ssl.nn.regions import scalp_neighbours
from emo_ssl.runner.config import compose_experiment
from tests.layouts import write_seed
from tests.plain.region_transformer import PlainRegionTransformer

VARIANTS = {
    "published": {},
    "cnn": {"branches": "cnn"},
    "transformer": {"branches": "transformer"},
    "concatenation": {"branches": "concatenation"},
    "mean_fusion": {"fusion": "mean"},
    "no_region_loss": {"region_loss_weight": 0},
    "shared_weights": {"shared_weights": True},
    "flat": {"regions": "flat"},
    "shuffled": {"regions": "shuffled"},
    "neighbours": {"neighbours": 2},
}
every_variant = pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)


@cache
def published():
    return compose_experiment("method=region_transformer", "data=synthetic").method


def build(electrodes=DEAP, *, seed=0, region_loss_weight=0.5, width=8, heads=2, **network):
    """The method, narrow unless told otherwise, and its module in evaluation mode."""
    network = published().network.model_copy(update={"width": width, "heads": heads, **network})
    method = published().model_copy(update={"network": network, "region_loss_weight": region_loss_weight})
    torch.manual_seed(seed)
    task = Task(tuple(electrodes), 200, (len(electrodes), 5), ("a", "b", "c"))
    return method, method.stages()[0].build(task).eval()


def random_batch(size, electrodes=DEAP, dtype=torch.float32):
    return Batch(torch.randn(size, len(electrodes), 5, dtype=dtype), torch.arange(size) % 3)


def as_plain_state(ours, regions, take):
    """`take(parameter)` for all our parameters, under the plain network's names and in its shapes."""
    state = {name: take(parameter) for name, parameter in ours.named_parameters()}
    plain = {name.removeprefix("fusion."): state[name] for name in state if name.startswith(("fusion.", "head."))}
    for region, members in enumerate(regions):
        plain[f"region_heads.{region}.weight"] = state["region_heads.weight"][region].T
        plain[f"region_heads.{region}.bias"] = state["region_heads.bias"][region, 0]
        own = {
            name.removeprefix("encoder."): value[region % len(value)]
            for name, value in state.items()
            if name.startswith("encoder.")
        }
        n_positions = len(members) if len(next(ours.encoder.parameters())) > 1 else None
        plain |= {f"region_modules.{region}.{name}": value for name, value in as_plain_region(own, n_positions)}
    return plain


def as_plain_region(state, n_positions):
    renamed = {
        "query_key_value.": "self_attn.in_proj_",
        "cross_attention.output.": "cross_attention.out_proj.",
        "output.": "self_attn.out_proj.",
        "expand.": "linear1.",
        "contract.": "linear2.",
    }
    for name, value in state.items():
        if name == "transformer.positions":
            yield name, value[:n_positions]
        elif name == "cnn.embedding":
            yield f"{name}.weight", value.T
        elif name.startswith("cnn.depthwise"):
            yield f"{name}.weight", value.T[:, None]
        elif name == "cnn.pointwise.weight":
            yield name, value.T[..., None]
        elif name.startswith("cross_attention.query"):
            kind = name.rpartition(".")[2]
            joined = torch.cat([value, state[f"cross_attention.key_value.{kind}"]], dim=1)
            yield f"cross_attention.in_proj_{kind}", joined.T.squeeze(1)
        elif not name.startswith("cross_attention.key_value"):
            for old, new in renamed.items():
                name = name.replace(old, new)
            yield name, value.T.squeeze(1)


def plain_twin(method, ours):
    electrodes = ours.task.electrodes
    regions = [[index for index in row if index < len(electrodes)] for row in ours.encoder.layout.electrode_at.tolist()]
    forbidden = method.network.neighbours and [
        torch.from_numpy(~scalp_neighbours([electrodes[index] for index in members], method.network.neighbours))
        for members in regions
    ]
    plain = PlainRegionTransformer(regions, 5, 3, method.network, method.region_loss_weight, forbidden)
    missing, unexpected = plain.load_state_dict(as_plain_state(ours, regions, torch.detach), strict=False)
    assert not unexpected and all(".norm" in name for name in missing)
    return plain.eval()


@every_variant
def test_outputs_loss_and_gradients_match_the_plain_network(variant):
    method, ours = build(**variant)
    plain = plain_twin(method, ours).double()
    ours.double()
    batch = random_batch(4, dtype=torch.float64)
    close = {"rtol": 1e-5, "atol": 1e-6}  # the regions' averaging weights were rounded to float32

    logits, _, region_weights = plain(batch.x)
    assert_close(ours(batch.x), logits, **close)
    assert_close(ours.explain(batch.x)["region_weights"], region_weights, **close)

    loss, plain_loss = ours.losses(batch)["loss"], plain.loss(batch.x, batch.label)
    assert_close(loss, plain_loss, **close)
    (loss + plain_loss).backward()
    gradients = as_plain_state(ours, plain.regions, lambda parameter: parameter.grad)
    for name, parameter in plain.named_parameters():
        if parameter.requires_grad:
            assert_close(gradients[name], parameter.grad, **close)


def test_the_published_size_on_seed():
    method, ours = build(SEED, width=published().network.width, heads=published().network.heads)
    plain, x = plain_twin(method, ours), random_batch(2, SEED).x
    assert_close(ours(x), plain(x)[0], rtol=1e-4, atol=1e-5)
    assert ours.embed(x).shape == (2, 64)
    n_plain = sum(parameter.numel() for parameter in plain.parameters() if parameter.requires_grad)
    spare_positions = 5 * 2 * 64
    assert sum(parameter.numel() for parameter in ours.parameters()) == n_plain + spare_positions == 613_531


@pytest.mark.parametrize("branches", ["cross_attention", "transformer"])
def test_electrode_attention_is_what_the_last_attention_layer_gives_each_electrode(branches):
    method, ours = build(branches=branches)
    plain, x = plain_twin(method, ours), random_batch(3).x
    received = []

    def record(layer, inputs, output):
        received.append(layer.forward(*inputs)[1].mean(dim=1))

    for module in plain.region_modules:
        last = module.cross_attention if branches == "cross_attention" else module.transformer.layers[-1].self_attn
        last.register_forward_hook(record)
    region_weights = plain(x)[2]

    explained = ours.explain(x)
    for region, (members, attention) in enumerate(zip(plain.regions, received, strict=True)):
        assert_close(explained["electrode_attention"][:, members], attention)
        assert_close(explained["electrode_weights"][:, members], region_weights[:, [region]] * attention)


@every_variant
@pytest.mark.parametrize("electrodes", [DREAMER, ("Cz",)], ids=["14 electrodes", "one electrode"])
def test_one_flat_window_in_bf16_gives_no_nan(variant, electrodes):
    _, ours = build(electrodes, **variant)
    batch = Batch(torch.full((1, len(electrodes), 5), -7.8), torch.tensor([0]))
    ours.standardize.fit([batch.x])
    with torch.autocast("cpu", torch.bfloat16):
        loss = ours.train().losses(batch)["loss"]
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in ours.parameters())
    assert_close(ours.eval().explain(batch.x)["electrode_weights"].sum(), torch.tensor(1.0))


def test_a_prediction_does_not_depend_on_its_batch():
    _, ours = build()
    x = random_batch(5).x
    assert_close(ours(x), torch.cat([ours(window[None]) for window in x]))


def test_the_weights_hold_the_shuffled_regions():
    saved, loaded = (build(regions="shuffled", neighbours=2, seed=seed)[1] for seed in (0, 1))
    assert not torch.equal(saved.encoder.layout.electrode_at, loaded.encoder.layout.electrode_at)
    loaded.load_state_dict(saved.state_dict())
    x = random_batch(2).x
    assert_close(loaded.explain(x), saved.explain(x), rtol=0, atol=0)


def test_a_step_never_reads_a_value_back_from_the_device():
    ours = build()[1].train().to("meta")  # meta tensors have no values to read
    ours.losses(Batch(*(tensor.to("meta") for tensor in random_batch(4)[:2])))["loss"].backward()


@pytest.mark.parametrize(
    ("overrides", "remedy"),
    [(["heads=5"], "multiple of heads"), (["kernels=[4]"], "odd"), (["branches=cnn", "neighbours=3"], "=null")],
)
def test_impossible_settings_are_refused(experiment, overrides, remedy):
    with pytest.raises(UserError, match=remedy):
        experiment("method=region_transformer", *(f"method.network.{override}" for override in overrides))


def test_the_seed_experiment_runs_on_distributed_features(run, tmp_path):
    root = write_seed(tmp_path, subjects=1, sessions=1, features=True)
    _, folder = run(
        "experiment=region_transformer_seed", "data=seed", f"data.root={root}", "data.features=de_LDS", "folds=[0]"
    )
    header, *rows = (line.split(",") for line in (folder / "predictions.csv").read_text().splitlines())
    assert {int(row[header.index("trial")]) for row in rows} == set(range(10, 16))
