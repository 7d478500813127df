"""DANN's settings. Their values are in experiments/method/dann.yaml."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from emo_ssl.settings import Settings, Share


class NetworkSettings(Settings):
    extractor: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    predictor: tuple[PositiveInt, ...]
    discriminator: tuple[PositiveInt, ...]
    dropout: Share


class ReversalSettings(Settings):
    strength: NonNegativeFloat
    steepness: PositiveFloat
