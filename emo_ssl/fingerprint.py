"""Digests of values and of code, for cache keys and checksums."""

import ast
import json
import os
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import xxhash

from emo_ssl.settings import plain

Reference = tuple[str, str | None]  # a module, and a name in it or None for all of it
PACKAGE = __name__.partition(".")[0]
_ONLY_TALK = (f"{PACKAGE}.console", f"{PACKAGE}.errors")
_DEEPEST = 4  # folders below a project's own in which a computed import is looked for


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


def code_digest(*roots: Any, skip: tuple[str, ...] = ()) -> str:
    """A digest of the code that classes or functions run, so that a cache notices an edit that matters, and no other.

    Of emo_ssl it covers the definitions that are used, except those in the modules and packages in `skip`. Of the
    user's own code it covers whole modules, which may register or patch things on import. Released libraries,
    comments, docstrings, messages and the annotations of emo_ssl's functions do not count.
    Code with no source file, as in a notebook, never matches a past run.
    """
    pending: list[Reference] = [(root.__module__, root.__qualname__.partition(".")[0]) for root in roots]
    if not all(_source_of(module) for module, _ in pending):
        return uuid4().hex
    packages = {module.partition(".")[0] for module, _ in pending} | {PACKAGE}
    skipped = tuple(f"{module}." for module in (*skip, *_ONLY_TALK))
    seen, statements, has_source = set(pending), set(), cache(_source_of)
    while pending:
        module, name = pending.pop()
        is_ours = module.partition(".")[0] == PACKAGE
        chosen = _parsed(module).statements(name if is_ours else None)
        # In the user's modules the order of statements, and the module of each, count too.
        statements |= {each.code if is_ours else f"{module} {place} {each.code}" for place, each in enumerate(chosen)}
        for used in {used for each in chosen for used in each.uses} - seen:
            package = used[0].partition(".")[0]
            seen.add(used)
            is_followed = package in packages or (not is_ours and _is_users_own(package))
            if is_followed and not f"{used[0]}.".startswith(skipped) and has_source(used[0]):
                pending.append(used)
    return digest(sorted(statements - {""}))


@dataclass(frozen=True)
class _Statement:
    code: str  # a digest; empty for an import within emo_ssl, which only leads elsewhere
    uses: frozenset[Reference]


@dataclass
class _Module:
    spec: object  # a reloaded module gets a new one
    binding: dict[str | None, list[_Statement]] = field(default_factory=lambda: defaultdict(list))  # None: no name
    in_order: list[_Statement] = field(default_factory=list)

    def statements(self, name: str | None) -> list[_Statement]:
        return self.in_order if name is None else self.binding[name] + self.binding[None]

    def add(self, statement: _Statement, names: list[str]) -> None:
        self.in_order.append(statement)
        for name in names:
            self.binding[name].append(statement)
        if not names:
            self.binding[None].append(statement)


_modules: dict[str, _Module] = {}


def _parsed(name: str) -> _Module:
    """Read once for each import, so that the digest follows the code that runs, and not a file edited since."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if name in _modules and _modules[name].spec is spec:
        return _modules[name]
    file, module = _source_of(name), _Module(spec)
    assert file is not None
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    is_ours = name.partition(".")[0] == PACKAGE
    for node in filter(None, (_without_prose(each, is_ours) for each in ast.parse(file.read_bytes()).body)):
        if is_ours and isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                bound = alias.asname or alias.name.partition(".")[0]
                uses = set(_imported(node, [alias], package))
                libraries = sorted(str(used) for used in uses if used[0].partition(".")[0] != PACKAGE)
                module.add(_Statement(digest(bound, libraries) if libraries else "", frozenset(uses)), [bound])
            continue
        nodes, code = _flattened(node, is_ours)
        uses = set(_uses(nodes, name, package))
        if not is_ours:
            uses.add((name.rpartition(".")[0] or name, None))  # importing a module runs its packages
            if _imports_by_computed_name(nodes):
                code = digest(code, _all_sources(file.parents[package.count(".") + bool(package)]))
        module.add(_Statement(code, frozenset(uses)), _bound_by(node))
    _modules[name] = module
    return module


def _flattened(statement: ast.AST, is_ours: bool) -> tuple[list[ast.AST], str]:
    """Its nodes, and a digest of them. One pass does what ast's transformer, walk and dump would take three for."""
    nodes: list[ast.AST] = [statement]
    written: list[object] = []
    for node in nodes:  # which grow meanwhile
        for name in node._fields:
            value = getattr(node, name, None)
            if name == "ctx" or (is_ours and _is_signature(node, name)):
                continue
            for each in value if isinstance(value, list) else [value]:
                if not isinstance(each, ast.AST):
                    written.append(each)
                elif kept := _without_prose(each, is_ours):
                    nodes.append(kept)
                    written.append([type(kept).__name__])
            written.append(())  # the field ends
    return nodes, digest(type(statement).__name__, repr(written))


