"""Marks functions for compiling, and passes their arguments as one block of 64-bit words."""

import functools
from array import array
from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, Structure, addressof, c_char, c_int32, c_int64, c_void_p
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar, cast, get_type_hints

import numpy as np

from ..batch import Bytes, Ints
from .objects import CHECKED, address_of

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

ARRAYS: dict[object, np.dtype[Any]] = {Bytes: np.dtype(np.uint8), Ints: np.dtype(np.int64)}
KERNELS: list[Callable[..., int]] = []
#: Each helper, and whether it must be inlined.
HELPERS: dict[Callable[..., Any], bool] = {}

#: A kernel's machine code takes a block of words: a place for its result, then its arguments. It returns 0
#: unless it raised an exception.
_ENTRY = CFUNCTYPE(c_int32, c_void_p)


class OutOfBounds(BaseException):
    """A kernel of the checked build was about to read or write outside an array.

    It is not an `Exception`, so that no handler takes it for damaged input or for a reason to try again.
    """


class ArrayBounds(Structure):
    """What the checked build passes in place of an array's address. Sizes count items."""

    _fields_ = (
        ("address", c_int64),
        ("size", c_int64),
        # The size again, or 0 for a read-only array.
        ("writable", c_int64),
        # The access that the kernel refused to make, if any.
        ("refused_start", c_int64),
        ("refused_count", c_int64),
    )


def helper(function: F) -> F:
    HELPERS[function] = False
    return function


def inlined(function: F) -> F:
    HELPERS[function] = True
    return function


def kernel(function: Callable[P, int]) -> Callable[P, int]:
    KERNELS.append(function)

    @functools.cache
    def prepared() -> tuple[Any, Any, Any, Any]:
        paths, dtypes = zip(*_leaves(function), strict=True)
        entry = _ENTRY(address_of(function.__module__, function.__name__))
        return entry, tuple(members(function)), attrgetter(*paths), dtypes

    @functools.wraps(function)
    def call(*arguments: Any) -> int:
        entry, names, leaves, dtypes = prepared()
        values = leaves(SimpleNamespace(**dict(zip(names, arguments, strict=True))))
        words = [
            int(it) if dtype is None else _address(it, dtype)
            for it, dtype in zip(values, dtypes, strict=True)
        ]
        block = array("q", [0, *words])
        if entry(block.buffer_info()[0]):
            raise RuntimeError(f"The kernel {function.__name__} raised an exception.")
        return block[0]

    @functools.wraps(function)
    def call_checked(*arguments: Any) -> int:
        entry, names, leaves, _ = prepared()
        values = leaves(SimpleNamespace(**dict(zip(names, arguments, strict=True))))
        return _run_checked(function, entry, values)

    return cast(Callable[P, int], call_checked if CHECKED else call)


def _run_checked(function: Callable[..., int], entry: Any, values: tuple[Any, ...]) -> int:
    arrays: dict[str, ArrayBounds] = {}
    block = array("q", [0])
    for value, (path, dtype) in zip(values, _leaves(function), strict=True):
        if dtype is None:
            block.append(int(value))
        else:
            writable = value.size if value.flags.writeable else 0
            arrays[path] = ArrayBounds(_address(value, dtype), value.size, writable)
            block.append(addressof(arrays[path]))
    if entry(block.buffer_info()[0]):
        raise OutOfBounds(f"The kernel {function.__name__} reached {_refused_access(arrays)}.")
    return block[0]


def _refused_access(arrays: dict[str, ArrayBounds]) -> str:
    for path, bounds in arrays.items():
        if bounds.refused_start or bounds.refused_count:
            items = f"{path}[{bounds.refused_start}:{bounds.refused_start + bounds.refused_count}]"
            return f"for {items}, in an array of {bounds.size} items ({bounds.writable} writable)"
    return "outside a constant table"


@functools.cache
def members(owner: Any) -> dict[str, Any]:
    """The types of a function's parameters or a class's fields, in order."""
    return {name: hint for name, hint in get_type_hints(owner).items() if name != "return"}


def _leaves(owner: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted path of each int and array among a function's parameters, with the array's dtype."""
    for name, hint in members(owner).items():
        if hint is int or hint is bool or hint in ARRAYS:
            yield prefix + name, ARRAYS.get(hint)
        else:
            yield from _leaves(hint, f"{prefix}{name}.")


def _address(values: Any, dtype: Any) -> int:
    flags = values.flags
    if values.dtype != dtype or not flags.c_contiguous:
        raise TypeError(f"A kernel needs a contiguous array of {dtype}.")
    # The first way is four times quicker, and a batch passes some fifty arrays.
    return (
        addressof(c_char.from_buffer(values)) if flags.writeable and values.size else int(values.ctypes.data)
    )
