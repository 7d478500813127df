"""A dataset that is ready to split: its windows, labelled for one target."""

from dataclasses import dataclass

import numpy as np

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

    @classmethod
    def of(cls, reader: Reader, store: Store) -> "Dataset":
        trials = store.trials[["subject", "annotations"]].to_numpy()
        labels = reader.labels([{"subject": subject, **annotations} for subject, annotations in trials])
        present = [labels.classes[code] for code in np.unique(labels.codes) if code >= 0]
        if len(present) < 2:
            cause = f"the only class is {present}" if present else "every trial is left out"
            rule = f" ({labels.rule})" if labels.rule else ""
            raise UserError(f"There is nothing to tell apart: {cause}{rule}. Check data.target and the labels.")
        return cls(
            Windows.cut(store, labels.codes, rated=labels.rated),
            Task.of(store.electrodes, store.preprocessing, labels.classes),
            labels.rule,
        )
