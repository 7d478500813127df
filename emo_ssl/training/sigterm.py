"""SIGTERM ends a run the way Ctrl-C does, unless the process has a use for it, as a Slurm job has."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from lightning import Callback, LightningModule, Trainer


@contextmanager
def sigterm_as_interrupt() -> Iterator[None]:
    if not _on_main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


class KeepSigterm(Callback):
    """Undoes Lightning's handler, which would end a preempted job before submitit can requeue it."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        if _on_main_thread() and self.handler is not None:
            signal.signal(signal.SIGTERM, self.handler)


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
