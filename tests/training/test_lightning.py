"""Ordinary Lightning: any DataLoader, checkpoints that load, and the user's own Trainer arguments and callbacks."""

import inspect
import json

import pytest
import torch
from lightning import Callback, Trainer
from safetensors.torch import load_file
from torch.utils.data import DataLoader, TensorDataset

from emo_ssl import SyntheticDataModule, UserError, compose_experiment
from emo_ssl.data.datamodules import SplitDataModule
from emo_ssl.data.task import Task
from emo_ssl.dsp.caps import DEAP
from emo_ssl.inference.network import task_after
from emo_ssl.methods.base import Training
from emo_ssl.methods.modules import StageModule
from emo_ssl.runner.plan import Plan
from emo_ssl.training.settings import REFUSED, TrainerArguments
from tests.catalogue import METHODS
from tests.own_method import Amplitudes, Emotions, OwnMethod

pytestmark = pytest.mark.filterwarnings("ignore")
TASK = Task(("Cz", "Pz"), 128, (2, 16), ("a", "b"))
LIGHTNINGS = "lightning.pytorch.callbacks"
ONE_FOLD = "method=mlp", "folds=[0]", "data.seconds=2"


def trainer(**arguments):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(accelerator="cpu", max_epochs=1, enable_model_summary=False, **quiet | arguments)


def saved(module, path):
    saver = trainer()
    saver.strategy.connect(module)
    saver.save_checkpoint(path)
    return path


def history(folder):
    return json.loads((folder / "models/seed0_fold0/history.json").read_text())


