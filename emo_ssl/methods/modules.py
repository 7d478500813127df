"""The bases of the modules that stages build."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import islice
from typing import Any, Self

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import lr_scheduler
from torchmetrics import Metric

from emo_ssl.data.loader import Batch, Loader
from emo_ssl.data.samplers import StimulusGroups
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.methods import checkpoints
from emo_ssl.methods.fitting import Fitting, Supervised
from emo_ssl.methods.layers import Encoder, Standardize
from emo_ssl.nn.augmentations import blur_subjects
from emo_ssl.nn.layers import mlp

UNSIZED_LOADER_BATCHES = 1000  # fit the input scaling where a loader has no length, and so may never end


class Sums(Metric):
    """An epoch's sums of several scalars at once, kept on the device.

    For a loss and an accuracy, a step spends 10 µs here, 33 µs on a MeanMetric each, and 220 µs on self.log.
    """

    full_state_update = False
    totals: Tensor  # (values + 1,) weighted sums, and last the number of windows

    def __init__(self, n_values: int) -> None:
        super().__init__()
        self.add_state("totals", torch.zeros(n_values + 1), dist_reduce_fx="sum")

    def update(self, values: Iterable[Tensor], n_windows: int) -> None:
        scalars = [value.float().reshape(()) for value in values]
        self.totals.add_(torch.stack([*scalars, scalars[0].new_ones(())]), alpha=n_windows)

    def compute(self) -> Tensor:
        return self.totals


class StageModule(LightningModule, ABC):
    """A subclass builds its layers and defines `losses`; logging and the optimiser are taken care of."""

    allows_bf16 = True  # False keeps the whole stage in float32, whatever `precision` says

    def __init__(self, task: Task, previous: nn.Module | None, settings: Fitting) -> None:
        super().__init__()
        self.task, self.fitting = task, settings
        self.sums: dict[tuple[str, ...], Sums] = {}  # by the side, and the names that its steps gave
        self.compiled_losses: Callable[[Batch], dict[str, Tensor]] | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        # Lightning sets this twice around each of a step's hooks, and nn.Module would look for parameters in it.
        (object if name == "_current_fx_name" else nn.Module).__setattr__(self, name, value)

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Scalars to log, among them the "loss" to minimise."""

    def take_encoder(self, previous: nn.Module) -> None:
        """Start `self.encoder` from the previous stage's, unless the constructor has built on that already."""
        theirs = encoder_of(previous)
        if theirs in self.modules():
            return
        try:
            encoder_of(self).load_state_dict(theirs.state_dict())
        except RuntimeError as error:
            raise UserError(
                f"The encoder of {type(self).__name__} has other layers than that of {type(previous).__name__}, so the "
                "pretraining would be lost. Build both alike, or set self.encoder = previous.encoder."
            ) from error

    def derivation(self) -> Callable[[Tensor], Tensor] | None:
        """What the loader applies to a stack of several batches' `x`, outside the step, to get their `derived`."""
        return None

    def diagnostics(self) -> dict[str, float]:
        """Further values to record once per epoch."""
        return {}

    def on_train_start(self) -> None:
        loader: Any = self.trainer.train_dataloader
        if isinstance(loader, Loader):
            self.calibrate(loader.windows)
            return
        for layer in self.modules():
            if isinstance(layer, Standardize):
                layer.fit(batch.x.flatten(0, -len(self.task.shape) - 1) for batch in self.training_batches())

    def training_batches(self) -> Iterator[Batch]:
        """One pass over the Trainer's DataLoader, apart from its epochs."""
        loader: Any = copy(self.trainer.train_dataloader)
        loader._iterator = None  # persistent workers would share it with the epoch that has already begun
        n_batches = self.trainer.num_training_batches
        batches = islice(loader, UNSIZED_LOADER_BATCHES if n_batches == float("inf") else int(n_batches))
        return (Batch.of(batch, len(self.task.shape)) for batch in batches)

    def calibrate(self, train: Windows) -> None:
        """Fit the input scaling. Pretraining may have done so on other data; each stage does it anew."""
        fit_scaling(self, train)

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Batch:
        batch = Batch.of(batch, len(self.task.shape))
        if self.training and batch.x.ndim == len(self.task.shape) + 1:
            for stage, _ in getattr(self, checkpoints.KEY, [])[-1:]:
                if stage.pretraining and isinstance(stage.sampler, StimulusGroups):
                    raise UserError(
                        f"{type(self).__name__} compares people who saw the same clip, so x must be (clips, subjects, "
                        "electrodes, samples). Fit it on stage.datamodule(data.split), or batch your windows so."
                    )
        return batch

    def training_step(self, batch: Batch) -> Tensor:
        return self._step("train", batch)

    def validation_step(self, batch: Batch) -> Tensor:
        return self._step("val", batch)

    def test_step(self, batch: Batch) -> Tensor:
        return self._step("test", batch)

    def _step(self, side: str, batch: Batch) -> Tensor:
        values = self.compiled_losses(batch) if self.compiled_losses and self.training else self.losses(batch)
        if not isinstance(values, Mapping) or (key := (side, *values)) not in self.sums:
            self.require_scalars(values)
            self.sums[key] = Sums(len(values)).to(values["loss"].device)
        self.sums[key].update([value.detach() for value in values.values()], batch.label.numel())
        return values["loss"]

    def require_scalars(self, values: object) -> None:
        method = f"{type(self).__name__}.losses"
        if not isinstance(values, Mapping) or "loss" not in values:
            raise UserError(f'{method} must return a dictionary that holds "loss", as in {{"loss": loss}}.')
        for name, value in values.items():
            if not isinstance(value, Tensor) or value.numel() != 1:
                found = f"has the shape {tuple(value.shape)}" if isinstance(value, Tensor) else "is not a tensor"
                raise UserError(f"{method} must return tensors of one number each, but {name!r} {found}.")

    def take_means(self, side: str) -> dict[str, float]:
        """The means since the last call, over all ranks, named as in "val_loss". This waits for the device."""
        sums: dict[str, tuple[float, float]] = {}
        for key in [key for key in self.sums if key[0] == side]:
            *totals, n_windows = self.sums.pop(key).compute().tolist()
            for name, total in zip(key[1:], totals, strict=True):
                before = sums.get(name, (0, 0))
                sums[name] = before[0] + total, before[1] + n_windows
        return {f"{side}_{name}": total / n_windows for name, (total, n_windows) in sums.items()}

    def on_train_epoch_end(self) -> None:
        self.log_dict(self.take_means("train"), sync_dist=True)

    def on_validation_epoch_end(self) -> None:
        self.log_dict(self.take_means("val"), sync_dist=True)

    def on_test_epoch_end(self) -> None:
        self.log_dict(self.take_means("test"), sync_dist=True)

    def configure_optimizers(self) -> Any:
        fitting = self.fitting
        adam = torch.optim.AdamW if fitting.optimizer == "adamw" else torch.optim.Adam
        pretrained: list[Any] = [part for part in self.modules() if hasattr(part, "max_lr")]
        limits = {parameter: part.max_lr for part in pretrained for parameter in part.parameters()}
        by_rate: dict[float, list[Tensor]] = {fitting.lr: []}
        for parameter in filter(lambda each: each.requires_grad, self.parameters()):
            by_rate.setdefault(min(fitting.lr, limits.get(parameter, fitting.lr)), []).append(parameter)
        trained = [{"params": parameters, "lr": lr} for lr, parameters in by_rate.items()]
        fused = self.device.type in ("cpu", "cuda")
        with suppress(RuntimeError):  # there is no Trainer. Lightning cannot clip for a fused step in mixed precision
            fused &= not (self.trainer.gradient_clip_val and "mixed" in self.trainer.precision)
        optimizer = adam(trained, lr=fitting.lr, weight_decay=fitting.weight_decay, fused=fused)
        match fitting.lr_decay:
            case "cosine":
                return [optimizer], [lr_scheduler.CosineAnnealingLR(optimizer, fitting.epochs)]
            case "cosine_restarts":
                return [optimizer], [lr_scheduler.CosineAnnealingWarmRestarts(optimizer, fitting.lr_period)]
            case "halve":
                return [optimizer], [lr_scheduler.StepLR(optimizer, fitting.lr_period, gamma=0.5)]
        return optimizer

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        """Warm-up scales the rate for one step at a time, so the schedule and a checkpoint know nothing of it."""
        scheduled = [group["lr"] for group in optimizer.param_groups]
        if self.global_step < self.fitting.warmup_steps:
            for group in optimizer.param_groups:
                group["lr"] *= (self.global_step + 1) / self.fitting.warmup_steps
        super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)
        for group, lr in zip(optimizer.param_groups, scheduled, strict=True):
            group["lr"] = lr

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[checkpoints.KEY] = checkpoints.record(self)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = None, strict: bool | None = None, **options: Any
    ) -> Self:
        """Builds the module through its stage, unless you name the constructor's arguments."""
        if options.keys() - {"weights_only"}:
            return super().load_from_checkpoint(checkpoint_path, map_location, strict=strict, **options)
        checkpoint = torch.load(checkpoint_path, map_location or "cpu", **{"weights_only": True} | options)
        module = checkpoints.rebuild(checkpoint.get(checkpoints.KEY, []), cls)
        module.on_load_checkpoint(checkpoint)
        module.load_state_dict(checkpoint["state_dict"], strict=strict is not False)
        return module.to(next(iter(checkpoint["state_dict"].values())).device)


