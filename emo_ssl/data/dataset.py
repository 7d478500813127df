"""A dataset that is ready to split: its windows, labelled for one target."""

from dataclasses import dataclass

import numpy as np

from emo_ssl.data.passband import require_one_band
from emo_ssl.data.rejection import ByClass, count_by_class, losses, notes_on, require_enough
from emo_ssl.data.store import Store
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.readers.base import Reader


@dataclass(frozen=True)
class Dataset:
    windows: Windows
    task: Task
    label_rule: str
    trial_codes: np.ndarray  # (the store's trials,) each one's class, or -1
    bad_data: ByClass
    notes: tuple[str, ...]  # those of the store, then those on bad data

    @classmethod
    def of(cls, reader: Reader, store: Store, *, checked: bool = True) -> "Dataset":
        """Unless `checked`, it may have lost too much to bad data or to filters to be trained on."""
        trials = store.trials[["subject", "annotations"]].to_numpy()
        labels = reader.labels([{"subject": subject, **annotations} for subject, annotations in trials])
        if labels.no_labels:
            raise UserError(labels.no_labels)
        present = [labels.classes[code] for code in np.unique(labels.codes) if code >= 0]
        if len(present) < 2:
            cause = f"the only class is {present}" if present else "every trial is left out"
            rule = f" ({labels.rule})" if labels.rule else ""
            raise UserError(f"There is nothing to tell apart: {cause}{rule}. Check data.target and the labels.")
        windows = Windows.cut(store, labels.codes, rated=labels.rated)
        is_labelled = labels.codes >= 0
        labelled = losses(windows)[is_labelled]
        counts = count_by_class(labelled, labels.codes[is_labelled], labels.classes)
        task = Task.of(store.electrodes, store.preprocessing, labels.classes)
        dataset = cls(windows, task, labels.rule, labels.codes, counts, (*store.notes, *notes_on(labelled, counts)))
        if checked:
            dataset.require_trainable()
        return dataset

    def require_trainable(self) -> None:
        store, labelled = self.windows.store, losses(self.windows)[self.trial_codes >= 0]
        require_enough(labelled, self.bad_data, store.preprocessing.max_rejected)
        if not store.holds_ready_made_de:
            require_one_band(labelled.query("lost < windows"), store.preprocessing)
