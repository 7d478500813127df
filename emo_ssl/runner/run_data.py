"""The data of one run, opened and split into folds. Nothing here depends on the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from emo_ssl.data.alignment import align
from emo_ssl.data.building import open_store
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.groups import Groups
from emo_ssl.data.labels import LabelUnit, apply_control, limit_labels
from emo_ssl.data.signatures import same_files, same_signals
from emo_ssl.data.split import Split
from emo_ssl.data.store import Store
from emo_ssl.dsp.preprocessing import Preprocessing
from emo_ssl.errors import UserError
from emo_ssl.inference.model import Model
from emo_ssl.readers.base import Reader
from emo_ssl.runner.experiment import Experiment
from emo_ssl.training.fold import PretrainingData
from emo_ssl.training.transfer import preprocessing_for, seen_by


@dataclass(frozen=True, eq=False)
class Fold:
    """One model to train and test."""

    seed: int
    index: int
    splits: Sequence[Split]
    label_fraction: float = 1
    label_unit: LabelUnit = "window"

    @property
    def full_split(self) -> Split:
        """Before any labels are withheld."""
        return self.splits[self.index]

    @property
    def split(self) -> Split:
        return limit_labels(self.full_split, self.label_fraction, self.label_unit, self.seed)

    @property
    def name(self) -> str:
        return f"seed{self.seed}_fold{self.index}"


class RunData:
    def __init__(self, experiment: Experiment) -> None:
        self.saved = saved = Model.load(experiment.encoder, "cpu") if experiment.encoder else None
        preprocessing = preprocessing_for(saved, experiment.preprocessing) if saved else experiment.preprocessing
        self.store = _open_aligned(experiment, experiment.data, preprocessing)
        cap = saved.card.network_electrodes if saved else self.store.electrodes
        dataset = Dataset.of(experiment.data, self.store.as_cap(cap))
        self.source = _open_source(experiment, experiment.source, self.store) if experiment.source else None

        splits = experiment.protocol.splits(dataset.windows)
        windows = apply_control(dataset.windows, experiment.control, experiment.protocol.seed)
        if experiment.control != "none":
            splits = splits.protocol.splits(windows)  # under the protocol that the true labels chose
        self.dataset, self.splits = replace(dataset, windows=windows), splits

        chosen = experiment.folds or range(len(splits))
        if max(chosen) >= len(splits):
            raise UserError(f"There is no fold {max(chosen)}: this protocol has folds 0 to {len(splits) - 1}.")
        labels = experiment.label_fraction, experiment.label_unit
        self.folds = [Fold(seed, index, splits, *labels) for seed in experiment.seeds for index in chosen]
        self.inherited = seen_by(saved, windows) if saved else windows[:0]  # what a saved encoder was trained on

    @property
    def seen_before(self) -> list[str]:
        """Signatures of the trials of other datasets that this run's weights owe something to."""
        inherited = self.saved.card.trained_on if self.saved else ()
        return [*inherited, *(self.source.train.store.signatures if self.source else ())]


def _open_aligned(experiment: Experiment, reader: Reader, preprocessing: Preprocessing) -> Store:
    return align(open_store(reader, preprocessing, experiment.cache_dir), experiment.alignment, experiment.cache_dir)


def _open_source(experiment: Experiment, source: Reader, tested: Store) -> PretrainingData:
    # At the tested dataset's settled rate and bands, so that one encoder fits both.
    store = _open_aligned(experiment, source, tested.preprocessing)
    signatures = store.signatures, tested.signatures
    if shared := min(chain(same_signals(*signatures), same_files(*signatures)), default=None):
        raise UserError(
            f"The source and the tested dataset share recordings: {store.describe_trial(shared[0])} of the source "
            f"and {tested.describe_trial(shared[1])}. Take them out of one, or choose a source that differs."
        )
    dataset, protocol = Dataset.of(source, store.as_cap(tested.electrodes)), experiment.protocol
    subjects = Groups(dataset.windows, "subject", stratify=False)
    validates = subjects.draw(protocol.validation_share, np.random.default_rng(protocol.seed))[subjects.of_window]
    return PretrainingData(dataset.task, dataset.windows[~validates], dataset.windows[validates])
