"""Pretraining: rebuild masked regions (MBRM), and draw each region to its prototype (BRPC)."""

from typing import Any

import torch
from torch import Tensor

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp.electrodes import labels
from emo_ssl.errors import UserError
from emo_ssl.methods.bsp_net.augmentation import Augmentation, Views
from emo_ssl.methods.bsp_net.encoder import RegionEncoder
from emo_ssl.methods.bsp_net.masks import electrode_mask, time_block_mask
from emo_ssl.methods.bsp_net.prototypes import KMeansPrototypes, RegionPrototypes, projector
from emo_ssl.methods.bsp_net.reconstruction import Decoder, masked_mse
from emo_ssl.methods.bsp_net.settings import EncoderSettings, PretrainSettings
from emo_ssl.methods.modules import StageModule


class BSPNetPretraining(StageModule):
    """A loss with weight 0 gets no layers and no encoder passes."""

    def __init__(self, task: Task, previous: Any, settings: PretrainSettings, encoder: EncoderSettings) -> None:
        super().__init__(task, previous, settings)
        self.settings = settings
        self.encoder = RegionEncoder(task, encoder)
        regions, planes = self.encoder.regions, self.encoder.planes
        if len(regions) < 2:
            raise UserError(
                "bsp_net pretrains by comparing brain regions, but all electrodes "
                f"({', '.join(labels(task.electrodes))}) are {regions.names[0]}. Use method.training=scratch, "
                "or method=simclr."
            )
        self.augment = Augmentation(task, regions, settings.augment)
        if settings.mbrm_weight:
            self.decoder = Decoder(task.shape[0], task.shape[1], planes)
        if settings.brpc_weight:
            self.projector = projector(2 * planes, *settings.projector)
            prototypes = KMeansPrototypes if settings.prototypes == "kmeans" else RegionPrototypes
            self.contrast = prototypes(len(regions), settings.projector[1], settings.temperature, settings.momentum)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, clean = self.settings, self.encoder.prepare(batch.x)
        views = self.augment(clean)
        mask, n_reused = self._reconstruction_mask(clean, views)
        # One encoder pass over the masked windows, then the views. The two overlap in the n_reused views that
        # are masked windows already, which rolls those windows to the end of the masked ones.
        inputs = [clean.masked_fill(mask, 0)[n_reused:]] if settings.mbrm_weight else []
        features = self.encoder(torch.cat([*inputs, *views.x] if settings.brpc_weight else inputs))

        values, loss = {}, clean.new_zeros(())
        if settings.mbrm_weight:
            rebuilt = self.decoder(features[: len(clean)]).roll(n_reused, dims=0)
            values["mbrm"] = masked_mse(rebuilt, clean, mask)
            loss = loss + settings.mbrm_weight * values["mbrm"]
        if settings.brpc_weight:
            values |= self.contrast(self.projector(self.encoder.region_summaries(features)[-2 * len(clean) :]))
            loss = loss + settings.brpc_weight * values["brpc"]
        return {"loss": loss} | values

    def _reconstruction_mask(self, clean: Tensor, views: Views) -> tuple[Tensor, int]:
        """The mask, and for how many windows the first view already applies it."""
        if self.settings.mask == "regions":
            return views.region_mask, views.n_masked if self.settings.brpc_weight else 0
        draw = time_block_mask if self.settings.mask == "time_block" else electrode_mask
        return draw(clean, self.settings.augment.mask_rate), 0

    def diagnostics(self) -> dict[str, float]:
        # A row's position gives its region away, so BRPC can be solved well within the first epoch.
        return {"brpc_unsaturated_steps": float(self.contrast.unsaturated_steps)} if self.settings.brpc_weight else {}
