"""The base of every configurable object, and its plain form in YAML and JSON."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_snake

from emo_ssl.errors import did_you_mean

Share = Annotated[float, Field(ge=0, le=1)]
TARGET = "_target_"
# These keys say where a run happens and who is told, not what it computes.
INCIDENTAL = {"output_dir", "cache_dir", "logger", "wandb", "accelerator", "launcher", "compile", "data_on_device"}
INCIDENTAL |= {"recompute"}
_KINDS = {"float": "a number", "tuple": "a list"}  # that a key may take beside its words, by pydantic's names


class Settings(BaseModel):
    """Immutable, validated values. Modules that define these import no torch, so a typo fails at once."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="wrap")
    @classmethod
    def _from_plain(cls, values: Any, validate: Any) -> Any:
        if not isinstance(values, dict):
            return validate(values)
        if TARGET in values and issubclass(cls, Component):
            chosen = _subclass_named(values[TARGET], cls)
            return chosen.model_validate({key: value for key, value in values.items() if key != TARGET})
        for key in values:
            if key not in cls.model_fields:
                raise ValueError(f"there is no setting '{key}'. {did_you_mean(key, cls.model_fields)}")
        return validate(values)


class Component(Settings):
    """One choice among several (a reader, a protocol, a method). Its plain form names its class."""

    @classmethod
    def name(cls) -> str:
        return to_snake(cls.__name__)


def _subclass_named(path: str, base: type[Component]) -> type[Component]:
    module, _, name = path.rpartition(".")
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import {path} ({error}). Install the package that defines it.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ValueError(f"{path} is not a {base.__name__}.")
    return found


def class_path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def plain(value: Any) -> Any:
    """Settings as JSON values, which `model_validate` turns back into equal settings."""
    match value:
        case Settings():
            target = {TARGET: class_path(type(value))} if isinstance(value, Component) else {}
            return target | plain(dict(value))
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case Path():
            return str(value)
    return value


def leaves(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values of nested dictionaries, each with its dotted key."""
    for key, value in config.items():
        yield from leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]


def explain_invalid(error: ValidationError) -> str:
    """The first problem, in terms of the keys that the user typed."""
    problem = error.errors()[0]
    place, members = _union_of(error)
    key = ".".join(part for part in place if isinstance(part, str) and part.isidentifier())  # without list positions
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    if problem["type"] == "missing":
        return f"{key} needs a value."
    kinds = {member["type"].partition("_")[0]: member for member in members}
    if "literal" in kinds and kinds.keys() <= {"literal", "bool", *_KINDS}:
        valid = re.findall(r"'([^']*)'", kinds["literal"]["ctx"]["expected"]) + ["true", "false"] * ("bool" in kinds)
        others = "".join(f" So is {words}." for kind, words in _KINDS.items() if kind in kinds)
        return f"{key}={problem['input']} is not valid. {did_you_mean(problem['input'], valid)}{others}"
    return f"{key}={problem['input']} is not valid. {problem['msg']}."


def _union_of(error: ValidationError) -> tuple[tuple[int | str, ...], list[Any]]:
    """Where the first problem lies, and all problems there: one for each member of a union such as "auto" | bool."""
    problems = error.errors()
    first = problems[0]["loc"]
    for *place, member in (problem["loc"] for problem in problems if problem["loc"]):
        if str(member).startswith("literal[") and first[:-1] == tuple(place):
            return first[:-1], [problem for problem in problems if problem["loc"][: len(place)] == first[:-1]]
    return first, problems[:1]
