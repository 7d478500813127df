"""Linear classifiers, on a window's own values, on its classical features or as probes of a frozen encoder."""

from abc import abstractmethod
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emo_ssl.data.loader import Loader, gather
from emo_ssl.data.split import FoldedWindows
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.methods.batched import map_windows
from emo_ssl.methods.fitting import Fitting
from emo_ssl.methods.layers import Standardize
from emo_ssl.methods.modules import Classifier
from emo_ssl.nn.features import Features
from emo_ssl.nn.solvers import Linear, LogisticPath, Problem, stack

DEFAULT_C = 0.01  # where the data are too few to hold any out
UNSET = -1.0  # in a buffer that records a choice, where none was made
MOST_VALUES = 2**27  # in the matrix of features, 512 MB; more windows than fill it are thinned evenly
SAMPLE_WINDOWS, SAMPLE_VALUES = 512, 2**23  # limits of the sample from which the features learn


class LinearClassifier(Classifier):
    """A linear layer on z-scored features. It is solved on the CPU when training starts; the steps only measure it."""

    allows_bf16 = False
    inner_accuracy: Tensor

    def __init__(self, task: Task, settings: Fitting, features: Features | None) -> None:
        super().__init__(task, None, settings)
        shape = (sum(features.blocks.values()),) if features else task.shape
        self.features = features or Features()
        self.standardize, self.linear = Standardize(shape), nn.Linear(prod(shape), len(task.classes))
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)
        self.register_buffer("inner_accuracy", torch.tensor(UNSET))

    @abstractmethod
    def solve(self, x: Tensor, problem: Problem) -> Linear:
        """`x` is the (windows, features) embedding."""

    @abstractmethod
    def chosen(self) -> dict[str, Any]:
        """The settings that it chose by itself."""

    def selection(self) -> dict[str, Any]:
        accuracy = None if self.inner_accuracy == UNSET else round(self.inner_accuracy.item(), 6)
        return {"chosen": chosen, "validation_accuracy": accuracy} if (chosen := self.chosen()) else {}

    def embed(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):  # features are computed there
            return self.standardize(self.features(x)).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # a strong penalty leaves logits that differ little
            return self.linear(self.embed(x))

    def on_train_start(self) -> None:
        if isinstance(self.trainer.train_dataloader, Loader):
            return super().on_train_start()
        # Any other DataLoader does not tell whose windows these are, so no fold can be held out.
        x, label = map(torch.cat, zip(*((batch.x, batch.label) for batch in self.training_batches()), strict=True))
        with torch.autocast("cpu", enabled=False):
            self.features.fit(x[self._sample(len(x))])
            x = torch.cat([self.features(part.to(self.device)).cpu() for part in x.split(64)])
            return self._fit(x, Problem(label.cpu(), len(self.task.classes), [], len(x), len(x)))

    def calibrate(self, train: Windows) -> None:
        train = train if isinstance(train, FoldedWindows) else FoldedWindows.by_subject(train.labelled())
        most = MOST_VALUES // self.linear.in_features
        kept: Any = train if len(train) <= most else train[_evenly(len(train), most)]
        folds = [(torch.tensor(fit), torch.tensor(test)) for fit, test in kept.folds if fit.any() and test.any()]
        sizes = len(train), len(np.unique(train.trial))
        with torch.autocast("cpu", enabled=False):
            self.features.fit(gather(train, self._sample(len(train))))
            x = map_windows(self.features, kept, self)
            self._fit(x, Problem(torch.tensor(kept.label), len(self.task.classes), folds, *sizes))

    def _sample(self, n_windows: int) -> np.ndarray:
        return _evenly(n_windows, min(SAMPLE_WINDOWS, SAMPLE_VALUES // prod(self.task.shape) + 1))

    def _fit(self, x: Tensor, problem: Problem) -> None:
        self.standardize.fit(x.split(1024))
        if self.fitting.epochs:  # otherwise only its embedding is wanted
            x = x.sub_(self.standardize.mean.cpu()).div_(self.standardize.std.cpu()).flatten(1)
            self.linear.load_state_dict(self.solve(x, problem)._asdict())

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters(), lr=0.0)


class LogisticRegression(LinearClassifier):
    """With an L2 penalty. `c` is scikit-learn's inverse strength; None chooses it on the inner folds."""

    chosen_c: Tensor

    def __init__(
        self,
        task: Task,
        previous: nn.Module | None,
        settings: Fitting,
        c: float | None,
        features: Features | None = None,
    ) -> None:
        super().__init__(task, settings, features)
        self.c = c
        self.register_buffer("chosen_c", torch.tensor(UNSET))

    def chosen(self) -> dict[str, Any]:
        return {} if (c := self.chosen_c.item()) == UNSET else {"method.c": float(f"{c:.3g}")}

    def solve(self, x: Tensor, problem: Problem) -> Linear:
        path, c = LogisticPath(x, problem), self.c
        if c is None:
            c, accuracy = path.choose() if problem.folds else (DEFAULT_C, UNSET)
            self.chosen_c.fill_(c)
            self.inner_accuracy.fill_(accuracy)
        return path.fit(c)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name in ("chosen_c", "inner_accuracy"):  # the first release saved neither
            state.setdefault(prefix + name, torch.tensor(UNSET))
        super()._load_from_state_dict(state, prefix, *rest)


class Ensemble(LinearClassifier):
    """A linear discriminant on each block of the features, weighted and calibrated on the inner folds.

    Without `features`, the input is the aligned embedding of an earlier Ensemble, and has that one's blocks.
    """

    shares: Tensor

    def __init__(
        self, task: Task, previous: nn.Module | None, settings: Fitting, features: Features | None = None
    ) -> None:
        super().__init__(task, settings, features)
        layers = previous.modules() if previous and not features else [features]
        self.blocks = next(layer for layer in layers if isinstance(layer, Features) and layer.blocks).blocks
        self.register_buffer("shares", torch.zeros(len(self.blocks)))

    def chosen(self) -> dict[str, Any]:
        ranked = sorted(zip(self.shares.tolist(), self.blocks, strict=True), reverse=True)
        ensemble = ", ".join(f"{name} ({share:.0%})" for share, name in ranked if share >= 0.005)
        return {"best features": ranked[0][1], "ensemble": ensemble}

    def solve(self, x: Tensor, problem: Problem) -> Linear:
        found = stack(x, list(self.blocks.values()), problem)
        self.shares.copy_(found.shares)
        self.inner_accuracy.fill_(UNSET if found.accuracy is None else found.accuracy)
        return found.linear


def _evenly(n: int, most: int) -> np.ndarray:
    return np.linspace(0, n - 1, min(n, most)).round().astype(int)
