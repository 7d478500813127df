import lightning
import pytest
import torch
from torch import nn

import emo_ssl
from emo_ssl.data.protocols import TrialSplit
from tests import layouts


class TheirModule(lightning.LightningModule):
    """Knows nothing of emo_ssl but a batch's two fields."""

    def __init__(self, n_electrodes, n_classes):
        super().__init__()
        self.linear, self.seen = nn.Linear(n_electrodes, n_classes), {"train": 0, "val": 0, "test": 0}

    def step(self, side, batch):
        self.seen[side] += len(batch.x)
        return nn.functional.cross_entropy(self.linear(batch.x.std(dim=-1)), batch.label)

    def training_step(self, batch):
        return self.step("train", batch)

    def validation_step(self, batch):
        return self.step("val", batch)

    def test_step(self, batch):
        return self.step("test", batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "write", "n_electrodes", "n_classes", "n_windows"),
    [
        ("DEAP", lambda folder: layouts.write_deap(folder, 1), 32, 2, 40 * 2),
        ("SEED", lambda folder: layouts.write_seed(folder, 1, sessions=1), 62, 3, 15 * 2 + 5),
        ("SEEDIV", lambda folder: layouts.write_seed_iv(folder, 1, 1, sessions=1), 62, 4, 24),
        ("SEEDV", lambda folder: layouts.write_seed_v(folder, 1, sessions=1), 62, 5, 15),
        ("FACED", lambda folder: layouts.write_faced(folder, 1, 1), 30, 9, 28),
        ("MPED", lambda folder: layouts.write_mped(folder, 1), 62, 7, 28),
        ("DREAMER", lambda folder: layouts.write_dreamer(folder, 2), 14, 2, None),
        ("Manifest", lambda folder: layouts.write_manifest(folder, 2, trials=6), 19, 2, 2 * 6 * 4),
    ],
)
def test_a_plain_trainer_sees_every_window_once(tmp_path, name, write, n_electrodes, n_classes, n_windows):
    data = getattr(emo_ssl, f"{name}DataModule")(write(tmp_path / "data"), protocol=TrialSplit(), cache_dir=tmp_path)
    module = TheirModule(n_electrodes, n_classes)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "num_sanity_val_steps": 0}
    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", **quiet)
    trainer.fit(module, data)
    trainer.test(module, data, verbose=False)
    assert len(data.task.classes) == n_classes and all(module.seen.values())
    assert sum(module.seen.values()) == (n_windows or len(data.dataset.windows))
