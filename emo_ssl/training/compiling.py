"""What compile=auto means for a stage, a step that is compiled once for all folds, and the way back should it fail."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch._dynamo.exc import TorchDynamoException
from torch._functorch import config as autograd_config

from emo_ssl.console import say
from emo_ssl.data.loader import Batch
from emo_ssl.errors import UserError, first_line, is_time_limit
from emo_ssl.fingerprint import digest
from emo_ssl.methods.base import Training
from emo_ssl.methods.fitting import Fitting
from emo_ssl.methods.modules import StageModule
from emo_ssl.training.precision import snapshot
from emo_ssl.training.settings import TrainerSettings
from emo_ssl.training.tracing import unnoticed

Result = TypeVar("Result")
FEWEST_STEPS = 10_000  # that repay compiling, if it takes 40 s and saves 4 ms a step
# CUDA graphs keep a step's memory for as long as the process lives, and a larger step does not wait for its launches.
MOST_GRAPH_BYTES = 2**31
# A compiled gradient may be off by this share, plus this many times as much as rounding moves the uncompiled one.
GRADIENT_TOLERANCE, ROUNDINGS = 0.05, 2

_failures: dict[str, str] = {}  # the causes, by the compilations' keys


class WrongGradient(Exception):
    """The compiled step's."""


class Workload(NamedTuple):
    steps: int = 0  # of the stage, in all folds that this process is expected to train
    peak_bytes: int = 0  # of one step


@dataclass(frozen=True)
class Compilation:
    key: str  # equal for the stages that share their compiled code
    cuda_graphs: bool
    is_required: bool


def choose_compilation(
    stage: Training, module: StageModule, settings: TrainerSettings, workload: Workload, device: torch.device
) -> Compilation | None:
    """None for a stage that runs uncompiled."""
    is_on_one_card = device.type == "cuda" and settings.n_ranks(stage) == 1
    repays = is_on_one_card and workload.steps >= FEWEST_STEPS and settings.recompute is not True
    if module.fitting.epochs < 2 or not (repays if settings.compile == "auto" else settings.compile):
        return None
    # A replay overwrites the gradients of the one before, so they could not accumulate.
    accumulates = settings.trainer.get("accumulate_grad_batches", 1) > 1
    cuda_graphs = is_on_one_card and workload.peak_bytes <= MOST_GRAPH_BYTES and not accumulates
    in_the_step = {name: value for name, value in stage.settings if name not in Fitting.model_fields}
    described = vars(stage) | {"module": stage.module.__qualname__, "settings": in_the_step}
    key = digest(described, asdict(module.task), settings.precision, str(device), cuda_graphs)
    is_required = settings.compile is True
    return Compilation(key, cuda_graphs, is_required) if is_required or key not in _failures else None


def train_compiled(
    train: Callable[[Compilation | None], Result],
    compilation: Compilation | None,
    name: str,
    module: StageModule,
    device: torch.device,
) -> Result:
    """Call `train`, which resumes the stage `name` from its checkpoint. Under auto, again uncompiled if it fails."""
    if compilation is None or compilation.is_required:
        return train(compilation)
    try:
        restore = snapshot(module)
    except Exception:  # a user's layer that cannot be copied leaves no way back
        return train(None)
    try:
        return train(compilation)
    except Exception as error:  # of any type, from compiling, capturing or replaying. One of our own will recur
        if is_time_limit(error):
            raise
        cause = _cause(error)
    if cause not in _failures.values():
        say(f"  {name}: it goes on uncompiled, as with compile=false, after this error: {cause}", style="yellow")
    _failures[compilation.key] = cause
    restore()
    _release(device, cause)
    return train(None)


def _cause(error: Exception) -> str:
    return first_line(getattr(error, "inner_exception", error))


def _release(device: torch.device, cause: str) -> None:
    """Drop the compiled code with its graphs' memory, and make sure that the card still works."""
    try:
        _compiled_losses.cache_clear()
        torch.compiler.reset()
        gc.collect()
        if device.type == "cuda":
            torch.cuda.set_stream(torch.cuda.default_stream(device))  # a failed capture leaves its own as the current
            torch.cuda.empty_cache()
            torch.rand(1, device=device).item()
    except RuntimeError as error:
        raise UserError(
            f"The compiled step left the GPU unusable for this process ({cause}). Repeat the command with "
            "compile=false: it continues from its last checkpoint."
        ) from error