def _is_signature(node: ast.AST, name: str) -> bool:
    return name == "returns" or (name == "annotation" and isinstance(node, ast.arg))


def _without_prose(node: ast.AST, is_ours: bool) -> ast.AST | None:
    """Docstrings and messages cannot change a result."""
    if not isinstance(node, (ast.Expr, ast.If, ast.Raise, ast.Call)):  # most nodes, quickly
        return node
    match node:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return None
        case ast.Expr(value=ast.Call(func=ast.Name(id="say"))) if is_ours:
            return None
        case ast.Raise(exc=error):
            return ast.Raise(error.func if isinstance(error, ast.Call) else error, None)
        case ast.Call(func=ast.Name(id="UserError")):
            return node.func
    return node


def _bound_by(node: ast.AST) -> list[str]:
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.Assign(targets=targets):
            return [each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name)]
    return []


def _uses(nodes: list[ast.AST], module: str, package: str) -> Iterator[Reference]:
    for node in nodes:
        match node:
            case ast.Name(id=name):
                yield module, name
            case ast.Import() | ast.ImportFrom():
                yield from _imported(node, node.names, package)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")) and (package or name[:1] != "."):
                    yield resolve_name(name, package), None


def _imports_by_computed_name(nodes: list[ast.AST]) -> bool:
    """Whether reading this statement cannot tell which files it will load."""
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name, is_literal = ast.unparse(call.func), bool(call.args) and isinstance(call.args[0], ast.Constant)
        if name.endswith(("import_module", "__import__")) and not is_literal:
            return True
        runs_later = isinstance(nodes[0], ast.FunctionDef | ast.ClassDef)
        if name.endswith(("spec_from_file_location", "run_path")) or (name.startswith("sys.path.") and runs_later):
            return True
    return False


def _all_sources(project: Path) -> list[str]:
    """Digests of the Python files in and below a folder, apart from hidden folders and environments."""
    digests = []
    for parent, folders, files in os.walk(project):
        is_deep = len(Path(parent).relative_to(project).parts) >= _DEEPEST
        is_environment = "pyvenv.cfg" in files or "conda-meta" in folders
        folders[:] = [] if is_deep or is_environment else sorted(name for name in folders if name[0] != ".")
        digests += [
            digest(name, Path(parent, name).read_bytes().hex()) for name in sorted(files) if name.endswith(".py")
        ]
    return digests


def _imported(node: ast.Import | ast.ImportFrom, aliases: list[ast.alias], package: str) -> Iterator[Reference]:
    for alias in aliases:
        if isinstance(node, ast.Import):
            yield alias.name, None
        elif package or not node.level:
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield base, None if alias.name == "*" else alias.name
            yield f"{base}.{alias.name}", None  # it may be a module


def _source_of(module: str) -> Path | None:
    """Found without importing anything."""
    if file := getattr(sys.modules.get(module), "__file__", None):
        return Path(file) if file.endswith(".py") and Path(file).is_file() else None
    top, *below = module.split(".")
    stems = [Path(place).with_suffix("") if place.endswith(".py") else Path(place) for place in _places(top)]
    files = (
        file for stem in stems for file in (Path(f"{stem.joinpath(*below)}.py"), stem.joinpath(*below, "__init__.py"))
    )
    return next(filter(Path.is_file, files), None)


def _places(package: str) -> list[str]:
    """The folders of a top-level package, or the file of a top-level module."""
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):  # such as a notebook's __main__
        return []
    return [] if spec is None else list(spec.submodule_search_locations or filter(None, [spec.origin]))


def is_from_a_library(cls: type) -> bool:
    """Its code is no part of a key. Reading all that torch's classes use would take minutes."""
    package = cls.__module__.partition(".")[0]
    return package != PACKAGE and bool(_places(package)) and not _is_users_own(package)


def _is_users_own(package: str) -> bool:
    """All but the standard library and what was installed from an index."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    places = [Path(place) for place in _places(package) if package not in sys.stdlib_module_names]
    is_installed = all(any(map(place.is_relative_to, libraries)) for place in places)
    return bool(places) and (not is_installed or package in _installed_from_source())


@cache
def _installed_from_source() -> set[str]:
    """The top-level names of what pip installed from a folder or a repository."""
    return {
        file.parts[0].removesuffix(".py")
        for distribution in metadata.distributions()
        if json.loads(distribution.read_text("direct_url.json") or "{}").keys() & {"dir_info", "vcs_info"}
        for file in distribution.files or ()
    }
