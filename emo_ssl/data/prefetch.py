"""Working ahead in threads, for code that spends its time in NumPy, SciPy and numba."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

THREADS = 4
BYTES_AHEAD = 2**26  # of input; a larger item is worked on alone, since its temporaries are larger still

Item = TypeVar("Item")
Result = TypeVar("Result")


def keep_freed_memory() -> None:
    """Once it has freed a block this large, glibc keeps smaller ones, and need not fault in every temporary afresh."""
    np.empty(30 * 2**20, np.uint8)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], n_bytes: Callable[[Item], int] = lambda _: 0
) -> Iterator[Result]:
    """`map`, in order, while threads already work on the next few items."""
    pending: deque[tuple[Future[Result], int]] = deque()
    with ThreadPoolExecutor(THREADS) as threads:
        for item in items:
            pending.append((threads.submit(function, item), n_bytes(item)))
            while len(pending) > THREADS or sum(size for _, size in pending) > BYTES_AHEAD:
                yield pending.popleft()[0].result()
        yield from (future.result() for future, _ in pending)
