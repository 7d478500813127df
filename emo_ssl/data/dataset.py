"""A dataset that is ready to split: its windows, labelled for one target."""

from dataclasses import dataclass, replace

import numpy as np

from emo_ssl.data.passband import require_one_band
from emo_ssl.data.rejection import ByClass, causes, count_by_class, losses, notes_on, require_enough
from emo_ssl.data.store import Store
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.readers.base import Labels, Reader


@dataclass(frozen=True)
class Dataset:
    windows: Windows
    task: Task
    label_rule: str
    trial_codes: np.ndarray  # (the store's trials,) each one's class, or -1
    bad_data: ByClass
    notes: tuple[str, ...]  # those of the store, then those on bad data
    unlabelled: Windows  # of the trials that have no label; those that the target's rule leaves out are in neither
    is_unlabelled: np.ndarray  # (the store's trials,)

    @classmethod
    def of(cls, reader: Reader, store: Store, *, checked: bool = True, needs_labels: bool = True) -> "Dataset":
        """Unless `checked`, it may have lost too much to bad data or to filters to be trained on."""
        labels = labels_of(reader, store)
        if needs_labels:
            require_classes(labels)
        windows = Windows.cut(store, labels.codes, rated=labels.rated)
        is_usable = labels.unlabelled & (store.trials["n_rows"].to_numpy() >= windows.length)
        # With nothing else to train on, cutting the short ones says why.
        unlabelled = Windows.cut(store, (is_usable if len(windows) or is_usable.any() else labels.unlabelled) - 1)
        unlabelled = replace(unlabelled.without_labels(), block_of_trial=windows.block_of_trial)
        is_labelled = labels.codes >= 0
        labelled = losses(windows)[is_labelled]
        counts = count_by_class(labelled, labels.codes[is_labelled], labels.classes)
        notes = [*store.notes, *notes_on(labelled, counts)]
        if is_usable.any():
            others = losses(unlabelled)[is_usable]
            notes += notes_on(others, count_by_class(others, np.zeros(len(others)), ["unlabelled"]))
        task = Task.of(store.electrodes, store.preprocessing, labels.classes)
        dataset = cls(windows, task, labels.rule, labels.codes, counts, tuple(notes), unlabelled, labels.unlabelled)
        if checked:
            dataset.require_trainable()
        return dataset

    @property
    def all_windows(self) -> Windows:
        return Windows.join([self.windows, self.unlabelled])

    def require_trainable(self) -> None:
        store, labelled = self.windows.store, losses(self.windows)[self.trial_codes >= 0]
        require_enough(labelled, self.bad_data, store.preprocessing.max_rejected)
        if not len(self.windows) and not len(self.unlabelled):
            cause = f"because of {why}" if (why := causes(losses(self.unlabelled))) else "since every trial is left out"
            raise UserError(f"No window is left, {cause}. python -m emo_ssl.prepare shows where.")
        if not store.holds_ready_made_de:
            require_one_band(store.trials[(self.windows or self.unlabelled).trial_mask()], store.preprocessing)


def labels_of(reader: Reader, store: Store) -> Labels:
    trials = store.trials[["subject", "annotations"]].to_numpy()
    return reader.labels([{"subject": subject, **annotations} for subject, annotations in trials])


def require_classes(labels: Labels) -> None:
    if labels.no_labels:
        raise UserError(labels.no_labels)
    present = [labels.classes[code] for code in np.unique(labels.codes) if code >= 0]
    if len(present) < 2:
        cause = f"the only class is {present}" if present else "every trial is left out"
        rule = f" ({labels.rule})" if labels.rule else ""
        raise UserError(f"There is nothing to tell apart: {cause}{rule}. Check data.target and the labels.")
