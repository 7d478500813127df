"""Running one function in several processes that form a torch.distributed group on this machine.

Lightning's "ddp" starts the whole command again in every rank. Its "ddp_spawn" runs the user's script again unless
that has a main guard, and cannot send a notebook's classes; "ddp_fork" cannot follow an earlier stage's use of CUDA.
Here the caller stays outside the group: it keeps the locks, the logger and the terminal, and goes on alone afterwards.
"""

import os
import pickle
import shutil
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

import cloudpickle
import torch
from torch import distributed

from emo_ssl.data.store import Store
from emo_ssl.errors import UserError
from emo_ssl.processes import Child
from emo_ssl.training.callbacks import Diverged, Tell


class _Ended(NamedTuple):
    error: Exception | None


def run_in_ranks(
    work: Callable[[Tell, int], object], tell: Tell, n_ranks: int, device: torch.device, scratch_dir: Path
) -> None:
    """Call `work(tell, rank)` in each rank. What rank 0 tells arrives here, and so does any rank's error."""
    n_threads = max(1, torch.get_num_threads() // n_ranks)
    quiet = {"TORCH_CPP_LOG_LEVEL": os.environ.get("TORCH_CPP_LOG_LEVEL", "ERROR")}  # DDP's advice is not for users
    scratch_dir.mkdir(exist_ok=True)
    with TemporaryDirectory() as meeting_place, ExitStack() as undo:
        undo.callback(shutil.rmtree, scratch_dir, ignore_errors=True)
        with Path(meeting_place, "work").open("wb") as file:
            _StoresByPath(file, scratch_dir).dump(work)
        connections = []
        for rank in range(n_ranks):
            child = Child(partial(_be_rank, Path(meeting_place), rank, n_ranks, device, n_threads), env=quiet)
            undo.callback(child.end)  # it may be waiting for a rank that has failed
            connections.append(child.connection)
        _listen(connections, tell)


class _StoresByPath(cloudpickle.Pickler):
    """A store on disk pickles as its path. One that has no file, such as an aligned one, is given one first."""

    def __init__(self, file: BinaryIO, folder: Path) -> None:
        super().__init__(file)
        self.folder = folder

    def reducer_override(self, value: Any) -> Any:
        if type(value) is Store and value.file is None:
            return value.saved_to(self.folder / f"{id(value)}.float32").__reduce__()
        return super().reducer_override(value)


def _listen(connections: list[Connection], tell: Tell) -> None:
    running = list(connections)
    while running:
        ready = wait(running)
        try:
            messages = {connection: connection.recv() for connection in running if connection in ready}
        except (EOFError, ConnectionError):
            raise UserError(
                "One of the training processes was killed, perhaps for lack of memory. "
                "The same command continues; if it happens again, lower devices."
            ) from None
        for connection, message in messages.items():
            if not isinstance(message, _Ended):
                tell(message)
            elif message.error:
                raise message.error
            else:
                running.remove(connection)


def _be_rank(
    meeting_place: Path, rank: int, n_ranks: int, device: torch.device, n_threads: int, caller: Connection
) -> None:
    try:
        torch.set_num_threads(n_threads)
        work = pickle.loads((meeting_place / "work").read_bytes())
        _join_group(meeting_place, rank, n_ranks, device)
        work(caller.send if rank == 0 else lambda _: None, rank)
        outcome = _Ended(None)
    except UserError as error:
        outcome = _Ended(error if isinstance(error, Diverged) else UserError(str(error)))
    except OSError as error:
        outcome = _Ended(error)
    except Exception:  # as text, since not every error survives pickling
        outcome = _Ended(RuntimeError(f"Rank {rank} failed.\n{traceback.format_exc()}"))
    with suppress(OSError):
        caller.send(outcome)
    wait([caller])  # leaving now would make the other ranks fail, and their errors hide this one


def _join_group(meeting_place: Path, rank: int, n_ranks: int, device: torch.device) -> None:
    os.environ |= {"LOCAL_RANK": str(rank), "NODE_RANK": "0"}  # Lightning then starts no processes of its own
    if sys.platform == "linux":  # the host's name may resolve to an address that it cannot reach
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    gpu = torch.device("cuda", rank) if device.type == "cuda" else None
    if gpu:
        torch.cuda.set_device(gpu)
    distributed.init_process_group(
        "nccl" if gpu and distributed.is_nccl_available() else "gloo",
        store=distributed.FileStore(str(meeting_place / "group"), n_ranks),  # no port for two runs to fight over
        rank=rank,
        world_size=n_ranks,
        device_id=gpu,
    )
