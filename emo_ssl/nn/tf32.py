"""TF32, in which NVIDIA's cards since Ampere round the inputs of float32 products and convolutions to three digits."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


@contextmanager
def tf32(*, enabled: bool) -> Iterator[None]:
    """Within the block only. By torch's default it is on for convolutions and off for matrix products.

    torch has older flags (`allow_tf32`) and newer ones (`fp32_precision`), and refuses to read an older one that the
    newer contradict. Lightning and torch.compile read both, so both are set.
    """
    backends: Any = torch.backends
    products, cudnn, cpu_products = backends.cuda.matmul, backends.cudnn, backends.mkldnn.matmul
    try:
        older = torch.get_float32_matmul_precision(), cudnn.allow_tf32
    except RuntimeError:  # the caller uses the newer flags, and so has left these at their defaults
        older = "highest", True
    with ExitStack() as undo:
        for newer in (products, cudnn.conv, cudnn.rnn, cpu_products):
            undo.callback(setattr, newer, "fp32_precision", newer.fp32_precision)
        undo.callback(torch.set_float32_matmul_precision, older[0])
        undo.callback(setattr, cudnn, "allow_tf32", older[1])
        products.allow_tf32 = cudnn.allow_tf32 = enabled
        cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "tf32" if enabled else "ieee"
        cpu_products.fp32_precision = "ieee"  # the older flag for products covers the CPU too
        yield
