"""How long a fold will take on this hardware, known within seconds although one full step may take minutes.

Each kind of work is timed on more and more windows, and the line through the last two timings is extended.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import torch

from emo_ssl.data.loader import Loader
from emo_ssl.data.task import Task
from emo_ssl.data.windows import Windows
from emo_ssl.inference.network import transformed
from emo_ssl.methods.base import Stage, Training
from emo_ssl.methods.batched import map_windows
from emo_ssl.methods.modules import StageModule
from emo_ssl.nn.tf32 import tf32
from emo_ssl.runner.forecast import StageForecast, design, resized, stand_in_loader, stand_ins, untrained
from emo_ssl.runner.plan import Plan
from emo_ssl.runner.run_data import Fold
from emo_ssl.training.recomputing import recomputing
from emo_ssl.training.tracing import unnoticed

LONG_S, SHORT_S = 0.3, 0.03  # for a timing to be extended; and for it to be believed without repeating it
STEPS_AT_ONCE = {"cuda": 8, "mps": 8}  # a GPU works on one step while the host queues the next
LOOP_S = 4e-4  # that Lightning adds to a step
FEWEST_WINDOWS = 128  # that a model can be solved on


@dataclass(frozen=True)
class _Pace:
    fixed_s: float = 0
    window_s: float = 0

    def __call__(self, n_windows: int) -> float:
        return self.fixed_s + self.window_s * n_windows if n_windows else 0


_paces: dict[tuple[Any, ...], dict[str, _Pace] | None] = {}  # by all that decides them; None if the timing failed


def training_seconds(plan: Plan, fold: Fold, device: torch.device, own: StageForecast) -> float | None:
    """Uncompiled, and for all its epochs. None if its module cannot take a step outside a Trainer."""
    train, validation = plan.loaders(own.stage, fold.split, fold.seed)
    paces = _timed(plan, own.position, device, own, partial(_time_training, own, train, validation, device))
    if paces is None:
        return None
    n_validated = sum(index.size for index in validation.steps) if validation else 0
    validating = own.stage.settings.epochs_to_train(validates=bool(validation)) * paces["validate"](n_validated)
    return paces["calibrate"](len(train.windows)) + own.steps * (LOOP_S + paces["step"](own.n_windows)) + validating


def applying_seconds(plan: Plan, fold: Fold, device: torch.device, position: int) -> float | None:
    """For a transform to be fitted and to pass over the fold, or for the last stage's model to be tested."""
    split, stage = fold.split, plan.stages[position]
    paces = _timed(plan, position, device, None, partial(_time_applying, split.train, device))
    n_windows = len(split.validation) + len(split.test) + len(split.train) * (not isinstance(stage, Training))
    return None if paces is None else paces["fit"](len(split.train)) + paces["apply"](n_windows)


@contextmanager
def with_threads(n_threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _timed(
    plan: Plan,
    position: int,
    device: torch.device,
    own: StageForecast | None,
    time_it: Callable[[Stage, Any, Task], dict[str, _Pace]],
) -> dict[str, _Pace] | None:
    key = design(plan, device), position, own and own.recomputes, torch.get_num_threads()
    if key not in _paces:
        _paces[key] = None
        with suppress(Exception), unnoticed(device):  # a user's module may need its Trainer
            _paces[key] = time_it(*next(each for place, each in enumerate(untrained(plan)) if place == position))
    return _paces[key]


def _time_training(
    own: StageForecast,
    train: Loader,
    validation: Loader | None,
    device: torch.device,
    stage: Stage,
    module: StageModule,
    task: Task,
) -> dict[str, _Pace]:
    train, n_steps = stand_in_loader(train, module, device), STEPS_AT_ONCE.get(device.type, 1)
    optimizer = torch.optim.Adam(module.to(device).parameters(), lr=0, fused=device.type != "mps")
    autocast = partial(torch.autocast, device.type, torch.bfloat16, enabled=own.precision == "bf16")

    def calibrate(size: int) -> int:
        module.calibrate(_some(train.windows, size))
        return size

    def step(size: int) -> int:
        for batch in train.batches([index := resized(train, size)] * n_steps):
            with autocast():
                loss = module.training_step(batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        return index.size

    def validate(size: int) -> int:
        assert validation
        for batch in validation.batches(steps := validation.steps[:size]):
            with torch.no_grad(), autocast():
                module.validation_step(batch)
        return sum(index.size for index in steps)

    with ExitStack() as undo:
        undo.enter_context(tf32(enabled=device.type == "cuda"))
        if own.recomputes:
            undo.enter_context(recomputing(module))
        paces = {"calibrate": _pace(calibrate, FEWEST_WINDOWS, len(train.windows), device), "validate": _Pace()}
        module.train()
        together = _pace(step, 2, max(max(train.steps, key=np.size).shape), device)
        paces["step"] = _Pace(together.fixed_s / n_steps, together.window_s / n_steps)
        if validation := validation and stand_in_loader(validation, module.eval(), device):
            paces["validate"] = _pace(validate, 1, len(validation), device)
    return paces


def _time_applying(windows: Windows, device: torch.device, stage: Stage, module: Any, task: Task) -> dict[str, _Pace]:
    windows, module = stand_ins(windows, task), module.to(device).eval()

    def fit(size: int) -> int:
        module.fit(windows[:size])
        return size

    def apply(size: int) -> int:
        if isinstance(stage, Training):
            map_windows(module.probabilities, windows[:size], module)
        else:
            transformed(windows[:size], module)
        return size

    fitting = _Pace() if isinstance(stage, Training) else _pace(fit, 8, len(windows), device)
    return {"fit": fitting, "apply": _pace(apply, 8, len(windows), device)}


def _some(windows: Windows, size: int) -> Windows:
    """From all subjects and classes."""
    return windows[np.linspace(0, len(windows) - 1, size).round().astype(int)]


def _pace(work: Callable[[int], int], size: int, whole: int, device: torch.device) -> _Pace:
    """`work` takes a size up to `whole`, and says how many windows that was."""
    timings = [_time(partial(work, size := min(size, whole)), device, is_first=True)]
    while size < whole and (len(timings) < 2 or timings[-1][1] < LONG_S):
        size = min(whole, size * (4 if timings[-1][1] < SHORT_S else 2))
        timings.append(_time(partial(work, size), device))
    (n_before, before), (n_windows, seconds) = [(0, 0.0), *timings][-2:]
    each = min(max(0, (seconds - before) / (n_windows - n_before)), seconds / n_windows)
    return _Pace(seconds - each * n_windows, each)


def _time(work: Callable[[], int], device: torch.device, *, is_first: bool = False) -> tuple[int, float]:
    """A first call at a new size also chooses kernels, so it counts only if it took too long for that to matter."""
    calls: list[float] = []
    while not calls or (sum(calls[1:]) < SHORT_S and (is_first or calls[0] < LONG_S) and len(calls) < 10):
        started, n_windows = perf_counter(), work()
        if device.type != "cpu":
            torch.accelerator.synchronize()
        calls.append(perf_counter() - started)
    return n_windows, float(np.mean(calls[1:] or calls))
