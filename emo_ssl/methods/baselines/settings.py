"""The baselines' settings. Their values are in experiments/method/."""

from typing import Annotated

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from emo_ssl.settings import Settings, Share


def _ascending(band: tuple[float, float]) -> tuple[float, float]:
    if band[0] >= band[1]:
        raise ValueError(f"the band [{band[0]:g}, {band[1]:g}] is empty. Give the lower edge first.")
    return band


Band = Annotated[tuple[PositiveFloat, PositiveFloat], AfterValidator(_ascending)]  # Hz


class EEGNetSettings(Settings):
    temporal_filters: PositiveInt
    spatial_filters: PositiveInt
    kernel_s: PositiveFloat
    band_passes: bool = False
    dropout: Share


class DGCNNSettings(Settings):
    polynomials: Annotated[int, Field(ge=2)]  # the first is the identity, which ignores the graph
    width: PositiveInt
    hidden: PositiveInt
    dropout: Share


class DANNSettings(Settings):
    extractor: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    predictor: tuple[PositiveInt, ...]
    discriminator: tuple[PositiveInt, ...]
    dropout: Share


class ReversalSettings(Settings):
    strength: NonNegativeFloat
    steepness: PositiveFloat
