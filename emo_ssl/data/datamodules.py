"""One LightningDataModule per dataset, for use with a plain lightning.Trainer."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from lightning import LightningDataModule

from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.loader import Loader, TrainingLoader
from emo_ssl.data.protocols import Auto, Protocol
from emo_ssl.data.samplers import Sampler, Shuffled
from emo_ssl.data.split import Split
from emo_ssl.data.task import Task
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.readers.base import Reader
from emo_ssl.readers.bids import BIDS
from emo_ssl.readers.deap import DEAP
from emo_ssl.readers.dreamer import DREAMER
from emo_ssl.readers.manifest import Manifest
from emo_ssl.readers.mped import MPED
from emo_ssl.readers.seed import SEED
from emo_ssl.readers.synthetic import Synthetic


class EEGDataModule(LightningDataModule):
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
        super().__init__()
        reader_settings |= {} if root is None else {"root": root}
        self.reader = self.reader_class(**reader_settings)
        self.preprocessing = preprocessing or Preprocessing()
        self.protocol = protocol or Auto()
        self.sampler = sampler or Shuffled(batch_size=64)
        self.fold, self.seed, self.cache_dir = fold, seed, Path(cache_dir)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.of(self.reader, open_store(self.reader, self.preprocessing, self.cache_dir))

    @property
    def task(self) -> Task:
        return self.dataset.task

    @cached_property
    def split(self) -> Split:
        splits = self.protocol.splits(self.dataset.windows)
        if not 0 <= self.fold < len(splits):
            raise UserError(f"There is no fold {self.fold}: {self.protocol.name()} has folds 0 to {len(splits) - 1}.")
        split = splits[self.fold]
        split.guard(split.train, split.validation)
        return split

    def train_dataloader(self) -> TrainingLoader:
        return TrainingLoader(self.split.train, self.sampler, self.seed)

    def val_dataloader(self) -> Loader:
        return Loader(self.split.validation)

    def test_dataloader(self) -> Loader:
        return Loader(self.split.test)

    def predict_dataloader(self) -> Loader:
        return Loader(self.split.test.without_labels())


class DEAPDataModule(EEGDataModule):
    reader_class = DEAP


class DREAMERDataModule(EEGDataModule):
    reader_class = DREAMER


class SEEDDataModule(EEGDataModule):
    reader_class = SEED


class MPEDDataModule(EEGDataModule):
    reader_class = MPED


class ManifestDataModule(EEGDataModule):
    reader_class = Manifest


class BIDSDataModule(EEGDataModule):
    reader_class = BIDS


class SyntheticDataModule(EEGDataModule):
    reader_class = Synthetic
