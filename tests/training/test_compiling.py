"""compile=auto, with backends that only count or fail, and a CPU that stands in for a card."""

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd

from emo_ssl import UserError, recipe
from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp import caps
from emo_ssl.evaluation.results import HISTORY, PREDICTIONS
from emo_ssl.methods.baselines.modules import MLPClassifier
from emo_ssl.methods.modules import StageModule
from emo_ssl.runner.memory import fit_into, workloads_of
from emo_ssl.runner.plan import Plan
from emo_ssl.training import callbacks, compiling, stage
from emo_ssl.training.compiling import FEWEST_STEPS, MOST_GRAPH_BYTES, Workload, choose_compilation
from emo_ssl.training.precision import choose_tf32

CUDA = torch.device("cuda")
TWO_FOLDS = ["method=mlp", "protocol=subject_kfold", "folds=[0,4]", "launcher=serial", "method.train.epochs=3"]


@pytest.fixture
def use_backend(monkeypatch):
    real = torch.compile

    def use(backend):
        monkeypatch.setattr(
            torch, "compile", lambda code, fullgraph, **_: real(code, fullgraph=fullgraph, backend=backend)
        )

    monkeypatch.setattr(compiling, "_failures", {})
    yield use
    compiling._compiled_losses.cache_clear()
    torch.compiler.reset()


@pytest.fixture
def as_on_a_card(monkeypatch):
    monkeypatch.setattr(compiling, "FEWEST_STEPS", 0)
    monkeypatch.setattr(stage, "choose_compilation", lambda *given: choose_compilation(*given[:-1], CUDA))


def outputs(folder):
    return [path.read_bytes() for path in (folder / PREDICTIONS, *sorted(folder.glob(f"models/*/{HISTORY}")))]


def used(results, key):
    return [fold["training"]["classify"][key] for fold in results["folds"]]


@pytest.mark.parametrize(
    ("settings", "workload", "device", "expected"),
    [
        ("", (FEWEST_STEPS, MOST_GRAPH_BYTES), "cuda", "graphs"),
        ("", (FEWEST_STEPS, MOST_GRAPH_BYTES + 1), "cuda", "kernels"),
        ("", (FEWEST_STEPS - 1, 0), "cuda", None),
        ("", (FEWEST_STEPS, 0), "cpu", None),
        ("", (FEWEST_STEPS, 0), "mps", None),
        ("devices=2", (FEWEST_STEPS, 0), "cuda", None),
        ("recompute=true", (FEWEST_STEPS, 0), "cuda", None),
        ("compile=false", (FEWEST_STEPS, 0), "cuda", None),
        ("trainer.accumulate_grad_batches=2", (FEWEST_STEPS, 0), "cuda", "kernels"),
        ("compile=true", (1, 0), "cuda", "graphs"),
        ("compile=true devices=2", (1, 0), "cuda", "kernels"),
        ("compile=true", (1, 0), "cpu", "kernels"),
    ],
)
def test_what_is_compiled(experiment, settings, workload, device, expected):
    composed = experiment("method=gscl", *settings.split())
    pretraining = composed.method.stages()[0]
    module = pretraining.build(Task(caps.DEAP, 128, (32, 128), ()))
    chosen = choose_compilation(pretraining, module, composed, Workload(*workload), torch.device(device))
    assert (chosen and ("graphs" if chosen.cuda_graphs else "kernels")) == expected


@pytest.mark.parametrize(
    ("launcher", "expected"), [("launcher=serial", [2, 8]), ("launcher.workers=3", [1, 3]), ("launcher=slurm", [1, 1])]
)
def test_the_folds_of_one_process_count_and_a_shared_pretraining_once(experiment, launcher, expected):
    plan = Plan(experiment("method=gscl", "protocol=loso", "protocol.pretrain_folds=2", launcher))
    workloads = workloads_of(plan, fit_into(2**40, plan, plan.folds[0], torch.device("cpu")))
    assert [each.steps for each in workloads.values()] == [2 * 2 * n_folds for n_folds in expected]  # epochs, steps
    assert all(each.peak_bytes > 0 for each in workloads.values())


