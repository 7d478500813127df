"""The data of one run, opened and split into folds. Nothing here depends on the method."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from emo_ssl.data.alignment import align
from emo_ssl.data.building import open_store
from emo_ssl.data.calibration import FEWEST_WINDOWS, people_tested, reference_windows
from emo_ssl.data.dataset import Dataset
from emo_ssl.data.labels import LabelUnit, apply_control, limit_labels
from emo_ssl.data.protocols import Splits
from emo_ssl.data.signatures import same_files, same_signals
from emo_ssl.data.sources import every_site, open_together, pooled, train_and_validation
from emo_ssl.data.split import Split
from emo_ssl.data.store import Store
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError, prefixed
from emo_ssl.inference.model import Model
from emo_ssl.runner.experiment import Experiment
from emo_ssl.training.fold import PretrainingData
from emo_ssl.training.transfer import namesakes_note, preprocessing_for, seen_by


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
        self.saved = Model.load(experiment.encoder, "cpu") if experiment.encoder else None
        self.source: PretrainingData | None = None
        self.sources: dict[str, Dataset] = {}  # all that is only pretrained on
        self.dataset, self.splits = (
            self._to_pretrain(experiment) if experiment.encoder_only else self._to_test(experiment)
        )

        chosen = experiment.folds or range(len(self.splits))
        if max(chosen) >= len(self.splits):
            raise UserError(f"There is no fold {max(chosen)}: this protocol has folds 0 to {len(self.splits) - 1}.")
        labels = experiment.label_fraction, experiment.label_unit
        self.folds = [Fold(seed, index, self.splits, *labels) for seed in experiment.seeds for index in chosen]
        windows = self.dataset.windows
        self.inherited = seen_by(self.saved, windows) if self.saved else windows[:0]  # what it was trained on
        if doubt := namesakes_note(self.people_before, (self.splits[index] for index in chosen)):
            self.dataset = replace(self.dataset, notes=(*self.dataset.notes, doubt))

    def _to_pretrain(self, experiment: Experiment) -> tuple[Dataset, Splits]:
        stores = open_together(experiment.pretrains_on, experiment.preprocessing, experiment.cache_dir)
        dataset, train, validation = self._pool(experiment, stores, every_site(list(stores.values())))
        self.store = self.unaligned = dataset.windows.store
        return dataset, Splits(experiment.protocol, [partial(Split, train, validation, train[:0], ("subject",))])

    def _to_test(self, experiment: Experiment) -> tuple[Dataset, Splits]:
        saved = self.saved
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
        if experiment.pretrains_on:
            # At the tested dataset's settled rate and bands, so that one encoder fits all.
            stores = open_together(experiment.pretrains_on, store.preprocessing, experiment.cache_dir)
            _require_apart(stores, store)
            source, train, validation = self._pool(experiment, stores, cap)
            self.source = PretrainingData(source.task, train, validation)

        splits, windows = experiment.protocol.splits(aligned(dataset.windows)), aligned(windows)
        if experiment.control != "none":
            splits = splits.protocol.splits(windows)  # under the protocol that the true labels chose
        if reference:
            splits = splits.changed(partial(replace, reference=aligned(reference)))
        if unlabelled := aligned(dataset.unlabelled):
            splits = splits.changed(partial(Split.with_unlabelled, unlabelled=unlabelled, labelled=windows))
        if experiment.calibrates and experiment.adapts:
            _require_statistics(splits, experiment.protocol.calibration_trials)
        return replace(dataset, windows=windows, unlabelled=unlabelled), splits

    def _pool(
        self, experiment: Experiment, stores: dict[str, Store], cap: tuple[str, ...]
    ) -> tuple[Dataset, Windows, Windows]:
        """The sources as one dataset on this cap, and its training and validation windows."""
        for name, reader in experiment.pretrains_on.items():
            with prefixed(f"{name}: " * (len(stores) > 1 or name != "data")):
                store = align(stores[name], experiment.alignment, experiment.cache_dir).as_cap(cap)
                self.sources[name] = Dataset.of(reader, store, needs_labels=False)
        dataset, protocol = pooled(self.sources, experiment.source_balance), experiment.protocol
        return dataset, *train_and_validation(dataset, protocol.validation_share, protocol.seed)

    @property
    def seen_before(self) -> list[str]:
        """Signatures of the trials of other datasets that this run's weights owe something to."""
        inherited = self.saved.card.trained_on if self.saved else ()
        return [*inherited, *(self.source.train.store.signatures if self.source else ())]

    @property
    def people_before(self) -> list[str]:
        """Likewise, the digests of those trials' subjects."""
        inherited = self.saved.card.people if self.saved else ()
        return [*inherited, *(self.source.train.store.people() if self.source else ())]


def _require_statistics(splits: Sequence[Split], k: int) -> None:
    for person in (person for split in splits for person in people_tested(split, k)):
        if (n_windows := person.on[person.calibration.trial].sum()) < FEWEST_WINDOWS:
            raise UserError(
                f"A person's statistics need at least {FEWEST_WINDOWS} windows, and the calibration of subject "
                f"{person.test.table()['subject'].iat[0]} has {n_windows}. Raise protocol.calibration_trials."
            )


def _require_apart(sources: dict[str, Store], tested: Store) -> None:
    for name, store in sources.items():
        signatures = store.signatures, tested.signatures
        if shared := min(chain(same_signals(*signatures), same_files(*signatures)), default=None):
            which = "the source" if name == "source" else f"the source {name}"
            raise UserError(
                f"The source and the tested dataset share recordings: {store.describe_trial(shared[0])} of {which} "
                f"and {tested.describe_trial(shared[1])}. Take them out of one, or choose a source that differs."
            )
