"""The SimCLR baseline: instance contrast on BSP-Net's encoder and augmentations. See docs/methods/simclr.md."""

from emo_ssl.methods.base import Training
from emo_ssl.methods.bsp_net import RegionEncoderMethod


class SimCLR(RegionEncoderMethod):
    @classmethod
    def name(cls) -> str:
        return "simclr"

    def pretraining(self) -> Training:
        from emo_ssl.methods.simclr.pretraining import SimCLRPretraining

        return self.pretraining_with(SimCLRPretraining)
