"""How much memory is free, on a GPU or within the limits of a container or a Slurm job."""

import os

import proclimits
import psutil
import torch

MIB = 2**20


def gibibytes(n_bytes: int) -> str:
    return f"{n_bytes / 2**30:.1f} GiB" if n_bytes >= 2**30 else f"{-(-n_bytes // MIB)} MiB"


def free_bytes(device: torch.device) -> int:
    """What this process could fill. On a GPU that includes what it holds already, but not its context."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    free = psutil.virtual_memory().available
    if device.type == "mps":
        return min(free + torch.mps.driver_allocated_memory(), torch.mps.recommended_max_memory())
    # A cgroup's own account of what is used includes the store's cached pages, which the system would give up.
    memory = psutil.Process().memory_info()
    own = memory.rss - getattr(memory, "shared", 0)
    return min([free, *(limit - own for limit in _limits() if limit > own)])  # one that is passed is not enforced


def _limits() -> list[int]:
    """A container's or a Slurm job's. Some clusters enforce theirs by watching, and not through a cgroup."""
    given = (os.environ.get(f"SLURM_{name}", "") for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE"))
    per_node, per_cpu, n_cpus = (int(text) if text.isdigit() else 0 for text in given)
    budget = proclimits.get_memory_budget()
    return [budget.limit if budget else 0, MIB * (per_node or per_cpu * n_cpus)]
