"""What `text_kernels` needs to know of a key's order."""

import functools

import numpy as np

from ..batch import MISSING_FIRST, Ints
from .modifiers import Modifiers
from .text_kernels import DESCENDING, FOLDED_CODES, NATURAL, NOCASE, NULLS_FIRST

_BLOCK = 128
_NO_FOLDS = np.zeros(0, np.int64)


def order_bits(descending: bool, modifiers: Modifiers) -> int:
    bits = {
        DESCENDING: descending,
        NULLS_FIRST: modifiers.nulls_first,
        NOCASE: modifiers.nocase,
        NATURAL: modifiers.natural,
    }
    return sum(bit for bit, applies in bits.items() if applies)


def growth(modifiers: Modifiers) -> int:
    """A key is at most this many times as long as its text, apart from a few bytes."""
    return 4 if modifiers.collates else 2


def least_key(modifiers: Modifiers) -> bytes:
    """Comes before the key of every value, but after those of missing values that come first."""
    return bytes([MISSING_FIRST + 1]) if modifiers.nulls_first else b""


def case_folds(needed: bool) -> Ints:
    return _case_folds() if needed else _NO_FOLDS


@functools.cache
def _case_folds() -> Ints:
    """Python's case folding for each code point, or 0. Blocks with no case are passed over whole."""
    folds = np.zeros(FOLDED_CODES, np.int64)
    characters = np.arange(FOLDED_CODES, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    for first in range(0, FOLDED_CODES, _BLOCK):
        block = characters[first : first + _BLOCK]
        if block.casefold() == block:
            continue
        for character in block:
            if character.casefold() != character:
                folded = character.casefold().encode()
                folds[ord(character)] = int.from_bytes(folded, "little") | len(folded) << 56
    return folds
