"""Our commands as a user starts them, and room for their files."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.table import duration, gigabytes
from benchmarks.timing import CLOCK

ROOT = Path(__file__).resolve().parents[1]


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int

    def __str__(self):
        return f"{duration(self.seconds)}, {gigabytes(self.peak_bytes)}"


def command(name, *arguments, fails=False, memory_limit=0):
    """What `python -m emo_ssl.<name>` used. It must end as `fails` says."""
    return watched([sys.executable, "-m", f"emo_ssl.{name}", *arguments], fails=fails, memory_limit=memory_limit)


def watched(line, fails=False, memory_limit=0):
    line = list(map(str, line))
    watch = [sys.executable, ROOT / "benchmarks/watch.py", str(memory_limit)]
    finished = subprocess.run([*watch, *line], capture_output=True, text=True, check=True)
    status, wall_s, cpu_s, peak_bytes = json.loads(finished.stdout)
    if bool(status) != fails:
        raise SystemExit(f"{' '.join(line)} ended with status {status}:\n{finished.stderr[-2000:]}")
    return Usage(cpu_s if CLOCK is time.process_time else wall_s, peak_bytes)


@contextmanager
def scratch():
    with TemporaryDirectory(prefix="emo_ssl_bench_") as folder:
        yield Path(folder)
