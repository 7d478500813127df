"""python -m benchmarks [NAME...]: prints the Markdown table of docs/performance.md, or of docs/reports.md."""

import os
import platform
import sys
from argparse import ArgumentParser
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import torch

from benchmarks import (
    commands,
    coverage,
    data,
    datasets,
    end_to_end,
    live,
    long_recordings,
    overhead,
    scoring,
    sources,
    steps,
    whole_tables,
)
from benchmarks.table import HEADER
from benchmarks.timing import CLOCK, matrix_product, medians

DEFAULT = {
    "six-folds": whole_tables.six_folds,
    "end-to-end": end_to_end.loso,
    "signals": data.signals,
    "entropy": data.entropy,
    "batches": data.batches,
    "dtw": steps.dtw,
    "gscl": steps.gscl,
    "hyperbolic": steps.hyperbolic,
    "region": steps.region,
    "bsp-net": steps.bsp_net,
    "whole-run": overhead.whole_run,
    "start-up": overhead.start_up,
}
ON_REQUEST = {
    "commands": commands.growth,
    "sources": sources.batches,
    "sources-memory": sources.memory,
    "live": live.latency,
    "live-eight-hours": live.eight_hours,
    "one-hour": scoring.one_hour,
    "ten-hours": scoring.ten_hours,
    **{name: partial(datasets.growth, name) for name in datasets.SHAPES},
    **{f"{name}-full": partial(datasets.full_size, name) for name in datasets.SHAPES},
    "faced": data.faced,
    "hours": long_recordings.hours,
    "larger-than-memory": datasets.larger_than_memory,
}


def describe_machine():
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    cpu = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine())
    gpu = f"; {torch.cuda.get_device_name()}" if steps.ON_GPU else ""
    (rate,) = medians(matrix_product(), rounds=3)
    return (
        f"{cpu}, {torch.get_num_threads()} threads, matrix-multiply rate {rate / 1e9:.0f} GFLOP/s{gpu}. "
        f"Python {platform.python_version()}, torch {torch.__version__}. Clock: `time.{CLOCK.__name__}`."
    )


def timings(names):
    yield describe_machine()
    header = None
    for name in names or DEFAULT:
        if header != (header := commands.HEADER if name == "commands" else HEADER):
            yield f"\n{header}"
        torch.manual_seed(0)
        yield from (DEFAULT | ON_REQUEST)[name]()


def main():
    parser = ArgumentParser(
        prog="python -m benchmarks", epilog=f"By default: {', '.join(DEFAULT)}. On request: {', '.join(ON_REQUEST)}."
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument(
        "--coverage", type=Path, metavar="MANIFEST", help="test the statistics on this CSV's EEG instead"
    )
    parser.add_argument("--draws", type=int, default=1000, help="of random labels, for --coverage")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in DEFAULT | ON_REQUEST]:
        parser.error(f"there is no benchmark '{unknown[0]}'. {parser.epilog}")
    if arguments.draws < 1:
        parser.error("--draws must be at least 1.")

    rows = coverage.rows(arguments.coverage, arguments.draws) if arguments.coverage else timings(arguments.names)
    table = sys.stdout
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):  # the package's own progress messages
        for row in rows:
            print(row, file=table, flush=True)


if __name__ == "__main__":
    main()
