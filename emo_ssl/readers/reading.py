"""What a user may have to say about recordings whose files do not say it, or say it wrongly."""

from pydantic import PositiveFloat

from emo_ssl.settings import Settings


class Reading(Settings):
    """The same keys serve `data.`, predict's options and a model's call."""

    montage: str | None = None  # one of MNE's built-in montages, or a file of positions
    channels: tuple[str, ...] | None = None  # the sites of the EEG channels, in order
    unit: str | None = None
    sfreq: PositiveFloat | None = None
