"""Trading time for memory: a network's blocks forget their activations, and compute them again going backwards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

_STARTS_A_BLOCK = (nn.modules.conv._ConvNd, nn.Linear)  # neither works in place, so a block's input stays as it was


@contextmanager
def recomputing(module: nn.Module) -> Iterator[None]:
    """Within this, steps need less memory. Weights, statistics, random draws and the state's names stay the same."""
    forwards = dict(_forwards(module))
    for part, forward in forwards.items():
        vars(part)["forward"] = forward
    try:
        yield
    finally:
        for part in forwards:
            del part.forward


def _forwards(module: nn.Module) -> Iterator[tuple[nn.Module, Callable[..., Any]]]:
    """A block is an item of a list of layers, or a module made of single layers, if it has layers of its own."""
    for child in module.children():
        layers = list(child.children())
        if not layers or "forward" in vars(child):
            continue
        if isinstance(child, nn.Sequential) and type(child).forward is nn.Sequential.forward:
            yield child, partial(_in_blocks, child)
            yield from _forwards(child)
        elif type(child).forward is nn.Module.forward:  # a container
            yield from _forwards(child)
        elif isinstance(module, nn.Sequential | nn.ModuleList) or all(map(_is_single, layers)):
            yield child, partial(_recomputed, [child], child.forward)
        else:
            yield from _forwards(child)


def _is_single(layer: nn.Module) -> bool:
    return not any(True for _ in layer.children())


@torch.compiler.disable
def _in_blocks(sequence: nn.Sequential, x: Any) -> Any:
    """Here a block is also a convolution or linear layer, with the single layers that follow it."""
    layers = list(sequence)  # only now, since sync_batchnorm replaces some
    starts = [
        n for n, layer in enumerate(layers) if not n or isinstance(layer, _STARTS_A_BLOCK) or not _is_single(layer)
    ]
    for start, stop in pairwise([*starts, len(layers)]):
        block = layers[start:stop]
        is_worth_it = len(block) > 1 and isinstance(block[0], _STARTS_A_BLOCK)
        x = _recomputed(block, partial(_chained, block), x) if is_worth_it else _chained(block, x)
    return x


def _chained(layers: list[nn.Module], x: Any) -> Any:
    for layer in layers:
        x = layer(x)
    return x


@torch.compiler.disable  # a compiled checkpoint draws other dropout masks than the same layers without one
def _recomputed(layers: list[nn.Module], forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    at_first: list[dict[tuple[nn.Module, str], Tensor]] = []

    def run(*args: Any) -> Any:
        if at_first:
            with _on_copies(at_first[0]):
                return forward(*args, **kwargs)
        parts = (part for layer in layers for part in layer.modules())
        at_first.append(
            {(part, name): own.clone() for part in parts for name, own in part.named_buffers(recurse=False)}
        )
        return forward(*args, **kwargs)

    return checkpoint(run, *args, use_reentrant=False)


@contextmanager
def _on_copies(buffers: dict[tuple[nn.Module, str], Tensor]) -> Iterator[None]:
    """The second pass sees the buffers as the first did, and what it adds to batch norm's statistics is dropped."""
    current = {(part, name): part._buffers[name] for part, name in buffers}
    try:
        for (part, name), buffer in buffers.items():
            part._buffers[name] = buffer.clone()
        yield
    finally:
        for (part, name), own in current.items():
            part._buffers[name] = own
