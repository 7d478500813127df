"""The clock, and fair comparisons on it."""

import os
import time
from statistics import median

import torch
from torch.utils.flop_counter import FlopCounterMode

# On a busy machine, CPU seconds on one thread are steadier than the wall clock.
CLOCK = time.process_time if os.environ.get("BENCH_CLOCK") == "cpu" else time.perf_counter
MATRIX_SIZE = 2048


def now():
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return CLOCK()


def timed(function, calls=1):
    """A function that returns the mean seconds of `calls` calls."""

    def measure():
        started = now()
        for _ in range(calls):
            function()
        return (now() - started) / calls

    return measure


def medians(*measures, rounds, warm_ups=1):
    """The median of what each function returns. They take turns, so that a drifting machine slows them alike."""
    results = [[measure() for measure in measures] for _ in range(warm_ups + rounds)]
    return [median(column) for column in zip(*results[warm_ups:], strict=True)]


def matrix_product(device="cpu"):
    """A function that measures the matrix-multiply rate: float32 operations per second in one large product."""
    a, b, out = torch.randn(3, MATRIX_SIZE, MATRIX_SIZE, device=device)
    seconds = timed(lambda: torch.mm(a, b, out=out), calls=3)
    return lambda: 2 * MATRIX_SIZE**3 / seconds()


def count_operations(function):
    """The floating-point operations in the convolutions and matrix products of one call."""
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()
