"""Kernels that go wherever they are told. The tests copy this module into a copy of `engine/native`."""

import numpy as np

from ..batch import Bytes, Ints
from . import helper, kernel
from .primitives import below_mask, copy32, copy_exact, equal_mask, load, prefetch, shift_right, store
from .span_kernels import short_word

_TABLE = np.arange(100)


@helper
def _item(words: Ints, at: int) -> int:
    return words[at]


@kernel
def touch(how: int, at: int, data: Bytes, words: Ints, roomy: Bytes) -> int:
    """Makes the access that `how` picks, at offset `at` of `data` or `words`."""
    if how == 0:
        return data[at]
    if how == 1:
        data[at] = 1
    if how == 2:
        return _item(words, at)
    if how == 3:
        words[at] += 1
    if how == 4:
        return load(data, at)
    if how == 5:
        store(data, at, 1)
    if how == 6:
        return equal_mask(data, at, 1)
    if how == 7:
        return below_mask(data, at, 1)
    if how == 8:
        copy32(data, at, roomy, 0)
    if how == 9:
        copy32(roomy, 0, data, at)
    if how == 10:
        copy_exact(data, at, roomy, 0, 5)
    if how == 11:
        copy_exact(roomy, 0, data, at, 5)
    if how == 12:
        return _TABLE[at]
    if how == 13:
        prefetch(data, at)
    return 0


@kernel
def overflow(data: Bytes, start: int) -> int:
    """The top byte of a product that the compiler can tell is beyond 64 bits."""
    return shift_right((short_word(data, start, 2) | 1 << 61) * 0x61C8864680B583EB, 56)
