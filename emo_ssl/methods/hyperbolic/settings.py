"""The hyperbolic pipeline's settings. Their published values are in experiments/method/hyperbolic.yaml."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from emo_ssl.methods.fitting import Fitting
from emo_ssl.settings import Settings


class FilterSettings(Settings):
    spatial: PositiveInt
    temporal: PositiveInt
    length_s: PositiveFloat
    band_passes: bool = False
    whitened: bool = False


class PairContrastSettings(Fitting):
    monitor: Literal["loss"] = "loss"
    window_s: PositiveFloat
    stride_s: PositiveFloat
    clips: Annotated[int, Field(ge=2)]
    validation_steps: PositiveInt
    pool_s: PositiveFloat
    stratified_norms: tuple[Literal["input", "pooled", "output"], ...]
    geometry: Literal["poincare", "cosine", "free_radius"]
    curvature: Annotated[float, Field(ge=1e-6, le=9)]  # beyond, float32 cannot tell the points from the ball's edge
    max_norm: PositiveFloat
    temperature: PositiveFloat
    label_weight: NonNegativeFloat
    head_width: PositiveInt


class LDSSettings(Settings):
    mode: Literal["whole_trial", "causal", "none"]
    process_noise: NonNegativeFloat
    observation_noise: PositiveFloat
    start_variance: PositiveFloat