class Classifier(StageModule):
    """A method's last stage. `forward` maps (batch, *task.shape) to (batch, classes) logits."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits = self(batch.x)
        return {"loss": F.cross_entropy(logits, batch.label), "accuracy": accuracy(logits, batch.label)}

    def training_step(self, batch: Batch) -> Tensor:
        if isinstance(self.fitting, Supervised) and self.fitting.blur_subjects:
            batch = batch._replace(x=blur_subjects(batch.x, batch.label, self.task.kind))
        return super().training_step(batch)

    def probabilities(self, x: Tensor) -> Tensor:
        """(batch, classes)"""
        return self(x).softmax(dim=1)

    def embed(self, x: Tensor) -> Tensor:
        """(batch, features) from which the classes are read; the input itself unless overridden."""
        return x.flatten(1)

    def explain(self, x: Tensor) -> dict[str, Tensor]:
        """Further outputs, each (batch, ...). "electrode_weights", (batch, electrodes), is drawn on a scalp."""
        return {}

    def selection(self) -> dict[str, Any]:
        """If it chose settings of its own: what was "chosen", and its "validation_accuracy", for the results."""
        return {}

    def predict_step(self, batch: Batch) -> Tensor:
        return self.probabilities(batch.x)


class Objective(StageModule):
    """A way to pretrain any encoder. A subclass adds its augmentations and heads, and defines `losses`."""

    def __init__(self, task: Task, encoder: Encoder, settings: Fitting) -> None:
        super().__init__(task, encoder, settings)
        self.encoder = encoder


class EncoderClassifier(Classifier):
    """An encoder and a `head`, which a subclass adds, trained together."""

    head: nn.Module

    def __init__(self, task: Task, encoder: Encoder, settings: Fitting) -> None:
        super().__init__(task, encoder, settings)
        self.encoder = encoder

    def embed(self, x: Tensor) -> Tensor:
        return self.encoder(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.embed(x))

    def explain(self, x: Tensor) -> dict[str, Tensor]:
        return self.encoder.explain(x)


class FineTuning(EncoderClassifier):
    def __init__(
        self, task: Task, encoder: Encoder, settings: Fitting, hidden: Sequence[int], dropout: float = 0.0
    ) -> None:
        super().__init__(task, encoder, settings)
        self.head = mlp([encoder.n_features, *hidden, len(task.classes)], dropout)


class Embedder(Classifier):
    """A pretrained encoder alone, with any layers that are kept together with it. It has no classes."""

    def __init__(self, task: Task, previous: nn.Module, settings: Fitting) -> None:
        super().__init__(task, previous, settings)
        self.kept = around_encoder(previous)
        self._path = next(name for name, part in self.named_modules() if part is encoder_of(previous))

    @property
    def encoder(self) -> nn.Module:
        return self.get_submodule(self._path)

    def calibrate(self, train: Windows) -> None:
        """The pretraining's input scaling stays."""

    def embed(self, x: Tensor) -> Tensor:
        return self.encoder(x).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        return self.embed(x)[:, :0]


