"""How many folds train side by side on this machine, on which GPUs and with how many threads."""

import heapq
import math
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from multiprocessing import current_process, parent_process
from typing import ClassVar

from pydantic import PositiveInt

from emo_ssl.processes import threads_asked
from emo_ssl.runner.launchers.base import FLOPS_PER_S, Job, Launcher, Load, Needs, Outcomes, Serial
from emo_ssl.runner.launchers.workers import Workers

GIB = 2**30
WORKER_BYTES, CUDA_WORKER_BYTES, CUDA_CONTEXT_BYTES = GIB // 2, 2 * GIB, GIB  # the first two on the host
USABLE_SHARE = 0.75  # of the free memory, since the forecast is one of tensors alone
FORK_S, SPAWN_S, CUDA_SPAWN_S = 0.5, 5, 15  # until a worker trains
THREAD_EXPONENT = 0.8  # n threads do n ** this times the arithmetic of one
MOST_ON_A_CARD = 4
IDLE_SHARE = 0.85  # a card with less of its memory free is taken to be someone else's
GAIN = 1.1  # that workers must promise


class Local(Launcher):
    """A worker for each GPU, or else for each core."""

    workers: PositiveInt | None = None

    def arranged(self, loads: Sequence[Load], needs: Needs) -> Launcher:
        from joblib import cpu_count

        kind, cores = _kind(needs), cpu_count(only_physical_cores=True)
        gpus = _gpu_groups(needs.devices) if kind == "cuda" else []
        n_workers = min(self.workers or {"cuda": len(gpus), "mps": 1, "cpu": cores // needs.devices}[kind], len(loads))
        if n_workers < 2 or current_process().daemon:  # a Pool's worker may have no children
            return Serial()
        return _workers(n_workers, threads_asked(max(1, cores // n_workers)), gpus)

    def train(self, jobs: Iterable[Job], needs: Needs) -> Outcomes[Job]:
        jobs = list(jobs)
        return self.arranged([Load()] * len(jobs), needs).train(jobs, needs)


class Auto(Local):
    """The arrangement that is forecast to end first, of those that fit in memory."""

    falls_back: ClassVar[bool] = True

    def arranged(self, loads: Sequence[Load], needs: Needs) -> Launcher:
        if self.workers:
            return super().arranged(loads, needs)
        kind = _kind(needs)
        if len(loads) < 2 or kind == "mps" or needs.devices > 1 or parent_process():  # the last is a worker itself
            return Serial()
        return _on_cards(loads) if kind == "cuda" else _on_cores(loads)


def _on_cores(loads: Sequence[Load]) -> Launcher:
    import torch
    from joblib import cpu_count

    def seconds(n_workers: int, threads: int) -> float:
        return makespan([load.seconds(FLOPS_PER_S["cpu"] * threads**THREAD_EXPONENT) for load in loads], n_workers)

    cores = min(torch.get_num_threads(), cpu_count(only_physical_cores=True))
    room = _room("cpu", WORKER_BYTES + max(load.device_bytes + load.host_bytes for load in loads))
    options: list[tuple[float, Launcher]] = [(seconds(1, cores) / GAIN, Serial())]
    for threads in range(1, cores // 2 + 1):
        if (n_workers := min(cores // threads, len(loads), room)) > 1:
            workers = _workers(n_workers, threads, [])
            options.append(((FORK_S if workers.forks else SPAWN_S) + seconds(n_workers, threads), workers))
    return min(options, key=lambda option: option[0])[1]


def _on_cards(loads: Sequence[Load]) -> Launcher:
    """Processes take turns on a card, so sharing it gains only the time in which it waits for kernel launches."""
    from joblib import cpu_count

    each = [load.seconds(FLOPS_PER_S["cuda"]) for load in loads]
    if sum(each) < 2 * CUDA_SPAWN_S:
        return Serial()
    busy = sum(load.seconds(FLOPS_PER_S["cuda"], step_s=0) for load in loads)
    cards, cores = _idle_cards(), cpu_count(only_physical_cores=True)
    need = CUDA_CONTEXT_BYTES + max(load.device_bytes for load in loads)
    sharing = max(1, min(MOST_ON_A_CARD, int(sum(each) / busy), *(_room(f"cuda:{card}", need) for card in cards)))
    room = _room("cpu", CUDA_WORKER_BYTES + max(load.host_bytes for load in loads))
    n_workers = min(sharing * len(cards), len(loads), cores, room)
    if n_workers < 2 or GAIN * (CUDA_SPAWN_S + makespan(each, n_workers)) > sum(each):
        return Serial()
    names = _gpu_groups(1)
    return _workers(n_workers, cores // n_workers, [names[card] for card in cards])


def _idle_cards() -> list[int]:
    """The first, which a lone fold would take, and the others of its model that nobody is using."""
    import torch

    cards = [0]
    for card in range(1, torch.cuda.device_count()):
        with suppress(RuntimeError):  # it is full, or reserved for another process
            if torch.cuda.get_device_properties(card).name == torch.cuda.get_device_properties(0).name:
                free, total = torch.cuda.mem_get_info(card)
                cards += [card] * (free > IDLE_SHARE * total)
    return cards


def makespan(seconds: Sequence[float], n_workers: int) -> float:
    """When the last job ends, if each goes to the first worker that is free."""
    ends = [0.0] * n_workers
    for each in seconds:
        heapq.heapreplace(ends, ends[0] + each)
    return max(ends)


def _room(device: str, n_bytes: int) -> int:
    """For how many workers that need this much."""
    import torch

    from emo_ssl.runner import free_memory

    return math.floor(USABLE_SHARE * free_memory.free_bytes(torch.device(device)) / n_bytes)


def _workers(n_workers: int, threads: int, gpus: Sequence[str]) -> Workers:
    import torch

    # Neither OpenMP's threads nor a GPU's driver survive a fork, and macOS's own libraries do not either.
    forks = threads == 1 and sys.platform == "linux" and not torch.accelerator.is_available() and not gpus
    seats = tuple(gpus[number % len(gpus)] if gpus else None for number in range(n_workers))
    return Workers(gpus=seats, threads=threads, forks=forks)


def _kind(needs: Needs) -> str:
    from emo_ssl.inference.network import choose_device

    return choose_device(needs.accelerator).type


def _gpu_groups(size: int) -> list[str]:
    """This process's GPUs in groups of `size`, each as a value for CUDA_VISIBLE_DEVICES."""
    import torch

    count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in range(count)]
    return [",".join(names[first : first + size]) for first in range(0, count - size + 1, size)]
