"""A method as a user would write it from docs/extending.md: plain layers, and no flag or hand-over of its own."""

from torch import nn

from emo_ssl.data.samplers import Shuffled
from emo_ssl.methods.base import PretrainedMethod, Supervised, Training
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import Classifier, StageModule


def encoder(task, width):
    layers = [nn.Conv1d(len(task.electrodes), width, 5), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten()]
    return nn.Sequential(Standardize((len(task.electrodes), 1)), *layers, nn.Dropout(0.2))


class Amplitudes(StageModule):
    def __init__(self, task, previous, settings, width):
        super().__init__(task, previous, settings)
        self.encoder, self.head = encoder(task, width), nn.Linear(width, len(task.electrodes))

    def losses(self, batch):
        return {"loss": nn.functional.mse_loss(self.head(self.encoder(batch.x)), batch.x.std(dim=-1).log())}


class Emotions(Classifier):
    def __init__(self, task, previous, settings, width):
        super().__init__(task, previous, settings)
        self.encoder, self.head = encoder(task, width), nn.Linear(width, len(task.classes))

    def forward(self, x):
        return self.head(self.encoder(x))


class OwnMethod(PretrainedMethod):
    widths: tuple[int, int] = (6, 6)
    pretrain: Supervised = Supervised(batch_size=32, epochs=3, min_steps=None, max_steps=4, lr=0.03, lr_decay="cosine")
    finetune: Supervised = Supervised(batch_size=32, epochs=9, min_steps=6, lr=0.1, patience=2, warmup_steps=3)

    def pretraining(self):
        return self._stage(Amplitudes, self.pretrain, self.widths[0])

    def finetuning(self):
        return self._stage(Emotions, self.finetune, self.widths[1])

    def _stage(self, module, settings, width):
        sampler = Shuffled(batch_size=settings.batch_size)
        return Training(module=module, settings=settings, sampler=sampler, arguments={"width": width})
