"""The network's settings. Their values are in experiments/method/region_transformer.yaml."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from emo_ssl.settings import Settings, Share


class RegionSettings(Settings):
    regions: Literal["anatomical", "shuffled", "flat"]
    shared_weights: bool
    branches: Literal["cross_attention", "concatenation", "cnn", "transformer"]
    fusion: Literal["attention", "mean"]
    width: Annotated[int, Field(ge=2)]
    kernels: Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
    layers: PositiveInt
    heads: PositiveInt
    neighbours: PositiveInt | None
    dropout: Share

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"{self.heads} heads cannot share width={self.width}. Make it a multiple of heads.")
        if any(kernel % 2 == 0 for kernel in self.kernels):
            raise ValueError("an even kernel has no centre electrode. Use odd kernels, such as [3,5,7].")
        if self.neighbours and self.branches == "cnn":
            raise ValueError("neighbours masks the Transformer, which branches=cnn leaves out. Set neighbours=null.")
        return self
