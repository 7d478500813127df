"""The report's folder, in which only the report's own files are ever replaced or removed."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from pydantic import TypeAdapter

from emo_ssl.errors import UserError
from emo_ssl.storage import atomically, exclusively, write_json

INVENTORY = ".emo_ssl_report.json"  # digests of the files written here


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """`files` by relative path. What an earlier report wrote, and nobody has changed since, is replaced or removed."""
    with exclusively(folder / ".emo_ssl_report.lock", f"writing to {folder}"):
        own = _own_files(folder)
        refuse_foreign_files(folder, *files)
        written = {name: sha256(content).hexdigest() for name, content in files.items()}
        # If the writing is cut short, both the old and the new contents still count as the report's.
        either = {name: [found[name] for found in (own, written) if name in found] for name in own | written}
        write_json(folder / INVENTORY, either)
        for name, content in files.items():
            if own.get(name) != written[name]:
                with atomically(folder / name) as draft:
                    draft.write_bytes(content)
        for name in own.keys() - files.keys():
            (folder / name).unlink()
        write_json(folder / INVENTORY, {name: [digest] for name, digest in written.items()})


def refuse_foreign_files(folder: Path, *names: str) -> None:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give --out a folder.")
    own = _own_files(folder)
    for name in names:
        if name not in own and (folder / name).exists():
            raise UserError(
                f"{folder / name} was not written by this command, or has been edited since. "
                "Move it, or choose another folder with --out."
            )


def _own_files(folder: Path) -> dict[str, str]:
    try:
        inventory = TypeAdapter(dict[str, list[str]]).validate_json((folder / INVENTORY).read_bytes())
    except (OSError, ValueError):
        return {}
    present = (name for name in inventory if (folder / name).is_file() and _lies_inside(Path(name)))
    digests = {name: sha256((folder / name).read_bytes()).hexdigest() for name in present}
    return {name: digest for name, digest in digests.items() if digest in inventory[name]}


def _lies_inside(path: Path) -> bool:
    return not path.is_absolute() and ".." not in path.parts
