"""The data of one run, opened and split into folds. Nothing here depends on the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from emo_ssl.data.alignment import align
from emo_ssl.data.building import open_store
from emo_ssl.data.calibration import FEWEST_WINDOWS, people_tested, reference_windows
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.groups import Groups
from emo_ssl.data.labels import LabelUnit, apply_control, limit_labels
from emo_ssl.data.signatures import same_files, same_signals
from emo_ssl.data.split import Split
from emo_ssl.data.store import Store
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
        store = open_store(experiment.data, preprocessing, experiment.cache_dir)
        cap = saved.card.network_electrodes if saved else store.electrodes
        self.unaligned = store.as_cap(cap)
        dataset = Dataset.of(experiment.data, self.unaligned)
        windows = apply_control(dataset.windows, experiment.control, experiment.protocol.seed)
        reference = (
            reference_windows(windows, dataset.task.classes, experiment.align_on) if experiment.align_on else None
        )
        self.store = align(
            store, experiment.alignment, experiment.cache_dir, reference.trial_mask() if reference else None
        )
        aligned = partial(replace, store=self.store.as_cap(cap))
        self.source = _open_source(experiment, experiment.source, self.store) if experiment.source else None

        splits, windows = experiment.protocol.splits(aligned(dataset.windows)), aligned(windows)
        if experiment.control != "none":
            splits = splits.protocol.splits(windows)  # under the protocol that the true labels chose
        if reference:
            splits = splits.changed(partial(replace, reference=aligned(reference)))
        self.dataset, self.splits = replace(dataset, windows=windows), splits
        if experiment.calibrates and experiment.adapts:
            _require_statistics(splits, experiment.protocol.calibration_trials)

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


def _require_statistics(splits: Sequence[Split], k: int) -> None:
    for person in (person for split in splits for person in people_tested(split, k)):
        if (n_windows := person.on[person.calibration.trial].sum()) < FEWEST_WINDOWS:
            raise UserError(
                f"A person's statistics need at least {FEWEST_WINDOWS} windows, and the calibration of subject "
                f"{person.test.table()['subject'].iat[0]} has {n_windows}. Raise protocol.calibration_trials."
            )


def _open_source(experiment: Experiment, source: Reader, tested: Store) -> PretrainingData:
    # At the tested dataset's settled rate and bands, so that one encoder fits both.
    store = align(
        open_store(source, tested.preprocessing, experiment.cache_dir), experiment.alignment, experiment.cache_dir
    )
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