@pytest.mark.parametrize(("position", "with_labels"), [(0, False), (1, True)])
def test_a_module_trains_on_a_stock_loader_and_fits_its_scaling_there(position, with_labels):
    x = 5 + 3 * torch.randn(40, *TASK.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    dataset = TensorDataset(x, torch.arange(40, dtype=torch.int32) % 2) if with_labels else x
    module, fitter = OwnMethod().stages()[position].build(TASK), trainer()
    fitter.fit(module, DataLoader(dataset, batch_size=16, shuffle=True), DataLoader(dataset, batch_size=7))
    assert fitter.global_step == 3
    torch.testing.assert_close(module.encoder[0].mean[:, 0], x.mean((0, 2)).float())
    if with_labels:
        predicted = torch.cat(fitter.predict(module, DataLoader(x, batch_size=9))).argmax(1)
        (scores,) = fitter.validate(module, DataLoader(dataset, batch_size=7), verbose=False)
        assert scores["val_accuracy"] == pytest.approx((predicted == torch.arange(40) % 2).float().mean())


def test_a_stage_that_compares_groups_asks_for_them():
    stage = compose_experiment("method=gscl", "data=synthetic", "budget=smoke").method.stages()[0]
    module, x = stage.build(Task(DEAP, 128, (32, 128), ())), torch.randn(4, 4, 32, 128)
    trainer().fit(module, DataLoader(x, batch_size=4))
    with pytest.raises(UserError, match="clips, subjects"):
        trainer().fit(module, DataLoader(x[0], batch_size=4))


def test_our_loaders_are_torchs_and_predict_in_order(tmp_path):
    data = SyntheticDataModule(n_subjects=8, seconds=2, cache_dir=tmp_path)
    loader, module = data.test_dataloader(), OwnMethod().stages()[1].build(data.task).eval()
    assert isinstance(loader, DataLoader) and isinstance(data.train_dataloader(), DataLoader)
    x, label = next(iter(DataLoader(loader.dataset, batch_size=len(loader.dataset))))
    assert label.tolist() == data.split.test.label.tolist()
    for given in (data, loader):
        torch.testing.assert_close(torch.cat(trainer().predict(module, given)), module.probabilities(x).detach())


@pytest.mark.parametrize(
    "settings", [*(f"method={name}" for name in METHODS), "method=gscl method.training=probe alignment=embedding"]
)
def test_every_module_loads_from_a_checkpoint_of_plain_values(tmp_path, settings):
    experiment = compose_experiment("data=synthetic", "budget=smoke", *settings.split())
    task, module = Task.of(DEAP, experiment.preprocessing.model_copy(update={"sfreq": 128}), ("a", "b")), None
    for stage in experiment.method.stages_with(experiment.alignment):
        module = stage.build(task, module)
        task = task_after(module, task)
        if isinstance(stage, Training):
            path = saved(module, tmp_path / "last.ckpt")
            torch.load(path, weights_only=True)
            loaded = type(module).load_from_checkpoint(path)
            assert (loaded.task, loaded.fitting) == (module.task, module.fitting)
            torch.testing.assert_close(loaded.state_dict(), module.state_dict(), rtol=0, atol=0)


def test_a_users_module_loads_too_and_a_checkpoint_that_cannot_says_why(tmp_path):
    pretraining, finetuning = OwnMethod().stages()
    module = finetuning.build(TASK, pretraining.build(TASK))
    path = saved(module, tmp_path / "last.ckpt")
    torch.testing.assert_close(StageModule.load_from_checkpoint(path).state_dict(), module.state_dict())
    with pytest.raises(UserError, match="holds a Emotions"):
        Amplitudes.load_from_checkpoint(path)

    checkpoint = torch.load(path)
    checkpoint["built_by"][0][0]["fields"]["module"]["_class_"] = "builtins:print"
    torch.save(checkpoint, path)
    with pytest.raises(UserError, match="neither a setting nor a torch module"):
        Emotions.load_from_checkpoint(path)

    arguments = {"task": TASK, "previous": None, "settings": finetuning.settings, "width": 3}
    saved(module := Emotions(**arguments), path)
    with pytest.raises(UserError, match="constructor's arguments"):
        Emotions.load_from_checkpoint(path)
    torch.testing.assert_close(Emotions.load_from_checkpoint(path, **arguments).state_dict(), module.state_dict())


class GradientNorm(Callback):
    def on_train_batch_end(self, trainer, module, *_):
        assert isinstance(trainer.datamodule, SplitDataModule) and not len(trainer.datamodule.split.test)
        norm = torch.nn.utils.get_total_norm([each.grad for each in module.parameters()])
        module.log("gradient_norm", norm, on_step=False, on_epoch=True, reduce_fx="max", batch_size=1)


@pytest.mark.parametrize("precision", ["float32", "bf16"])
def test_clipping_and_callbacks_reach_the_trainer(run, precision):
    callbacks = f"callbacks=[{{_target_:{__name__}.GradientNorm}},{{_target_:{LIGHTNINGS}.LearningRateMonitor}}]"
    _, folder = run(*ONE_FOLD, f"precision={precision}", "+trainer.gradient_clip_val=0.01", callbacks)
    for row in history(folder)["classify"]:
        assert row["gradient_norm"] == pytest.approx(0.01, rel=1e-3)
        assert [value for name, value in row.items() if name.startswith("lr-")] > [0]


def test_a_line_search_is_left_unclipped(run, tmp_path):
    for clipping in ("null", "1e-6"):
        run("method=de_linear", "folds=[0]", "data.seconds=2", f"trainer.gradient_clip_val={clipping}")
    torch.testing.assert_close(*map(load_file, tmp_path.glob("cache/stages/*/weights.safetensors")))


def test_lightnings_early_stopping_and_checkpoints_work_in_a_run(run, tmp_path):
    stop = f"+callbacks.stop={{_target_:{LIGHTNINGS}.EarlyStopping,monitor:val_loss,min_delta:99,patience:1}}"
    keep = f"+callbacks.keep._target_={LIGHTNINGS}.ModelCheckpoint"
    _, folder = run("method=gscl", "folds=[0]", "data.seconds=2", "method.finetune.epochs=5", stop, keep)
    assert [len(rows) for rows in history(folder).values()] == [2, 2]  # this pretraining does not validate
    (path,) = tmp_path.glob("cache/stages/classify-*/**/*.ckpt")
    assert len(StageModule.load_from_checkpoint(path).task.classes) == 3


def test_they_enter_the_key_and_the_identity(experiment):
    timer = f"+callbacks.a._target_={__name__}.GradientNorm"
    changes = [], ["+trainer.gradient_clip_val=1"], ["trainer.gradient_clip_val=2"], [timer]
    plans = [Plan(experiment(*ONE_FOLD, *change)) for change in changes]
    assert len({plan.keys(plan.folds[0])[0] for plan in plans}) == 4
    assert len({plan.experiment.identity for plan in plans}) == 4


def test_each_argument_of_the_trainer_is_passed_on_or_refused_with_a_reason():
    assert sorted([*REFUSED, *TrainerArguments.model_fields]) == sorted(inspect.signature(Trainer).parameters)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("+trainer.gradient_clip_vall=1", "Did you mean 'gradient_clip_val'"),
        ("+trainer.gradient_clip_val=-1", "trainer.gradient_clip_val=-1 is not valid"),
        ("+trainer.overfit_batches=2", "validate on training windows"),
        ("+trainer.max_epochs=2", "Set its epochs"),
        ("+callbacks.a=EarlyStopping", "needs a name and a class"),
        (f"+callbacks.a._target_={LIGHTNINGS}.EarlyStoping", "callbacks.a: .*EarlyStoping"),
        (f"+callbacks.a._target_={LIGHTNINGS}.EarlyStopping", "callbacks.a: .*monitor"),
        ("+callbacks.a._target_=torch.nn.ReLU", "not a lightning.Callback"),
        (f"+callbacks.a={{_target_:{LIGHTNINGS}.EarlyStopping,monitor:val_los}}", "val_loss"),
    ],
)
def test_a_mistake_in_them_gets_a_short_error(run, setting, message):
    with pytest.raises(UserError, match=message):
        run(*ONE_FOLD, setting)
