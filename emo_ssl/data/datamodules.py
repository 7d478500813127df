"""LightningDataModules: one that serves a given split, and on top of it one for each dataset."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from lightning import LightningDataModule

from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.loader import EpochSampler, Loader, Placement
from emo_ssl.data.protocols import Auto, Protocol
from emo_ssl.data.samplers import Sampler, Shuffled
from emo_ssl.data.split import Split
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.readers.base import Reader
from emo_ssl.readers.bids import BIDS
from emo_ssl.readers.deap import DEAP
from emo_ssl.readers.dreamer import DREAMER
from emo_ssl.readers.faced import FACED
from emo_ssl.readers.manifest import Manifest
from emo_ssl.readers.mped import MPED
from emo_ssl.readers.seed import SEED, SEED_IV
from emo_ssl.readers.seed_v import SEED_V
from emo_ssl.readers.synthetic import Synthetic


class SplitDataModule(LightningDataModule):
    """Serves a split. Under a Trainer, batches arrive on its device."""

    def __init__(
        self,
        split: Split | None,
        sampler: Sampler,
        seed: int = 0,
        *,
        validation_sampler: Sampler | None = None,  # by default, in order
        step_limits: tuple[int | None, int | None] = (None, None),  # an epoch's fewest and most
        target: Windows | None = None,  # unlabelled windows to adapt to
    ) -> None:
        super().__init__()
        if split is not None:  # a subclass makes its own
            self.split = split
        self.sampler, self.seed, self.validation_sampler = sampler, seed, validation_sampler
        self.step_limits, self.target, self.data_on_device = step_limits, target, True

    def train_dataloader(self) -> Loader:
        sampler = EpochSampler(self.split.train, self.sampler, self.seed, *self.step_limits)
        return Loader(self.split.train, sampler, self.target, self._placement())

    def val_dataloader(self) -> Loader | list[Loader]:
        windows = self.split.validation
        return Loader(windows, self.validation_sampler, placement=self._placement()) if len(windows) else []

    def test_dataloader(self) -> Loader:
        return Loader(self.split.test, placement=self._placement())

    def predict_dataloader(self) -> Loader:
        return Loader(self.split.test.without_labels(), placement=self._placement())

    def _placement(self) -> Placement:
        if self.trainer is None or self.trainer.state.finished:
            return Placement()
        device, derive = self.trainer.strategy.root_device, getattr(self.trainer.lightning_module, "derivation", None)
        # A CPU and Apple's GPU share the host's memory, where the data already are.
        return Placement(device, device.type == "cuda" and self.data_on_device, derive and derive())


class EEGDataModule(SplitDataModule):
    """One fold of a dataset. Keywords beyond those listed are the reader's settings, such as `target`."""

    reader_class: ClassVar[type[Reader]]

    def __init__(
        self,
        root: str | Path | None = None,
        *,
        preprocessing: Preprocessing | None = None,
        protocol: Protocol | None = None,
        fold: int = 0,
        sampler: Sampler | None = None,
        seed: int = 0,
        cache_dir: str | Path = "cache",
        **reader_settings: Any,
    ) -> None:
        super().__init__(None, sampler or Shuffled(batch_size=64), seed)
        reader_settings |= {} if root is None else {"root": root}
        self.reader = self.reader_class(**reader_settings)
        self.preprocessing = preprocessing or Preprocessing()
        self.protocol = protocol or Auto()
        self.fold, self.cache_dir = fold, Path(cache_dir)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.of(self.reader, open_store(self.reader, self.preprocessing, self.cache_dir))

    @property
    def task(self) -> Task:
        return self.dataset.task

    @cached_property
    def split(self) -> Split:  # type: ignore[override]
        splits = self.protocol.splits(self.dataset.windows)
        if not 0 <= self.fold < len(splits):
            raise UserError(f"There is no fold {self.fold}: {self.protocol.name()} has folds 0 to {len(splits) - 1}.")
        split = splits[self.fold].with_unlabelled(self.dataset.unlabelled, self.dataset.windows)
        split.guard(split.train, split.validation)
        return split


class DEAPDataModule(EEGDataModule):
    reader_class = DEAP


class DREAMERDataModule(EEGDataModule):
    reader_class = DREAMER


class SEEDDataModule(EEGDataModule):
    reader_class = SEED


class SEEDIVDataModule(EEGDataModule):
    reader_class = SEED_IV


class SEEDVDataModule(EEGDataModule):
    reader_class = SEED_V


class FACEDDataModule(EEGDataModule):
    reader_class = FACED


class MPEDDataModule(EEGDataModule):
    reader_class = MPED


class ManifestDataModule(EEGDataModule):
    reader_class = Manifest


class BIDSDataModule(EEGDataModule):
    reader_class = BIDS


class SyntheticDataModule(EEGDataModule):
    reader_class = Synthetic