@contextmanager
def compiled(module: StageModule, compilation: Compilation) -> Iterator[None]:
    """Within this, the module's training steps use the compiled `losses`."""
    step, parameters = _compiled_losses(compilation), list(module.parameters())

    def first_losses(batch: Batch) -> dict[str, Tensor]:
        # A graph is warmed up, then recorded, and only then replayed.
        _require_same_gradient(module, losses, batch, n_calls=3 if compilation.cuda_graphs else 1)
        module.compiled_losses = losses
        return losses(batch)

    def losses(batch: Batch) -> dict[str, Tensor]:
        if batch.label.ndim == 1:  # the size of shuffled batches differs between steps and between folds
            for tensor in filter(torch.is_tensor, (batch.x, batch.label, batch.target_x)):
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
        if not compilation.cuda_graphs:
            return step(module, batch)
        # The last step's outputs and gradients are about to be overwritten, and reading them would then be an error.
        for parameter in parameters:
            parameter.grad = None
        torch.compiler.cudagraph_mark_step_begin()
        return {name: value.clone() for name, value in step(module, batch).items()}

    module.compiled_losses = first_losses
    try:
        # By default the backward pass is traced under the forward's autocast, which would take float32 losses to bf16.
        with autograd_config.patch(backward_pass_autocast="off"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="torch._inductor")  # advice on speed, for those who edit the step
            yield
    except (TorchDynamoException, WrongGradient) as error:
        if compilation.is_required:
            raise UserError(f"torch.compile failed ({_cause(error)}). Set compile=false.") from error
        raise
    finally:
        module.compiled_losses = None


def _require_same_gradient(
    module: StageModule, compiled_losses: Callable[[Batch], dict[str, Tensor]], batch: Batch, n_calls: int
) -> None:
    """torch.compile can get a gradient wrong without any error. The module and the random state stay as they are."""
    weights, device = [weight for weight in module.parameters() if weight.requires_grad], batch.x.device
    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}

    def gradient(losses: Callable[[Batch], dict[str, Tensor]], batch: Batch) -> Tensor:
        with unnoticed(device):
            module.require_scalars(values := losses(batch))
            with torch.autocast(device.type, enabled=False):
                parts = torch.autograd.grad(values["loss"], weights, materialize_grads=True)
        for name, value in buffers.items():
            module.get_buffer(name).detach().copy_(value)
        return torch.cat([part.flatten() for part in parts])

    bits = 8 if torch.is_autocast_enabled(device.type) else 11 if torch.backends.cuda.matmul.allow_tf32 else 20
    with unnoticed(device):
        nudged = batch._replace(x=batch.x * (1 + 2**-bits * torch.randn_like(batch.x)))
    expected = gradient(module.losses, batch)
    rounding = (gradient(module.losses, nudged) - expected).norm() / expected.norm()
    for _ in range(n_calls):
        error = (gradient(compiled_losses, batch) - expected).norm() / expected.norm()
        if rounding.isfinite() and not error <= GRADIENT_TOLERANCE + ROUNDINGS * rounding:
            raise WrongGradient(f"the compiled gradient is off by {error.item():.0%}")


def _losses(module: StageModule, batch: Batch) -> dict[str, Tensor]:
    return module.losses(batch)


@lru_cache(maxsize=32)
def _compiled_losses(compilation: Compilation) -> Callable[[StageModule, Batch], dict[str, Tensor]]:
    """The weights are inputs of the compiled code, so it serves every fold's module.

    torch keeps up to eight versions of a function, by its code object. Each stage gets a copy, or a study's later
    stages would find those used up.
    """
    own = FunctionType(_losses.__code__.replace(co_name=f"losses_{compilation.key}"), globals())
    options: dict[str, Any] = {
        "fallback_random": True,  # the same augmentations and dropout as without compiling
        "triton.cudagraphs": compilation.cuda_graphs,
        "triton.cudagraph_dynamic_shape_warn_limit": None,
    }
    # With fullgraph, a step that reads values or keeps changing is an error, and so falls back at once.
    return torch.compile(own, fullgraph=not compilation.is_required, options=options)
