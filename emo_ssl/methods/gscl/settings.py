"""GSCL's settings. Their published values are in experiments/method/gscl.yaml."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from emo_ssl.methods.fitting import Fitting
from emo_ssl.settings import Share


class GroupContrastSettings(Fitting):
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
    distance: Literal["dtw", "tslearn_dtw", "soft_dtw"]
