"""GSCL's settings. Their published values are in experiments/method/gscl.yaml."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from emo_ssl.methods.base import Fitting, Supervised
from emo_ssl.settings import Share

Distance = Literal["dtw", "tslearn_dtw", "soft_dtw"]


class PretrainSettings(Fitting):
    clips: Annotated[int, Field(ge=2)]
    group_size: PositiveInt
    crossover: bool
    shuffle_segments: tuple[Annotated[int, Field(ge=2)], ...]
    projector: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    temperature: PositiveFloat
    alpha: Share
    sharpness: PositiveFloat
    resist_outliers: bool = False
    constant_weights: bool = False
    distance: Distance


class FinetuneSettings(Supervised):
    hidden: tuple[PositiveInt, ...]
    dropout: Share
