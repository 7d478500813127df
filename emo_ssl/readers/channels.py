"""Which of a recording's channels are scalp electrodes, and where they lie."""

from pathlib import Path
from typing import Any

from emo_ssl.dsp.electrodes import canonical_name
from emo_ssl.errors import UserError
from emo_ssl.names import listing
from emo_ssl.readers.reading import Reading


def sort_channels(path: Path, info: Any, reading: Reading) -> tuple[dict[str, int], list[str]]:
    """From an mne Info: each electrode's channel index by its canonical name, and the other signals' names."""
    names, other_signals = info.ch_names, []
    electrodes: dict[str, int] = {}
    for index, (name, kind) in enumerate(zip(names, info.get_channel_types(), strict=True)):
        electrode = canonical_name(name) if kind == "eeg" else None
        if electrode is None:
            other_signals.append(name)
        elif electrodes.setdefault(electrode, index) != index:
            raise UserError(
                f"{path}: '{names[electrodes[electrode]]}' and '{name}' "
                f"are both electrode {electrode}. Rename or remove one."
            )
    if not electrodes:
        raise UserError(
            f"{path} has no scalp electrodes among its signals ({listing(names)}). "
            "Name the EEG channels by their 10-20 sites, such as Fp1 or Cz."
        )
    return electrodes, other_signals
