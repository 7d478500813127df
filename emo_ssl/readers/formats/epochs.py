"""Files of epochs, read as one recording with a discontinuity between each epoch and the next."""

import re
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from emo_ssl.readers.checks import truncated
from emo_ssl.readers.events import JOIN, Marker
from emo_ssl.readers.formats.contents import Contents, array_reader


def epochs_contents(epochs: Any, names: Sequence[str] | None = None) -> Contents:
    """From mne Epochs. Each is a marker, named as its event, that runs from time 0 to the epoch's end."""
    samples = epochs.get_data(copy=False)  # (epochs, channels, samples)
    length = samples.shape[2]
    name_of = {code: name for name, code in epochs.event_id.items()}
    zero = round(-epochs.tmin * epochs.info["sfreq"])
    zero = zero if 0 <= zero < length - 1 else 0
    events = []
    for n, name in enumerate(names or [name_of[code] for code in epochs.events[:, 2]]):
        events += [Marker(JOIN, n * length, n * length), Marker(str(name), n * length + zero, (n + 1) * length)]
    return Contents(epochs.info, len(samples) * length, array_reader(np.concatenate(samples, axis=1)), events)


def read_eeglab_epochs(path: Path) -> Contents:
    import mne
    from pymatreader import read_mat

    try:
        epochs = mne.read_epochs_eeglab(path)
    except ValueError as error:
        sizes = re.match(r"cannot reshape array of size (\d+) into shape \((\d+),(\d+),(\d+)\)", str(error))
        if sizes and int(sizes[1]) < prod(map(int, sizes.groups()[1:])):
            raise truncated(path.with_suffix(".fdt"), f"it holds fewer epochs than {path.name} states") from None
        raise
    if not any("/" in name for name in epochs.event_id):
        return epochs_contents(epochs)
    # MNE names an epoch after all the events within it, such as "face/response". The one at time 0 is its own.
    fields = read_mat(path, variable_names=["epoch", "EEG"])
    table = fields.get("EEG", fields)["epoch"]
    names = [
        str(np.atleast_1d(kinds)[np.abs(np.atleast_1d(latencies)).argmin()])
        for kinds, latencies in zip(table["eventtype"], table["eventlatency"], strict=True)
    ]
    return epochs_contents(epochs, names)