class Transform(nn.Module, ABC):
    """Maps windows to features. All that `fit` learns lies in buffers, so that a saved model holds it."""

    n_features: int
    smooths = False  # a window's features draw on other windows of its trial

    def __init__(self, task: Task, previous: nn.Module | None) -> None:
        super().__init__()

    def fit(self, train: Windows) -> None:
        """Learn statistics from the training windows, which carry no labels; by default, the input scaling."""
        fit_scaling(self, train)

    @abstractmethod
    def forward(self, windows: Windows) -> Tensor:
        """(windows, n_features). A recording's windows arrive together, trial by trial, each trial in time order."""


class SessionScaling(Transform):
    """Z-scores features within each session. A calibration takes the place of `forward`, with fixed statistics."""

    adapts = True
    typical_variance: Tensor | None  # (n_features,) within a training session, unless all are alike

    @abstractmethod
    def unscaled(self, windows: Windows) -> Tensor:
        """(windows, n_features), each from its own window alone."""


def encoder_of(module: nn.Module) -> nn.Module:
    if not isinstance(encoder := getattr(module, "encoder", None), nn.Module):
        raise UserError(
            f"{type(module).__name__} has no `encoder`, so its stage cannot take or hand on the pretraining. "
            "Keep the layers that both stages share in self.encoder."
        )
    return encoder


def around_encoder(module: nn.Module) -> nn.Module:
    """The encoder, with any layers that are kept together with it."""
    return next(child for child in module.children() if encoder_of(module) in child.modules())


def fit_scaling(module: nn.Module, train: Windows) -> None:
    for layer in module.modules():
        if isinstance(layer, Standardize):
            layer.fit(map(_with_nan_where_masked, Loader(train)))


def _with_nan_where_masked(batch: Batch) -> Tensor:
    return batch.x if batch.present is None else batch.x.masked_fill(~batch.present[:, None], torch.nan)


def accuracy(scores: Tensor, label: Tensor) -> Tensor:
    return (scores.argmax(dim=-1) == label).float().mean()
