"""A hash that is the same for equal keys in every process. Python's own is not, for text and for None."""

import dataclasses
import functools
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zlib import crc32

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def stable_hash(key: object) -> int:
    kind: type = type(key)
    return _hasher(kind)(key)


def _of_text(key: str) -> int:
    return crc32(str.encode(key, "utf-8", "surrogatepass"))


def _of_number(key: Any) -> int:
    # Python hashes equal numbers alike whatever their types, but NaN by its address. The tuple mixes bits.
    return hash((hash(key),)) if key == key else 0


def _of_instant(key: datetime) -> int:
    """Hashes in UTC, so that both occurrences of a repeated hour, which compare equal, hash alike."""
    naive = key.utcoffset() is None
    return hash((key.replace(tzinfo=UTC) if naive else key.replace(fold=0)) - _EPOCH)


def _of_dataclass(key: Any) -> int:
    return stable_hash(tuple(getattr(key, field.name) for field in dataclasses.fields(key) if field.compare))


#: By a type's `__eq__`, so that a subclass counts as long as it compares as its base does.
_BY_EQUALITY: dict[Any, Callable[[Any], int]] = {
    str.__eq__: _of_text,
    bytes.__eq__: crc32,
    tuple.__eq__: lambda key: hash(tuple(map(stable_hash, key))),
    frozenset.__eq__: lambda key: hash(frozenset(map(stable_hash, key))),
    date.__eq__: lambda key: _of_number(key.toordinal()),
    PurePath.__eq__: lambda key: _of_text(str(key).lower()),
    UUID.__eq__: lambda key: _of_number(key.int),
}
#: NumPy's and pandas' scalars have an `__eq__` of their own, and equal their built-in counterparts.
_BY_BASE: dict[type, Callable[[Any], int]] = {Number: _of_number, datetime: _of_instant, timedelta: hash}
_NUMPY: dict[str, Callable[[Any], int]] = {"bool": _of_number, "str_": _of_text, "bytes_": crc32}


@functools.cache
def _hasher(kind: type) -> Callable[[Any], int]:
    equality: Any = kind.__eq__
    if equality in _BY_EQUALITY:
        return _BY_EQUALITY[equality]
    if kind.__module__ == "numpy" and kind.__name__ in _NUMPY:
        return _NUMPY[kind.__name__]
    for base, hasher in _BY_BASE.items():
        if issubclass(kind, base):
            return hasher
    if issubclass(kind, Enum) and equality is object.__eq__:
        return lambda key: stable_hash(key.name)
    if dataclasses.is_dataclass(kind) and _is_generated(equality):
        return _of_dataclass
    # Nothing says which keys of another class are equal, so they all meet in one partition.
    return lambda key: 0


def _is_generated(method: Any) -> bool:
    return hasattr(method, "__code__") and method.__code__.co_filename == "<string>"