def test_folds_with_other_batch_sizes_share_one_compilation(run, tmp_path, monkeypatch, use_backend, request):
    settings = [*TWO_FOLDS, "method.train.batch_size=100"]
    expected = run(*settings, f"cache_dir={tmp_path / 'other'}")
    request.getfixturevalue("as_on_a_card")
    graphs, sizes, step = [], set(), StageModule._step
    use_backend(lambda graph, _: graphs.append(graph) or graph)
    monkeypatch.setattr(
        StageModule, "_step", lambda *given: (given[1] == "train" and sizes.add(len(given[2].x))) or step(*given)
    )
    results, folder = run(*settings)
    assert len(graphs) == 1 and len(sizes) > 1 and outputs(folder) == outputs(expected[1])
    assert used(results, "compiled") == [True, True] and used(expected[0], "compiled") == [False, False]


def no_triton(graph, inputs):
    raise RuntimeError("Cannot find a working triton installation.\nAnd many further lines.")


def a_fifth_too_steep(graph, inputs):
    return lambda *inputs: [None if gradient is None else 1.2 * gradient for gradient in graph(*inputs)]


def out_of_memory_in_the_second_epoch(graph, inputs):
    calls = iter(range(100))

    def step(*inputs):
        if next(calls) == 6:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return graph(*inputs)

    return step


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "checkpoint_every_s"),
    [
        (no_triton, 0),
        (aot_autograd(fw_compiler=lambda graph, _: graph, bw_compiler=no_triton), 0),
        (aot_autograd(fw_compiler=lambda graph, _: graph, bw_compiler=a_fifth_too_steep), 0),
        (out_of_memory_in_the_second_epoch, 0),
        (out_of_memory_in_the_second_epoch, 1000),
    ],
    ids=["forward", "backward", "wrong gradient", "after a checkpoint", "before one"],
)
def test_auto_falls_back_with_one_message_and_the_same_result(
    run, tmp_path, monkeypatch, capsys, use_backend, request, backend, checkpoint_every_s
):
    _, expected = run(*TWO_FOLDS, f"cache_dir={tmp_path / 'other'}")
    request.getfixturevalue("as_on_a_card")
    monkeypatch.setattr(callbacks, "CHECKPOINT_EVERY_S", checkpoint_every_s)
    use_backend(backend)
    results, folder = run(*TWO_FOLDS)
    said = capsys.readouterr().out
    assert said.count("it goes on uncompiled") == 1 and "further lines" not in said
    assert outputs(folder) == outputs(expected) and used(results, "compiled") == [False, False]


def test_true_does_not_fall_back(run, use_backend):
    use_backend(no_triton)
    with pytest.raises(UserError, match=r"working triton.*Set compile=false"):
        run(*TWO_FOLDS, "compile=true")


@pytest.mark.parametrize(("precision", "expected"), [("auto", True), ("bf16", True), ("float32", False)])
def test_a_card_trains_in_tf32_unless_float32_is_asked_for(run, monkeypatch, precision, expected):
    seen, forward = {}, MLPClassifier.forward

    def noting(module, x):
        is_fitting = module._trainer is not None and not module.trainer.state.finished
        seen[is_fitting] = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
        return forward(module, x)

    monkeypatch.setattr(MLPClassifier, "forward", noting)
    monkeypatch.setattr(stage, "choose_tf32", lambda *given: choose_tf32(*given[:-1], CUDA))
    monkeypatch.setattr(torch.cuda, "is_tf32_supported", lambda: True)
    results, _ = run("method=mlp", "folds=[0]", f"precision={precision}")
    assert seen == {True: (expected, expected), False: (False, False)} and used(results, "tf32") == [expected]
    assert (torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32) == (False, True)


def test_signals_that_ride_on_an_offset_keep_out_of_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_tf32_supported", lambda: True)
    module = recipe("mlp", "smoke").method.stages()[0].build(Task(caps.DEAP, 128, (32, 128), ("a", "b")))
    x, label = 20 * torch.randn(8, 32, 128, generator=torch.Generator().manual_seed(0)), torch.zeros(8)
    assert [choose_tf32("auto", module, [Batch(x + offset, label)], CUDA) for offset in (50, 4000)] == [True, False]
