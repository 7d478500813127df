"""The network's settings. Their values are in experiments/method/dgcnn.yaml."""

from typing import Annotated

from pydantic import Field, PositiveInt

from emo_ssl.settings import Settings, Share


class NetworkSettings(Settings):
    polynomials: Annotated[int, Field(ge=2)]  # the first is the identity, which ignores the graph
    width: PositiveInt
    hidden: PositiveInt
    dropout: Share
