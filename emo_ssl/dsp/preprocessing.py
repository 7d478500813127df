"""The settings of preprocessing, and how they adapt to a dataset."""

from math import ceil
from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from emo_ssl.errors import UserError
from emo_ssl.settings import Settings

EEG_BANDS = ((1.0, 4.0), (4.0, 8.0), (8.0, 14.0), (14.0, 31.0), (31.0, 50.0))
HIGHEST_DEFAULT_SFREQ = 200.0
LOWEST_ICA_SFREQ = 32.0
SHORTEST_WINDOW = 8  # samples
MOST_OVERLAPPING = 10  # windows that hold the same sample
FEWEST_FOR_AVERAGE = 4  # electrodes; on fewer, the average would take a third or more of what was recorded
# Past these, memory grows without bound or the arithmetic fails.
LOWEST_SFREQ, MOST_UPSAMPLING = 1.0, 16
LOWEST_NOTCH = 10.0  # each harmonic is one more filter
LOWEST_EDGE, NARROWEST_DE_BAND = 0.001, 0.01  # Hz; a DE band's padding is three times its inverse, in seconds
LONGEST_S = 1_000_000


class Preprocessing(Settings):
    """What is done to each trial, in this order. Nothing is fitted across trials, so no split can leak here."""

    bad_data: Literal["repair", "keep"] = "repair"
    # Seconds on each side of a trial that the filters may use. None is settled to all that the dataset's trials
    # leave free. Where it stays, as in old cards, it is 0.
    context_s: NonNegativeFloat | None = None
    notch: PositiveFloat | None = None  # mains frequency in Hz
    sfreq: PositiveFloat | None = None  # None: the recordings' lowest rate, at most 200 Hz
    band: tuple[NonNegativeFloat | None, PositiveFloat | None] | None = None  # Hz
    # None is settled to the average where the cap allows. Where it stays, as in old cards, it is "recorded".
    reference: Literal["average", "recorded"] | tuple[str, ...] | None = None
    crop: tuple[float | None, float | None] | None = None  # seconds, as a Python slice
    ica: bool = False
    reject_uv: PositiveFloat | None = None  # peak to peak within a window
    baseline: Literal["none", "mean_second", "scale", "entropy"] = "none"
    normalize: Literal["none", "trial", "electrode"] = "none"
    features: Literal["signals", "de"] = "signals"
    bands: tuple[tuple[PositiveFloat, PositiveFloat], ...] = EEG_BANDS  # Hz, for features=de
    window_s: PositiveFloat = 1.0
    stride_s: PositiveFloat | None = None  # None: window_s, so that windows do not overlap
    max_rejected: float = Field(default=0.5, ge=0, le=1)  # the share of a class's windows that training may lose

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for low, high in (*self.bands, self.band or (None, None)):
            if low and high and low >= high:
                raise ValueError(f"the band [{low:g}, {high:g}] is empty. Give the lower edge first.")
        if self.baseline == "entropy" and self.features != "de":
            raise ValueError("baseline=entropy needs features=de. For signals use baseline=scale.")
        if self.stride_s and not 1 <= round(self.window_s / self.stride_s, 9) <= MOST_OVERLAPPING:
            raise ValueError(
                f"stride_s must be from {self.window_s / MOST_OVERLAPPING:g} to {self.window_s:g}, the window's length."
            )
        return self

    @property
    def uses_whole_trial(self) -> bool:
        """Whether a window's values depend on distant parts of its trial."""
        return self.ica or self.normalize != "none"

    @property
    def rereferences(self) -> bool:
        return bool(self.reference) and self.reference != "recorded"

    def for_signals(
        self, native_sfreq: float, passband: tuple[float, float] | None, n_electrodes: int = 0, context_s: float = 0
    ) -> Self:
        """Fill in the rate and the reference, and cut the band-pass and DE's bands to what the data hold.

        The filter that a publisher has already applied, its `passband`, is by default applied again.
        That changes these data little, and a saved model then brings a raw recording to the same form.
        """
        sfreq = self.sfreq or min(native_sfreq, HIGHEST_DEFAULT_SFREQ)
        self._refuse_extremes(native_sfreq)
        nyquist = min(sfreq, native_sfreq) / 2
        low, high = self.band or (None, None)
        if (edge := high or low or 0) >= nyquist:
            raise UserError(
                f"preprocessing.band reaches {edge:g} Hz, but data at {2 * nyquist:g} Hz hold nothing above "
                f"{nyquist:g} Hz (Nyquist). Lower it, as in preprocessing.band=[1,{0.9 * nyquist:g}]."
            )
        if self.notch and self.notch >= native_sfreq / 2:
            raise UserError(
                f"preprocessing.notch={self.notch:g} is not below the recordings' Nyquist frequency, "
                f"{native_sfreq / 2:g} Hz. Set preprocessing.notch=null."
            )
        if self.ica and sfreq < LOWEST_ICA_SFREQ:
            raise UserError(f"ICA needs {LOWEST_ICA_SFREQ:g} Hz or more, not {sfreq:g}. Set preprocessing.ica=false.")
        if round(self.window_s * sfreq) < SHORTEST_WINDOW:
            raise UserError(
                f"preprocessing.window_s={self.window_s:g} holds under {SHORTEST_WINDOW} samples. Lengthen it."
            )

        held_low, held_high = passband or (0.0, nyquist)
        kept_low, kept_high = max(held_low, low or 0), min(held_high, high or 0.95 * nyquist)
        if kept_low >= kept_high:
            raise UserError(f"preprocessing.band lies outside the {held_low:g}-{held_high:g} Hz that these data hold.")
        cut = [(max(start, kept_low), min(stop, kept_high)) for start, stop in self.bands]
        bands = tuple((start, stop) for start, stop in cut if start < stop)
        if self.features == "de" and not bands:
            raise UserError(
                f"None of preprocessing.bands lies in the {kept_low:g}-{kept_high:g} Hz that these data hold."
            )
        if self.features == "de" and any(
            round(min(start, stop - start), 9) < NARROWEST_DE_BAND for start, stop in bands
        ):
            raise UserError(
                f"Each of preprocessing.bands must start at {NARROWEST_DE_BAND:g} Hz or more, and be as wide, "
                f"within the {kept_low:g}-{kept_high:g} Hz that these data hold. Widen or remove those that are not."
            )
        wants_filter = any(self.band) if self.band else self.features == "signals"  # DE has filters of its own
        band = (kept_low, kept_high) if wants_filter and passband else self.band
        reference = self.reference or ("average" if n_electrodes >= FEWEST_FOR_AVERAGE else None)
        context = (context_s or None) if self.context_s is None else min(self.context_s, context_s)
        settled = {"sfreq": sfreq, "band": band, "bands": bands, "reference": reference, "context_s": context}
        return self.model_copy(update=settled)

    def for_features(self, steps_per_s: float, bands: tuple[tuple[float, float], ...]) -> Self:
        """For a dataset that ships DE features, where only cropping and windowing are left to do."""
        if self.features != "de":
            raise UserError(
                "This method needs signals, but the data are DE features. "
                "Choose the dataset's signals, or a method that takes DE, such as de_linear."
            )
        if self.baseline != "none" or self.normalize != "none" or self.reject_uv:
            raise UserError("Ready-made DE features allow no preprocessing.baseline, normalize or reject_uv.")
        self._refuse_endless_times()
        steps = max(1, round(self.window_s * steps_per_s))
        stride = self.stride_s and min(steps, max(round(self.stride_s * steps_per_s), ceil(steps / MOST_OVERLAPPING)))
        times = {"window_s": steps / steps_per_s, "stride_s": stride and stride / steps_per_s}
        return type(self).model_validate(
            {"sfreq": steps_per_s, "crop": self.crop, "features": "de", "bands": bands} | times
        )

    def _refuse_extremes(self, native_sfreq: float) -> None:
        """Not in the validator, which a saved model's settings pass through too."""
        self._refuse_endless_times()
        if self.sfreq and not LOWEST_SFREQ <= self.sfreq <= MOST_UPSAMPLING * native_sfreq:
            raise UserError(
                f"preprocessing.sfreq={self.sfreq:g} is out of range. Choose from {LOWEST_SFREQ:g} Hz to "
                f"{MOST_UPSAMPLING} times the recordings' {native_sfreq:g} Hz; a higher rate than theirs adds nothing."
            )
        if self.notch and self.notch < LOWEST_NOTCH:
            raise UserError(
                f"preprocessing.notch={self.notch:g} is below {LOWEST_NOTCH:g} Hz. Give the mains frequency, 50 or 60."
            )
        if any(edge and edge < LOWEST_EDGE for edge in self.band or ()):
            raise UserError(f"preprocessing.band has an edge below {LOWEST_EDGE:g} Hz. Raise it, or write null.")

    def _refuse_endless_times(self) -> None:
        if any(abs(seconds or 0) > LONGEST_S for seconds in (self.window_s, *(self.crop or ()))):
            raise UserError(f"preprocessing.window_s and preprocessing.crop are in seconds, {LONGEST_S:,} at most.")

    @property
    def rate(self) -> float:
        """The sampling rate, once `for_signals` or `for_features` has settled it."""
        assert self.sfreq is not None
        return self.sfreq

    @property
    def window_samples(self) -> int:
        return round(self.window_s * self.rate)

    @property
    def stride_samples(self) -> int:
        return max(1, round((self.stride_s or self.window_s) * self.rate))

    def n_windows(self, n_samples: int) -> int:
        return max(0, (n_samples - self.window_samples) // self.stride_samples + 1)

    @property
    def window_rows(self) -> int:
        """The rows of the store that make one window: its samples, or its bands."""
        return len(self.bands) if self.features == "de" else self.window_samples

    @property
    def stride_rows(self) -> int:
        return len(self.bands) if self.features == "de" else self.stride_samples

    @property
    def seconds_per_row(self) -> float:
        return self.stride_samples / self.rate / self.stride_rows
