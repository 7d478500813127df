"""What a network needs to know about its data."""

from dataclasses import dataclass

from emo_ssl.data.store import Store


@dataclass(frozen=True)
class Task:
    electrodes: tuple[str, ...]
    sfreq: float
    shape: tuple[int, ...]  # one input: (electrodes, samples), (electrodes, bands) or (features,)
    classes: tuple[str, ...]  # empty for a stage that uses no labels

    @classmethod
    def of(cls, store: Store, classes: tuple[str, ...]) -> "Task":
        shape = (len(store.electrodes), store.preprocessing.window_rows)
        return cls(store.electrodes, store.preprocessing.rate, shape, classes)
