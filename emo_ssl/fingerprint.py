"""Cache keys: digests of values, and of the code that works on them."""

import ast
import json
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import xxhash

from emo_ssl.settings import plain


def digest(*parts: Any) -> str:
    """16 hex digits that depend on every part: arrays, settings or JSON values."""
    hasher = xxhash.xxh3_64()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.dtype}{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).data)
        else:
            hasher.update(json.dumps([plain(part)], sort_keys=True).encode())
    return hasher.hexdigest()


@cache
def code_digest(*module_names: str) -> str:
    """A digest of these modules and of all that they import from their own packages or from emo_ssl.

    Comments and layout do not count. Code with no source file, as in a notebook, never matches a past run.
    """
    pending = []
    roots = {__package__: Path(__file__).parents[1]}
    for name in module_names:
        source = getattr(import_module(name), "__file__", None)
        if source is None or not Path(source).is_file():
            return uuid4().hex
        depth = name.count(".") + (Path(source).name == "__init__.py")
        roots[name.partition(".")[0]] = Path(source).parents[depth]
        pending.append((name, Path(source)))

    trees: dict[str, str] = {}
    while pending:
        name, file = pending.pop()
        if name in trees:
            continue
        trees[name], imports = _parse(name, file)
        for imported in imports:
            if root := roots.get(imported.partition(".")[0]):
                stem = root.joinpath(*imported.split("."))
                files = (stem.with_suffix(".py"), stem / "__init__.py")
                pending += [(imported, found) for found in files if found.is_file()]
    return digest(trees)


@cache
def _parse(name: str, file: Path) -> tuple[str, list[str]]:
    tree = ast.parse(file.read_bytes())
    package = name.split(".") if file.name == "__init__.py" else name.split(".")[:-1]
    return digest(ast.dump(tree)), list(_imports(tree, package))


def _imports(tree: ast.AST, package: list[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) + 1 - node.level] if node.level else []
            base = ".".join([*parents, *filter(None, [node.module])])
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)  # these may be modules too
