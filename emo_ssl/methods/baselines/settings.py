"""The baselines' settings. Their values are in experiments/method/."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from emo_ssl.settings import Settings, Share


class EEGNetSettings(Settings):
    temporal_filters: PositiveInt
    spatial_filters: PositiveInt
    kernel_s: PositiveFloat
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
