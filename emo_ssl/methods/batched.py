"""Applying a network to any number of windows, in bounded memory."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from emo_ssl.data.loader import Loader, gather
from emo_ssl.data.windows import Windows
from emo_ssl.errors import UserError
from emo_ssl.nn.tf32 import tf32

Output = TypeVar("Output")
RELEASE_EVERY = 256  # batches


def map_windows(function: Callable[[Tensor], Tensor], windows: Windows, module: nn.Module) -> Tensor:
    """`function` over all windows; the rows come back on the CPU."""
    # Filled in place: thousands of small results, kept between large temporaries, would fragment the heap by gigabytes.
    result, filled = torch.empty(0), 0
    for rows in each_batch(function, windows, module):
        if not filled:
            result = rows.new_empty((len(windows), *rows.shape[1:]), device="cpu")
        result[filled : filled + len(rows)] = rows
        filled += len(rows)
    return result


def each_batch(function: Callable[[Tensor], Output], windows: Windows, module: nn.Module) -> Iterator[Output]:
    """`function` on one batch after another, on the module's device."""
    device = next(iter(module.state_dict().values())).device
    pending = Loader(windows).steps[::-1]
    while pending:
        index = pending.pop()
        if len(pending) % RELEASE_EVERY == RELEASE_EVERY - 1:  # or ten hours of signals would end up resident
            windows.store.release_pages()
        try:
            # A GPU's default TF32 convolutions keep three digits; predictions must agree between machines.
            with torch.no_grad(), tf32(enabled=False):
                output = function(gather(windows, index).to(device))
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if len(index) == 1:
                raise UserError(
                    f"Predicting ran out of {device.type.upper()} memory, even for one window at a time. "
                    "Free some, or set the accelerator to cpu."
                ) from error
            pending += np.array_split(index, 2)[::-1]
        else:
            yield output


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA's allocator has an error type for it; its libraries, MPS and the CPU have their wording."""
    wordings = ("out of memory", "_ALLOC_FAILED", "can't allocate memory")
    return isinstance(error, torch.OutOfMemoryError) or any(wording in str(error) for wording in wordings)
