"""BSP-Net: self-supervised pretraining with a prior of five brain regions. docs/methods/bsp-net.md gives its source."""

from emo_ssl.data.samplers import Shuffled
from emo_ssl.errors import UserError
from emo_ssl.methods.backbone import Backbone
from emo_ssl.methods.base import BackboneMethod, Training, classifying, pretraining_of
from emo_ssl.methods.bsp_net.settings import EncoderSettings, FinetuneSettings, RegionPriorSettings


class BSPNet(BackboneMethod):
    encoder: EncoderSettings
    pretrain: RegionPriorSettings
    finetune: FinetuneSettings

    def own_backbone(self) -> Backbone:
        return self.encoder.region_cnn()

    def chosen_backbone(self) -> Backbone:
        _require_map(chosen := super().chosen_backbone(), "bsp_net masks and pools brain regions", "method=simclr")
        return self.encoder.around(chosen)

    def pretraining(self) -> Training:
        from emo_ssl.methods.bsp_net.modules import BSPNetPretraining

        sampler = Shuffled(batch_size=self.pretrain.batch_size)
        return pretraining_of(BSPNetPretraining, self.pretrain, sampler, self.chosen_backbone())

    def finetuning(self) -> Training:
        return finetuning_with_capsules(self.finetune, self.chosen_backbone())


def finetuning_with_capsules(settings: FinetuneSettings, backbone: Backbone) -> Training:
    from emo_ssl.methods.bsp_net.modules import CapsuleClassifier
    from emo_ssl.methods.modules import FineTuning

    if settings.head == "plain" or (settings.head == "auto" and not backbone.maps_electrodes):
        return classifying(FineTuning, settings, backbone, hidden=settings.plain_hidden)
    _require_map(backbone, "Capsules are read from each electrode's features", "method.finetune.head=plain")
    return classifying(CapsuleClassifier, settings, backbone)


def _require_map(backbone: Backbone, reason: str, remedy: str) -> None:
    if not backbone.maps_electrodes:
        raise UserError(
            f"{reason}, which takes a feature map with a row for each electrode. The backbone "
            f"{backbone.network.rpartition('.')[2]} has no `feature_map`. Use backbone=resnet, or {remedy}."
        )
