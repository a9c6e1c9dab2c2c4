"""Marks functions for compiling, and passes their arguments as one block of 64-bit words."""

import ctypes
import functools
from array import array
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast, get_type_hints

import numpy as np

from ..batch import Bytes, Ints
from .objects import address_of

P = ParamSpec("P")
F = TypeVar("F", bound=Callable[..., Any])

ARRAYS: dict[object, type] = {Bytes: np.uint8, Ints: np.int64}
KERNELS: list[Callable[..., int]] = []
#: Each helper, and whether it must be inlined.
HELPERS: dict[Callable[..., Any], bool] = {}

# Numba's calling convention: a status, from where to put the result, where to put an exception, and arguments.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


def helper(function: F) -> F:
    HELPERS[function] = False
    return function


def inlined(function: F) -> F:
    HELPERS[function] = True
    return function


def kernel(function: Callable[P, int]) -> Callable[P, int]:
    KERNELS.append(function)

    @functools.cache
    def entry() -> Any:
        return _ENTRY(address_of(function.__module__, function.__name__))

    @functools.wraps(function)
    def call(*arguments: Any) -> int:
        words = [0, 0]
        for hint, value in zip(members(function).values(), arguments, strict=True):
            _flatten(hint, value, words)
        block = array("q", words)
        at = block.buffer_info()[0]
        if entry()(at, at + 8, at + 16):
            raise RuntimeError(f"The kernel {function.__name__} raised an exception.")
        return block[0]

    return cast(Callable[P, int], call)


@functools.cache
def members(owner: Any) -> dict[str, Any]:
    """The types of a function's parameters or a class's fields, in order."""
    return {name: hint for name, hint in get_type_hints(owner).items() if name != "return"}


def _flatten(hint: Any, value: Any, words: list[int]) -> None:
    if hint is int or hint is bool:
        words.append(int(value))
    elif hint in ARRAYS:
        if value.dtype != ARRAYS[hint] or not value.flags.c_contiguous:
            raise TypeError(f"A kernel needs a contiguous array of {ARRAYS[hint].__name__}.")
        words.append(value.ctypes.data)
    else:
        for name, member in members(hint).items():
            _flatten(member, getattr(value, name), words)
