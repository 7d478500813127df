"""Several datasets as one to pretrain on. Each keeps its own store, and a batch comes from one of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import accumulate, combinations
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.data.building import native_sfreq, open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.groups import Groups
from emo_ssl.data.signatures import same_signals
from emo_ssl.data.store import Store
from emo_ssl.data.windows import UNLABELLED, Windows
from emo_ssl.dsp.preprocessing import HIGHEST_DEFAULT_SFREQ, Preprocessing
from emo_ssl.errors import UserError, prefixed
from emo_ssl.fingerprint import digest
from emo_ssl.readers.base import Reader


@dataclass(frozen=True, eq=False)
class Pool(Store):
    """Stores on one cap, counted through as if they lay one after another. It holds no rows of its own."""

    stores: tuple[Store, ...] = ()
    names: tuple[str, ...] = ()
    balance: float = 0.5  # a source's share of the batches is its share of the windows to the power of 1 - balance

    @property
    def parts(self) -> tuple[Store, ...]:
        return self.stores

    @cached_property
    def part_of_trial(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.stores)), [len(store.trials) for store in self.stores])

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.cumsum([0, *(len(store.rows) for store in self.stores)])

    def locate(self, rows: np.ndarray) -> tuple[Store, np.ndarray]:
        first, last = self._bounds.searchsorted([rows.min(), rows.max()], side="right") - 1
        assert first == last, "a batch must come from one source"
        return self.stores[first], rows - self._bounds[first]

    def read(self, first_row: int, n_rows: int) -> np.ndarray:
        store, rows = self.locate(np.array([first_row, first_row + n_rows - 1]))
        return store.read(rows[0], n_rows)

    def release_pages(self) -> None:
        for store in self.stores:
            store.release_pages()

    @property
    def view(self) -> str:
        return digest(self.balance, [store.view for store in self.stores])

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, tuple(getattr(self, field.name) for field in fields(self))


def open_together(readers: Mapping[str, Reader], preprocessing: Preprocessing, cache_dir: Path) -> dict[str, Store]:
    """Their stores at one rate, by default the lowest of theirs."""
    if len(readers) > 1 and not preprocessing.sfreq:
        rate = min(HIGHEST_DEFAULT_SFREQ, *map(native_sfreq, readers.values()))
        preprocessing = preprocessing.model_copy(update={"sfreq": rate})
    stores = {}
    for name, reader in readers.items():
        with prefixed(f"{name}: " * (len(readers) > 1)):
            stores[name] = open_store(reader, preprocessing, cache_dir)
    return stores


def every_site(stores: Sequence[Store]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for store in stores for name in store.electrodes))


def pooled(datasets: Mapping[str, Dataset], balance: float) -> Dataset:
    """Datasets on one cap as one. No subject, stimulus or class of one is taken for another's of the same name."""
    first, *others = datasets.values()
    if not others:
        return first
    _require_compatible({name: dataset.windows.store for name, dataset in datasets.items()})
    tables, labelled, unlabelled, codes, blocks = [], [], [], [], []
    first_trials = accumulate((len(dataset.trial_codes) for dataset in datasets.values()), initial=0)
    first_classes = accumulate((len(dataset.task.classes) for dataset in datasets.values()), initial=0)
    for (name, dataset), trial, code in zip(datasets.items(), first_trials, first_classes, strict=False):
        table, windows = dataset.windows.store.trials, dataset.windows
        own = {column: f"{name}: " + table[column] for column in ("subject", "stimulus", "source")}
        tables.append(table.assign(**own | {"stimulus": own["stimulus"].where(table["stimulus"] != "", "")}))
        labelled.append(replace(windows, trial=windows.trial + trial, label=windows.label + code))
        unlabelled.append(replace(dataset.unlabelled, trial=dataset.unlabelled.trial + trial))
        codes.append(np.where(dataset.trial_codes < 0, UNLABELLED, dataset.trial_codes + code))
        blocks.append(windows.block_of_trial + trial)

    import pandas as pd  # --help and config errors should not wait for it

    stores = tuple(dataset.windows.store for dataset in datasets.values())
    no_rows = np.empty((sum(len(store.rows) for store in stores), 0), np.float32)
    pool = Pool(
        no_rows,
        pd.concat(tables, ignore_index=True),
        stores[0].electrodes,
        stores[0].preprocessing,
        stores=stores,
        names=tuple(datasets),
        balance=balance,
    )

    def joined(parts: list[Windows]) -> Windows:
        return Windows.join([replace(part, store=pool, block_of_trial=np.concatenate(blocks)) for part in parts])

    classes = tuple(f"{name}: {each}" for name, dataset in datasets.items() for each in dataset.task.classes)
    return Dataset(
        joined(labelled),
        replace(first.task, classes=classes),
        "",
        np.concatenate(codes),
        {f"{name}: {each}": n for name, dataset in datasets.items() for each, n in dataset.bad_data.items()},
        tuple(f"{name}: {note}" for name, dataset in datasets.items() for note in dataset.notes),
        joined(unlabelled),
        np.concatenate([dataset.is_unlabelled for dataset in datasets.values()]),
    )


def _require_compatible(stores: Mapping[str, Store]) -> None:
    for (name, store), (other_name, other) in combinations(stores.items(), 2):
        if shared := min(same_signals(store.signatures, other.signatures), default=None):
            raise UserError(
                f"{name} and {other_name} share recordings: {store.describe_trial(shared[0])} and "
                f"{other.describe_trial(shared[1])}. Take them out of one."
            )
        ours, theirs = store.preprocessing, other.preprocessing
        if ours.features == "de" and (ours.bands, ours.rate) != (theirs.bands, theirs.rate):
            raise UserError(f"The DE of {name} and {other_name} differs. Set preprocessing.bands to bands of both.")


def train_and_validation(dataset: Dataset, share: float, seed: int) -> tuple[Windows, Windows]:
    """All windows, with or without a label. `share` of each source's subjects validate."""
    windows = dataset.all_windows
    validates = np.zeros(len(windows), bool)
    for index, own in windows.by_source if share else ():
        subjects = Groups(own, "subject", stratify=False)
        validates[index] = subjects.draw(share, np.random.default_rng(seed))[subjects.of_window]
    return windows[~validates], windows[validates]
