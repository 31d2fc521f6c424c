"""Dimensions whose size may change from step to step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from openrdu import Error
from openrdu.errors import explained, hint
from openrdu.files import PathLike


@dataclass(frozen=True)
class DimInfo:
    """The sizes from `min` to `max` that are multiples of `factor`."""

    name: str
    min: int
    max: int
    factor: int = 1

    def __post_init__(self) -> None:
        are_whole = all(type(each) is int for each in (self.min, self.max, self.factor))
        if not (are_whole and 1 <= self.min <= self.max and self.factor >= 1 and self.max in self):
            raise Error(
                f"the dynamic dimension {self.name!r} has min {self.min!r}, max {self.max!r} and "
                f"factor {self.factor!r}; give whole numbers with 1 <= min <= max, and a factor "
                "that divides max"
            )

    def __contains__(self, size: int) -> bool:
        return self.min <= size <= self.max and size % self.factor == 0

    def __str__(self) -> str:
        multiples = f"the multiples of {self.factor} " if self.factor > 1 else "the sizes "
        return f"{self.name!r} has {multiples}from {self.min} to {self.max}"


dynamic_dims: dict[str, DimInfo] = {}


def read_dims(path: PathLike) -> list[DimInfo]:
    """Reads a YAML or JSON file that maps each name to `min`, `max` and optionally `factor`."""
    with explained(f"cannot read {path}"):
        document = yaml.safe_load(Path(path).read_bytes())
    if not isinstance(document, dict):
        raise Error(f"{path}: expected a map from names to min, max and factor")
    for name, entry in document.items():
        if not isinstance(entry, dict) or entry.keys() - {"factor"} != {"min", "max"}:
            raise Error(f"{path}: {name!r} must have the keys min, max and perhaps factor")
    try:
        return [DimInfo(str(name), **entry) for name, entry in document.items()]
    except Error as error:
        raise Error(f"{path}: {error}") from None


def check_sized_dims(
    given: Iterable[str | None], shape: Sequence[int], tensor: str | None
) -> tuple[str | None, ...]:
    """Returns the names, or none if no dimension is dynamic."""
    names, title = tuple(given), f"the sized_dims of {tensor or 'a tensor'}"
    if not any(names):
        return ()
    if len(names) != len(shape):
        raise Error(f"{title} has {len(names)} entries for {len(shape)} dimensions")
    for name, size in zip(names, shape, strict=True):
        if name and name not in dynamic_dims:
            raise Error(
                f"{title} names {name!r}, which session.create_dynamic_dim has not made"
                + hint(name, dynamic_dims)
            )
        if name and size not in dynamic_dims[name]:
            raise Error(f"{title}: {dynamic_dims[name]}, and so not {size}")
    return names
