"""Reading what the real W&B client wrote offline."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7  # the log is LevelDB's: blocks of fragments, each after a checksum, a length and a kind
WHOLE, LAST = 1, 4


@dataclass
class OfflineRun:
    folder: Path
    group: str = ""
    job_type: str = ""
    tags: list = field(default_factory=list)
    config: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    exit_code: int | None = None

    def curve(self, key):
        return [row[key] for row in self.history if key in row]

    def tables(self, prefix):
        return [json.loads(path.read_text())["data"] for path in self.folder.glob(f"files/media/table/{prefix}*")]

    @property
    def keys(self):
        return {key for row in self.history for key in row}


def _records(path):
    content, position, pending = path.read_bytes(), HEADER, b""
    while position + HEADER <= len(content):
        if BLOCK - position % BLOCK < HEADER:
            position += BLOCK - position % BLOCK
            continue
        length, kind = int.from_bytes(content[position + 4 : position + 6], "little"), content[position + 6]
        pending += content[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (WHOLE, LAST):
            yield Record.FromString(pending)
            pending = b""


def _values(items):
    """A table or an image arrives as one item for each of its fields; its last one stands for it."""
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def read_offline_runs(folder):
    runs = []
    for path in folder.glob("wandb/offline-run-*/*.wandb"):
        runs.append(run := OfflineRun(path.parent))
        for record in _records(path):
            match record.WhichOneof("record_type"):
                case "run":
                    run.group, run.job_type, run.tags = record.run.run_group, record.run.job_type, list(record.run.tags)
                    run.config = _values(record.run.config.update)
                case "history":
                    run.history.append(_values(record.history.item))
                case "exit":
                    run.exit_code = record.exit.exit_code
    return runs
