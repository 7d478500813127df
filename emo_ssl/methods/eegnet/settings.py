"""The network's settings. Their published values are in experiments/method/eegnet.yaml."""

from pydantic import PositiveFloat, PositiveInt

from emo_ssl.settings import Settings, Share


class NetworkSettings(Settings):
    temporal_filters: PositiveInt
    spatial_filters: PositiveInt
    kernel_s: PositiveFloat
    dropout: Share
