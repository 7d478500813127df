"""Which settings a search may choose among. No torch here, so that a mistake in a space fails at once."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, field_validator, model_validator

from emo_ssl.settings import TARGET, Settings

MOST_TRIALS = 1000  # in each fold
# Any other key changes what is tested, so that the trials' scores would not compare, or changes no weight.
_SEARCHABLE = ("method", "backbone", "preprocessing", "alignment", "trainer")
_WINDOWS = tuple(f"preprocessing.{key}" for key in ("window_s", "stride_s", "crop", "reject_uv", "bad_data"))


class Range(Settings):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low below high and, with log: true, above 0.")
        return self


class Candidate(NamedTuple):
    shown: dict[str, Any]  # as results show it: a value for each key, and a label for each of a study's axes
    changes: dict[str, Any]  # to the experiment's settings, by dotted key


class Space(Settings):
    space: dict[str, list[Any] | Range] = Field(default_factory=dict)

    @field_validator("space", mode="before")
    @classmethod
    def _by_dotted_key(cls, space: Any) -> Any:
        return dict(_dimensions(space)) if isinstance(space, dict) else space

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(values, Range) for values in self.space.values())


class Variant(Space):
    """One label on each selected axis of a study, with the space to search under it."""

    labels: dict[str, str] = Field(default_factory=dict)
    changes: dict[str, Any] = Field(default_factory=dict)

    @field_validator("changes")
    @classmethod
    def _are_searchable(cls, changes: dict[str, Any]) -> dict[str, Any]:
        for key in changes:
            _require_searchable(key)
        return changes

    def candidate(self, values: Mapping[str, Any]) -> Candidate:
        return Candidate({**self.labels, **values}, {**self.changes, **values})

    def grid(self) -> Iterator[Candidate]:
        """All combinations, with each range at its two ends."""
        lists = [[each.low, each.high] if isinstance(each, Range) else each for each in self.space.values()]
        return (self.candidate(dict(zip(self.space, values, strict=True))) for values in product(*lists))


class Search(Space):
    variants: tuple[Variant, ...] = ()  # from a study; each brings its own space
    n_folds: Annotated[int, Field(ge=2)] = 3
    n_trials: Annotated[int, Field(gt=0, le=MOST_TRIALS)] = 20  # of a space with a range
    metric: Literal["accuracy", "balanced_accuracy"] = "accuracy"

    @model_validator(mode="after")
    def _is_small_enough(self) -> Self:
        sizes = ([2 if isinstance(each, Range) else len(each) for each in own.space.values()] for own in self.parts)
        if (size := sum(map(prod, sizes))) > MOST_TRIALS:
            raise ValueError(
                f"its space has {size:,} combinations, and {MOST_TRIALS:,} is the most. List fewer values."
            )
        return self

    @property
    def parts(self) -> tuple[Variant, ...]:
        """Empty if there is nothing to choose."""
        return self.variants or ((Variant(space=self.space),) if self.space else ())

    def grid(self) -> list[Candidate]:
        return [candidate for variant in self.parts for candidate in variant.grid()]


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The changes that turn one plain config into another. A part of another class is replaced whole."""
    for key, value in new.items():
        before = old[key]
        are_dicts = isinstance(before, dict) and isinstance(value, dict)
        if are_dicts and before.keys() == value.keys() and before.get(TARGET) == value.get(TARGET):
            yield from differences(before, value, f"{prefix}{key}.")
        elif before != value:
            yield f"{prefix}{key}", value


def _dimensions(space: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, list[Any] | Range]]:
    """Keys may be dotted, or nested as the command line makes them."""
    for name, values in space.items():
        key = f"{prefix}{name}"
        if isinstance(values, dict) and values and not values.keys() & Range.model_fields.keys():
            yield from _dimensions(values, f"{key}.")
            continue
        _require_searchable(key)
        if key in ("method", "backbone"):
            raise ValueError(f"to choose the {key} itself, make it an axis of a study, and add --select {key}.")
        if isinstance(values, list) and values:
            yield key, [value for place, value in enumerate(values) if value not in values[:place]]
        elif not isinstance(values, Range) and not (isinstance(values, dict) and values.keys() >= {"low", "high"}):
            raise ValueError(f"{key} needs a list of values, or a range such as {{low: 1e-4, high: 1e-2, log: true}}.")
        elif key.startswith("preprocessing."):
            raise ValueError(f"a range would preprocess the data anew for every trial. Give {key} a list of values.")
        else:
            yield key, Range.model_validate(values)


def _require_searchable(key: str) -> None:
    if key in _WINDOWS:
        raise ValueError(f"{key} differs between trials, whose scores would then not compare. Give it one value.")
    if key.partition(".")[0] not in _SEARCHABLE or key == "preprocessing":
        raise ValueError(f"{key} cannot be chosen on validation. Use keys of {', '.join(_SEARCHABLE)}.")
