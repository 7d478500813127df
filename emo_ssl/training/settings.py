"""How a run's stages are trained, whatever the method. No torch here, so that configs are checked at once."""

from typing import Any, Literal

from pydantic import PositiveInt

from emo_ssl.methods.base import Stage, Training
from emo_ssl.settings import Settings


class TrainerSettings(Settings):
    precision: Literal["float32", "bf16"] = "float32"
    devices: PositiveInt = 1  # that share a pretraining, which multiplies its batch and so changes its weights
    compile: bool = False
    data_on_device: bool = True

    def n_ranks(self, stage: Stage) -> int:
        """The processes that share this stage."""
        return self.devices if isinstance(stage, Training) and stage.pretraining and stage.settings.epochs else 1

    def key_for(self, stage: Stage) -> list[Any]:
        """Those of these settings that decide the stage's weights."""
        return [self.precision, self.n_ranks(stage)]
