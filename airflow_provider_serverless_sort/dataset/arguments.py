"""Checks on what `Dataset` is given, so that a mistake shows where it is made and not in a worker."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..engine.errors import DataError, UsageError
from ..engine.options import MAX_TASKS, Paths, whole_number
from ..engine.storage import normalise


def partition_count(partitions: int | None) -> int | None:
    return None if partitions is None else whole_number("partitions", partitions, most=MAX_TASKS)


def check_callable(*functions: object) -> None:
    for function in functions:
        if not callable(function):
            raise UsageError(f"Expected a function, not a value of type {type(function).__name__}.")


def check_pair(item: object) -> None:
    """A line of text would otherwise pass for a pair, with its first letter as the key."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise DataError(
            f"Expected (key, value) pairs, and found a {type(item).__name__}. Make them with key_by."
        )


def input_paths(path: Paths) -> tuple[str, ...]:
    return tuple(map(normalise, path if isinstance(path, Sequence) and not isinstance(path, str) else [path]))


def sliceable(iterable: Iterable[Any]) -> Sequence[Any]:
    """Returns a range as it is, and anything else as a list, so that every action sees the same items."""
    if isinstance(iterable, str | bytes) or not isinstance(iterable, Iterable):
        raise UsageError(
            f"load takes a collection, not a {type(iterable).__name__}. For a path, use load_text_file."
        )
    if isinstance(iterable, range):
        return iterable
    return list(iterable.items() if isinstance(iterable, Mapping) else iterable)
