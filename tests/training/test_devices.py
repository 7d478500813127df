"""The GPU path, as far as a CPU, the meta device and mocks can follow it."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from emo_ssl import Model, UserError
from emo_ssl.data.loader import Loader, Placement
from emo_ssl.data.samplers import StimulusGroups
from emo_ssl.inference.network import task_after, transformed
from emo_ssl.methods.base import Training
from emo_ssl.methods.modules import StageModule
from emo_ssl.runner.devices import device_for
from emo_ssl.runner.plan import Plan
from tests.catalogue import METHODS, each_method

CPU, META = torch.device("cpu"), torch.device("meta")
# These compute their features on the CPU, and take no step that would be compiled.
ON_DEVICE = [name for name in METHODS if name not in ("auto", "riemann", "spectrum_linear")]


def steps_of(plan, device):
    """Each trained stage's module, built on the one before it, with a first batch on `device`."""
    split, task, module = plan.folds[0].full_split, plan.data.dataset.task, None
    for stage in plan.stages:
        module = stage.build(task, module)
        if isinstance(stage, Training):
            loader = plan.loaders(stage, split, 0)[0]
            loader.placement = Placement(device, resident=True, derive=module.derivation())
            yield module, next(iter(loader))
        else:
            split = replace(split, train=transformed(split.train, module.eval()))
        task = task_after(module, task)


@pytest.mark.parametrize("method", ON_DEVICE)
def test_no_step_reads_a_value_or_leaves_a_tensor_on_the_host(experiment, monkeypatch, method):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know the meta device
    for module, batch in list(steps_of(Plan(experiment(f"method={method}")), META)):
        module.to(META).train().training_step(batch).backward()  # meta tensors have no values to read
        assert all(tensor.is_meta for tensor in batch if tensor is not None)


@pytest.mark.parametrize("method", each_method(among=ON_DEVICE))
def test_every_step_compiles_into_one_graph(experiment, method):
    for module, batch in steps_of(Plan(experiment(f"method={method}")), CPU):
        torch.compiler.reset()
        results = []
        for losses in (module.losses, torch.compile(module.losses, backend="eager", fullgraph=True)):
            state = {name: value.clone() for name, value in module.train().state_dict().items()}
            torch.manual_seed(0)
            results.append(losses(batch))
            module.load_state_dict(state)
        torch.testing.assert_close(*results)


def test_more_steps_add_no_waiting_for_the_device_to_the_training_loop(run):
    class Reads(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("item", "tolist", "numpy", "cpu", "__float__", "__bool__", "__int__"):
                counts[-1][function.__name__] += 1
            return function(*args, **kwargs or {})

    counts, fit = [], StageModule.on_train_epoch_start
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("emo_ssl.training.callbacks.Epochs._save_if_due", lambda *_: None)
        patch.setattr(StageModule, "on_train_epoch_start", lambda module: counts.append(Counter()) or fit(module))
        for n_steps in (2, 6):
            counts.append(Counter())
            with Reads():
                run("method=mlp", "folds=[0]", f"method.train.max_steps={n_steps}", "method.train.epochs=2")
    assert counts[1] == counts[4] and counts[1]["tolist"] == 2  # the first epoch of each run


@pytest.mark.parametrize("features", [False, True])
def test_resident_data_give_the_same_batches(experiment, monkeypatch, features):
    monkeypatch.setattr("emo_ssl.data.loader.UPLOAD_VALUES", 1000)
    train = Plan(experiment("method=gscl")).folds[0].full_split.train
    rows = np.array(train.store.rows)[:, [train.store.electrodes.index(name) for name in ("O1", "F3")]]
    train = replace(train, store=train.store.as_cap(["O1", "F3"]))
    expected = np.stack([rows[first : first + train.length].T for first in train.first_row])
    if features:
        train = replace(train, features=(expected := expected.mean(axis=2)))
    loader = Loader(train, StimulusGroups(clips=3, subjects=4), placement=Placement(CPU, resident=True))
    monkeypatch.delattr("emo_ssl.data.loader.gather")
    for index, batch in zip(loader.steps, loader, strict=True):
        np.testing.assert_array_equal(batch.x, expected[index])
        np.testing.assert_array_equal(batch.label, train.label[index])


@pytest.mark.parametrize(("free", "fits"), [(1000, True), (500, False)])
def test_data_stay_on_the_host_unless_they_leave_the_network_room(monkeypatch, free, fits):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, 2000))
    assert Placement(torch.device("cuda"), resident=True)._fits(np.zeros(100, np.float32)) == fits


@pytest.mark.parametrize(
    ("method", "error", "setting"),
    [
        ("gscl", torch.OutOfMemoryError(), r"method\.pretrain\.clips \(now 8\)"),
        ("hyperbolic", RuntimeError("MPS backend out of memory"), r"method\.pretrain\.clips"),
        ("bsp_net", RuntimeError("CUBLAS_STATUS_ALLOC_FAILED"), r"method\.pretrain\.batch_size"),
        ("eegnet", torch.OutOfMemoryError(), r"method\.train\.batch_size"),
    ],
)
def test_running_out_of_memory_names_the_setting_to_lower(run, monkeypatch, method, error, setting):
    def fail(*_):
        raise error

    monkeypatch.setattr(StageModule, "training_step", fail)
    with pytest.raises(UserError, match=f"ran out of CPU memory. Lower {setting}"):
        run(f"method={method}")


def test_prediction_shrinks_its_batches_to_the_memory_that_is_free(run, experiment):
    network = Model.load(run("method=mlp", "folds=[0]")[1]).network
    test = Plan(experiment("method=mlp")).folds[0].full_split.test
    expected, room = network.probabilities(test), 5

    def allocate(_, inputs):
        if len(inputs[0]) > room:
            raise torch.OutOfMemoryError

    network.classifier.register_forward_pre_hook(allocate)
    np.testing.assert_allclose(network.probabilities(test), expected, atol=1e-6)
    room = 0
    with pytest.raises(UserError, match="accelerator to cpu"):
        network.probabilities(test)


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ("accelerator=cuda precision=bf16", "Set precision=float32"),
        ("accelerator=mps precision=bf16", "Set precision=float32"),
        ("accelerator=cuda devices=2", "torch finds 1 here"),
        ("accelerator=mps devices=2", "Set devices=1"),
    ],
)
def test_what_the_gpu_cannot_do_is_refused_at_once(experiment, monkeypatch, settings, remedy):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: including_emulation)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, minor: major <= 13)
    with pytest.raises(UserError, match=remedy):
        device_for(experiment(*settings.split()))
