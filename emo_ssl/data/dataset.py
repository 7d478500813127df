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
        labels = reader.labels(store.trials["annotations"].tolist())
        present = [labels.classes[code] for code in np.unique(labels.codes) if code >= 0]
        if len(present) < 2:
            raise UserError(
                f"There is nothing to tell apart: the only class is {present}. Check data.target and the labels."
            )
        return cls(
            Windows.cut(store, labels.codes, rated=labels.rated),
            Task.of(store.electrodes, store.preprocessing, labels.classes),
            labels.rule,
        )
