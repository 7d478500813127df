"""What precision=auto means for a stage on this machine, and the way back to float32 should bf16 fail it."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from lightning import Callback
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from emo_ssl.console import say
from emo_ssl.data.loader import Batch, Loader
from emo_ssl.errors import UserError, first_line, is_time_limit
from emo_ssl.methods.batched import is_out_of_memory
from emo_ssl.methods.modules import StageModule
from emo_ssl.training.callbacks import Diverged
from emo_ssl.training.tracing import unnoticed

Precision = Literal["float32", "bf16"]
Result = TypeVar("Result")
# bf16 speeds up convolutions and matrix products, and adds casts around each. It gains about a tenth once their mean
# size in a forward pass is this. The CPU's is measured; the GPU's is 10 µs of launching casts at 40 TFLOP/s.
BREAK_EVEN_FLOPS = {"cpu": 10e6, "cuda": 400e6}
FEWEST_STEPS = 50  # that repay the choosing and the copying
LARGEST_OFFSET = 30  # of signals, in SDs. bf16 keeps 8 bits, so its rounding is then about 4 % of the SD
TRACED_SIZE = 2  # of a batch's longest axis
CHECKPOINT_KEY = "trained_in"


def has_fast_bf16(device: torch.device) -> bool:
    """Elsewhere bf16 is emulated, and slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not (torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled):
        return False
    limit = (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA") or "default").upper()
    is_allowed = limit in ("DEFAULT", "ALL") or any(part in limit for part in ("BF16", "FP16", "AMX", "AVX10"))
    return is_allowed and any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def choose_precision(asked: str, module: StageModule, train: Loader, device: torch.device) -> Precision:
    """For a stage that has not begun."""
    if asked == "float32" or not module.allows_bf16:
        return "float32"
    if asked == "bf16":
        return "bf16"
    if module.fitting.epochs * len(train.steps) < FEWEST_STEPS:
        return "float32"
    return faster_precision(module, next(train.batches([max(train.steps, key=np.size)])), device)


def choose_tf32(asked: str, module: StageModule, train: Iterable[Batch], device: torch.device) -> bool:
    """Whether the products that a stage keeps in float32 may round to TF32."""
    is_allowed = asked != "float32" and module.allows_bf16 and device.type == "cuda" and torch.cuda.is_tf32_supported()
    return is_allowed and not _rides_on_an_offset(module, next(iter(train)))


def _rides_on_an_offset(module: StageModule, batch: Batch) -> bool:
    x = batch.x
    return module.task.kind == "signals" and bool((x.mean(-1).abs() / x.std(-1)).nanmedian() > LARGEST_OFFSET)


def faster_precision(module: StageModule, batch: Batch, device: torch.device) -> Precision:
    """For steps on such batches. A copy of the module takes a few windows, and shows the size of its products."""
    if not (module.allows_bf16 and has_fast_bf16(device)) or _rides_on_an_offset(module, batch):
        return "float32"
    axis = int(np.argmax(batch.label.shape))  # the others hold groups or pairs
    size = min(TRACED_SIZE, batch.label.shape[axis])
    few: list[Any] = [None if part is None else part.narrow(axis, 0, size).to(device) for part in batch[:3]]
    present = None if batch.present is None else batch.present.to(device)
    with suppress(Exception), unnoticed(device):  # a user's module may need float32, or its Trainer
        trial = deepcopy(module).to(device).train()
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16), _Products() as products:
            trial.losses(Batch(few[0], few[1], few[2], present=present))
        if np.mean(products.flops or 0) * batch.label.shape[axis] / size >= BREAK_EVEN_FLOPS[device.type]:
            return "bf16"
    return "float32"


class _Products(TorchDispatchMode):
    """The FLOPs of each convolution and matrix product that runs in bf16."""

    def __init__(self) -> None:
        super().__init__()
        self.flops: list[int] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if (formula := flop_registry.get(func.overloadpacket)) and args[0].dtype == torch.bfloat16:
            self.flops.append(formula(*args, **(kwargs or {}), out_val=result))
        return result


def trained_in(checkpoint: Path) -> list[Precision]:
    """The precisions of the epochs that the checkpoint holds, in order; none if there is no checkpoint."""
    if not checkpoint.exists():
        return []
    return torch.load(checkpoint, "cpu", weights_only=True).get(CHECKPOINT_KEY, [])


class RecordPrecision(Callback):
    """Keeps that list in the checkpoints, and its `label` for the results: "bf16", say, or "bf16, then float32"."""

    def __init__(self, precision: str) -> None:
        self.precisions = [precision]

    def on_load_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        self.precisions = list(dict.fromkeys([*checkpoint.get(CHECKPOINT_KEY, []), *self.precisions]))

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint[CHECKPOINT_KEY] = self.precisions

    @property
    def label(self) -> str:
        return ", then ".join(self.precisions)


def train_in_precision(
    train: Callable[[Precision], Result],
    name: str,
    module: StageModule,
    loader: Loader,
    checkpoint: Path,
    asked: str,
    device: torch.device,
) -> Result:
    """Call `train` in the precision that suits the stage `name`. Under auto, float32 takes over where bf16 fails."""
    if asked == "auto" and (earlier := trained_in(checkpoint)):
        precision = earlier[-1] if has_fast_bf16(device) else "float32"
    else:
        precision = choose_precision(asked, module, loader, device)
    if asked != "auto" or precision == "float32":
        return train(precision)
    restore = snapshot(module)
    try:
        return train("bf16")
    except Diverged:
        say(f"  {name}: it diverged in bf16, so it starts again in float32", style="yellow")
        checkpoint.unlink(missing_ok=True)
    except (UserError, OSError, MemoryError):
        raise
    except Exception as error:
        if is_time_limit(error) or (isinstance(error, RuntimeError) and is_out_of_memory(error)):
            raise  # float32 would need more of either
        say(f"  {name}: it failed in bf16 ({first_line(error)}), so it goes on in float32", style="yellow")
    restore()
    return train("float32")


def snapshot(module: StageModule) -> Callable[[], None]:
    """What puts back all that the layers hold now, weights or not. They stay the objects that other stages share."""
    layers = list(module.modules())
    contents = deepcopy([vars(layer) for layer in layers], {id(layer): layer for layer in layers})

    def restore() -> None:
        for layer, content in zip(layers, contents, strict=True):
            layer.__dict__ = content

    return restore
