"""Checks on what `Dataset` is given, so that a mistake shows where it is made and not in a worker."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from ..engine.errors import UsageError
from ..engine.storage import normalise

Path: TypeAlias = str | os.PathLike[str]

MAX_PARTITIONS = 10_000


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """Digits are taken too, as templates give them."""
    with suppress(TypeError, ValueError):
        number = int(value) if isinstance(value, str) else operator.index(value)
        if number >= least:
            return number
    raise UsageError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def partition_count(partitions: int | None) -> int | None:
    count = None if partitions is None else whole_number("partitions", partitions)
    if count and count > MAX_PARTITIONS:
        raise UsageError(f"partitions can be at most {MAX_PARTITIONS:,}. Each may be of any size.")
    return count


def check_callable(*functions: object) -> None:
    for function in functions:
        if not callable(function):
            raise UsageError(f"Expected a function, not a value of type {type(function).__name__}.")


def input_paths(path: Path | Sequence[Path]) -> tuple[str, ...]:
    return tuple(map(normalise, path if isinstance(path, Sequence) and not isinstance(path, str) else [path]))


def sliceable(iterable: Iterable[Any]) -> Sequence[Any]:
    """A range stays one, however long. Anything else is copied, so that every action sees the same items."""
    if isinstance(iterable, str | bytes) or not isinstance(iterable, Iterable):
        raise UsageError(
            f"load takes a collection, not a {type(iterable).__name__}. For a path, use load_text_file."
        )
    if isinstance(iterable, range):
        return iterable
    return list(iterable.items() if isinstance(iterable, Mapping) else iterable)
