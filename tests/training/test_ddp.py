import os
import pickle
import signal
import sys
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy

from emo_ssl import UserError
from emo_ssl.methods.bsp_net.modules import BSPNetPretraining
from emo_ssl.methods.gscl.modules import GSCLPretraining
from emo_ssl.runner.plan import Plan
from emo_ssl.training import ddp
from emo_ssl.training.callbacks import seed_torch
from emo_ssl.training.settings import TrainerSettings
from emo_ssl.training.stage import fit_stage
from tests.platforms import needs_gloo

CPU = torch.device("cpu")
# A fork need not import torch again. One test starts its ranks as users do.
CAN_FORK = sys.platform == "linux" and torch.get_num_threads() == 1 and not torch.cuda.is_available()


class Watched(BSPNetPretraining):
    """Leaves each rank's final state behind; the second rank can be told to die in the second epoch."""

    def on_train_batch_start(self, batch, batch_idx):
        assert isinstance(self.trainer.train_dataloader.windows.store.rows.base, np.memmap)
        if self.dies and (self.global_rank, self.current_epoch, batch_idx) == (1, 1, 1):
            os.kill(os.getpid(), signal.SIGKILL)

    def on_train_end(self):
        torch.save(self.state_dict(), self.folder / f"rank{self.global_rank}.pt")
        torch.distributed.barrier()


def averaged_by_hand(module, loader, n_epochs):
    """Two copies take every other batch with their own random numbers, and share gradients and prototypes."""
    module.calibrate(loader.windows)
    copies, generators, sums = [module, deepcopy(module)], [None, None], {}
    optimizers = [torch.optim.Adam(each.parameters(), module.fitting.lr) for each in copies]

    def losses(rank, batch, reduce):
        torch.set_rng_state(generators[rank])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch.distributed, "is_initialized", lambda: True)
            patch.setattr(torch.distributed, "all_reduce", reduce)
            return (copies[rank] if len(sums) == 2 else deepcopy(copies[rank])).losses(batch)

    for epoch in range(n_epochs):
        loader.sampler.set_epoch(epoch)
        batches = list(loader)
        for rank in (0, 1):
            seed_torch(loader.sampler.seed, 1, epoch, rank)
            generators[rank] = torch.get_rng_state()
        for pair in zip(batches[::2], batches[1::2], strict=False):
            sums.clear()
            for rank, batch in enumerate(pair):  # a rehearsal, to learn what each would add to the prototypes
                losses(rank, batch, lambda totals, rank=rank: sums.update({rank: totals.clone()}))
            for rank, batch in enumerate(pair):
                optimizers[rank].zero_grad()
                losses(rank, batch, lambda totals: totals.copy_(sums[0] + sums[1]))["loss"].backward()
                generators[rank] = torch.get_rng_state()
            for first, second in zip(*(each.parameters() for each in copies), strict=True):
                first.grad = second.grad = (first.grad + second.grad) / 2
            for optimizer in optimizers:
                optimizer.step()
    return module.state_dict()


@needs_gloo
def test_two_ranks_agree_with_each_other_and_with_averaging_by_hand_after_one_was_killed(
    experiment, tmp_path, monkeypatch
):
    monkeypatch.setattr(ddp, "Child", partial(ddp.Child, fork=CAN_FORK))
    fitting = ["epochs=2", "max_steps=5", "optimizer=adam", "weight_decay=0", "lr_decay=none", "lr=1e-3"]
    plan = Plan(experiment("method=bsp_net", "alignment=zscore", *(f"++method.pretrain.{each}" for each in fitting)))
    stage, split, rows = replace(plan.stages[0], module=Watched), plan.folds[0].full_split, []
    torch.manual_seed(0)
    module = stage.build(plan.data.dataset.task)
    module.folder, module.dies = tmp_path, True
    expected = averaged_by_hand(deepcopy(module), plan.loaders(stage, split, 0)[0], n_epochs=2)

    def fit():
        data, folder = stage.datamodule(split), tmp_path / "stage"
        settings = TrainerSettings(devices=2, recompute=not module.dies)  # which must change nothing either
        return fit_stage(stage, module, data, folder, settings, CPU, lambda _, row: rows.append(row))

    with pytest.raises(UserError, match="was killed"):
        fit()
    assert (tmp_path / "stage" / "checkpoint.ckpt").exists()
    module.dies = False
    assert fit().history == rows[1:] and [row["epoch"] for row in rows] == [0, 0, 1]

    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    for name in [*dict(module.named_parameters()), "contrast.prototypes"]:
        assert torch.equal(first[name], second[name]) and torch.equal(first[name], module.state_dict()[name])
        torch.testing.assert_close(first[name], expected[name], atol=1e-4, rtol=1e-3)
    assert not (tmp_path / "stage" / "ranks").exists()


@pytest.mark.slow
@needs_gloo
def test_a_run_on_two_devices_predicts_each_test_window_once(run, experiment):
    settings = ["method=hyperbolic", "folds=[0]", "devices=2"]
    _, folder = run(*settings)
    lines = (folder / "predictions.csv").read_text().splitlines()[1:]
    windows = {tuple(line.split(",")[:7]) for line in lines}
    assert len(lines) == len(windows) == len(Plan(experiment(*settings)).folds[0].full_split.test)


class Witness(GSCLPretraining):
    def on_train_batch_start(self, batch, batch_idx):
        torch.save(batch.x, self.folder / f"epoch{self.current_epoch}_step{batch_idx}_rank{self.global_rank}.pt")


@needs_gloo
@pytest.mark.filterwarnings("ignore")
def test_a_plain_trainer_deals_whole_groups_to_its_ranks(experiment, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    plan = Plan(experiment("method=gscl", "method.pretrain.max_steps=5", "method.pretrain.clips=2"))
    stage, split = replace(plan.stages[0], module=Witness), plan.folds[0].full_split
    module = stage.build(plan.data.dataset.task)
    module.folder = tmp_path
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    strategy = DDPStrategy(start_method="fork" if CAN_FORK else "spawn", find_unused_parameters=True)
    sent = pickle.loads(pickle.dumps([module, *stage.loaders(split)]))  # as spawning would
    Trainer(accelerator="cpu", devices=2, strategy=strategy, max_epochs=2, **quiet).fit(*sent)

    alone = stage.loaders(split)[0]
    assert len(alone) == 5 and len(list(tmp_path.glob("epoch*.pt"))) == 2 * 4  # the odd one out is skipped
    for epoch in range(2):
        alone.sampler.set_epoch(epoch)
        for number, batch in enumerate(list(alone)[:4]):
            assert torch.equal(batch.x, torch.load(tmp_path / f"epoch{epoch}_step{number // 2}_rank{number % 2}.pt"))


def test_a_store_travels_as_its_path(experiment):
    whole = Plan(experiment("method=gscl")).data.store
    store = whole.as_cap(["O1", "F3"])
    pickled = pickle.dumps(store)
    copy = pickle.loads(pickled)
    assert len(pickled) < store.rows.nbytes / 20
    np.testing.assert_array_equal(copy.read(0, len(copy.rows)), whole.rows[:, [6, 2]])


@pytest.mark.parametrize(
    ("settings", "remedy"), [("method=eegnet devices=2", "Leave it out"), ("method=gscl devices=3", "Lower devices")]
)
def test_devices_that_would_have_nothing_to_do_are_refused(run, settings, remedy):
    with pytest.raises(UserError, match=remedy):
        run(*settings.split())
