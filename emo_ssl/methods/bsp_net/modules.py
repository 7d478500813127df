"""BSP-Net's two stages."""

from typing import cast

import torch
from torch import Tensor, nn

from emo_ssl.data.loader import Batch
from emo_ssl.data.task import Task
from emo_ssl.dsp.electrodes import labels
from emo_ssl.errors import UserError
from emo_ssl.methods.bsp_net.settings import FinetuneSettings, RegionPriorSettings
from emo_ssl.methods.layers import Encoder, output_shape, present_in
from emo_ssl.methods.modules import EncoderClassifier, Objective, accuracy
from emo_ssl.nn.augmentations import TwoViews, Views, electrode_mask, time_block_mask
from emo_ssl.nn.capsules import CapsuleHead, margin_loss
from emo_ssl.nn.losses import KMeansPrototypes, RegionPrototypes, masked_mse
from emo_ssl.nn.region_cnn import Decoder, RegionNetwork


def _network(encoder: Encoder) -> RegionNetwork:
    return cast(RegionNetwork, encoder.backbone)


def as_rows(encoder: Encoder, x: Tensor) -> Tensor:
    """(batch, electrodes, samples) in microvolts -> (batch, rows, samples) z-scores, region by region."""
    return encoder.standardize(x)[:, _network(encoder).regions.order]


class BSPNetPretraining(Objective):
    """Rebuild masked regions (MBRM), and draw each region to its prototype (BRPC).

    A loss with weight 0 gets no layers and no encoder passes.
    """

    def __init__(self, task: Task, encoder: Encoder, settings: RegionPriorSettings) -> None:
        super().__init__(task, encoder, settings)
        self.settings = settings
        regions, map_shape = _network(encoder).regions, output_shape(encoder.backbone, task.shape, "weighted_map")
        if len(regions) < 2:
            raise UserError(
                "bsp_net pretrains by comparing brain regions, but all electrodes "
                f"({', '.join(labels(task.electrodes))}) are {regions.names[0]}. Use method.training=scratch, "
                "or method=simclr."
            )
        self.augment = TwoViews(regions.membership, task.shape[1], task.sfreq, **dict(settings.augment))
        if settings.mbrm_weight:
            self.decoder = Decoder(map_shape, task.shape[1])
        if settings.brpc_weight:
            hidden, n_out = settings.projector
            self.projector = nn.Sequential(nn.Linear(2 * map_shape[2], hidden), nn.ReLU(), nn.Linear(hidden, n_out))
            prototypes = KMeansPrototypes if settings.prototypes == "kmeans" else RegionPrototypes
            self.contrast = prototypes(len(regions), n_out, settings.temperature, settings.momentum)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, network, clean = self.settings, _network(self.encoder), as_rows(self.encoder, batch.x)
        views = self.augment(clean)
        mask, n_reused = self._reconstruction_mask(clean, views)
        # One encoder pass over the masked windows, then the views. The two overlap in the n_reused views that
        # are masked windows already, which rolls those windows to the end of the masked ones.
        inputs = [clean.masked_fill(mask, 0)[n_reused:]] if settings.mbrm_weight else []
        present = None if batch.present is None else batch.present[network.regions.order]
        features = network.weighted_map(torch.cat([*inputs, *views.x] if settings.brpc_weight else inputs), present)

        regions_present = None
        if present is not None:  # a site that the source lacks is neither rebuilt nor drawn to a prototype
            rows = present[:, None]
            mask, regions_present = mask & rows, (network.regions.membership * rows).any(dim=0)
        values, loss = {}, clean.new_zeros(())
        if settings.mbrm_weight:
            rebuilt = self.decoder(features[: len(clean)]).roll(n_reused, dims=0)
            values["mbrm"] = masked_mse(rebuilt, clean, mask)
            loss = loss + settings.mbrm_weight * values["mbrm"]
        if settings.brpc_weight:
            summaries = network.region_summaries(features, present)[-2 * len(clean) :]
            values |= self.contrast(self.projector(summaries), regions_present)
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


class CapsuleClassifier(EncoderClassifier):
    head: CapsuleHead

    def __init__(self, task: Task, encoder: Encoder, settings: FinetuneSettings) -> None:
        super().__init__(task, encoder, settings)
        self.settings = settings.capsules
        sizes = self.settings.model_dump(exclude={"data_init", "margins", "absent_weight"})
        self.head = CapsuleHead(output_shape(encoder.backbone, task.shape, "weighted_map"), len(task.classes), **sizes)

    def feature_map(self, x: Tensor) -> Tensor:
        """(batch, rows, steps, planes)"""
        network = _network(self.encoder)
        return network.weighted_map(as_rows(self.encoder, x), present_in(x)[:, network.regions.order])

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        if self.global_step == 0 and self.settings.data_init:
            with torch.no_grad():
                self.head.initialise_on(self.feature_map(batch.x))

    def lengths(self, x: Tensor) -> Tensor:
        """(batch, classes) lengths of the class capsules."""
        return torch.linalg.vector_norm(self.head(self.feature_map(x)), dim=2)

    def forward(self, x: Tensor) -> Tensor:
        """Logits whose softmax is each length's share of their sum."""
        return self.lengths(x).clamp(min=1e-12).log()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        lengths, settings = self.lengths(batch.x), self.settings
        loss = margin_loss(lengths, batch.label, settings.margins, settings.absent_weight)
        return {"loss": loss, "accuracy": accuracy(lengths, batch.label)}
