"""BSP-Net's settings. Their published values are in experiments/method/bsp_net.yaml."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from emo_ssl.methods.backbone import Backbone, ByRegion
from emo_ssl.methods.fitting import Supervised, Unsupervised
from emo_ssl.settings import Settings, Share


def _ascending(values: tuple[float, ...]) -> tuple[float, ...]:
    if list(values) != sorted(values):
        raise ValueError(f"{list(values)} is not in ascending order. Give the lowest value first.")
    return values


Ascending = AfterValidator(_ascending)


class EncoderSettings(Settings):
    width: PositiveInt
    attention: bool
    shuffled_regions: bool
    stem_s: PositiveFloat | None = None

    def region_cnn(self) -> Backbone:
        return Backbone(network="emo_ssl.nn.region_cnn.RegionCNN", arguments=dict(self), scaling="zscore")

    def around(self, backbone: Backbone) -> Backbone:
        """`backbone` below the regions and their attention, if it has a feature map for them."""
        if not backbone.maps_electrodes:
            return backbone
        return ByRegion(**dict(backbone), attention=self.attention, shuffled_regions=self.shuffled_regions)


class AugmentSettings(Settings):
    shortest_crop: Annotated[float, Field(gt=0, le=1)]
    band_edges: Annotated[tuple[NonNegativeFloat, ...], Field(min_length=2), Ascending]
    band_gain: Annotated[tuple[NonNegativeFloat, NonNegativeFloat], Ascending]
    dropped_electrodes: Annotated[tuple[Share, Share], Ascending]
    mask_rate: Annotated[float, Field(gt=0, lt=1)]
    snr_db: Annotated[tuple[float, float], Ascending]
    always_mask_first: bool


class ContrastSettings(Unsupervised):
    """What every pretraining on two augmented views needs."""

    augment: AugmentSettings
    projector: tuple[PositiveInt, PositiveInt]
    temperature: PositiveFloat


class RegionPriorSettings(ContrastSettings):
    mbrm_weight: NonNegativeFloat
    mask: Literal["regions", "time_block", "electrodes"]
    brpc_weight: NonNegativeFloat
    prototypes: Literal["regions", "kmeans"]
    momentum: Annotated[float, Field(ge=0, lt=1)]

    @model_validator(mode="after")
    def _has_a_loss(self) -> Self:
        if not self.mbrm_weight and not self.brpc_weight:
            raise ValueError("mbrm_weight and brpc_weight are both 0. To skip pretraining use method.training=scratch.")
        return self


class CapsuleSettings(Settings):
    planes: PositiveInt
    batch_norm: bool
    data_init: bool = False
    primary_size: PositiveInt
    class_size: PositiveInt
    routing_rounds: PositiveInt
    margins: Annotated[tuple[Share, Share], Ascending]
    absent_weight: NonNegativeFloat

    @model_validator(mode="after")
    def _planes_make_whole_capsules(self) -> Self:
        if self.planes % self.primary_size:
            raise ValueError(
                f"{self.planes} planes do not split into capsules of {self.primary_size}. "
                "Make planes a multiple of primary_size."
            )
        return self


class FinetuneSettings(Supervised):
    head: Literal["capsules", "plain", "auto"]  # auto: capsules, if the backbone has a feature map for them
    capsules: CapsuleSettings
    plain_hidden: tuple[PositiveInt, ...]
