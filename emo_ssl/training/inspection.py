"""A sample of what a model makes of its windows, from which the report draws without the data."""

from pathlib import Path

import numpy as np

from emo_ssl.data.split import Split
from emo_ssl.inference.model import Model
from emo_ssl.storage import atomically

WINDOWS_PER_SIDE = {"train": 1500, "validation": 500, "test": 1000}


def save_inspection(path: Path, model: Model, inputs: Split, *, embed: bool) -> None:
    """`inputs` are the sides as the classifier takes them. Without `embed`, only test windows are explained."""
    rng = np.random.default_rng(0)
    network, classes, parts = model.network, model.card.classes, []
    for side in WINDOWS_PER_SIDE if embed else ["test"]:
        windows = getattr(inputs, side).labelled()
        sample = windows[np.sort(rng.permutation(len(windows))[: WINDOWS_PER_SIDE[side]])]
        if len(sample):
            table = sample.table().assign(side=side, label=np.array(classes)[sample.label])
            text = {name: table[name].to_numpy(str) for name in ("side", "label", "subject", "session", "stimulus")}
            embedding = (
                {"embedding": network.embeddings(sample), **model.card.method.inspect(network, sample)} if embed else {}
            )
            parts.append(text | {"trial": table["trial"].to_numpy()} | embedding | network.explanations(sample))
    if parts:
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        with atomically(path) as draft, draft.open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)
