"""Quotes strings for CSV and JSON. Each kernel writes `quoted`, each of whose starts is the end before it."""

import numpy as np

from ...batch import Bytes, Spans
from ...native import inlined, kernel
from ...native.primitives import below_mask, equal_mask, trailing_zeros
from ...native.span_kernels import copy, low_bits
from ..text.scan_kernels import BACKSLASH, QUOTE, SPACE

#: A byte of a JSON string takes at most this many, as in \u001f.
MOST_ESCAPED = 6
#: What a byte means for a CSV field: it needs quotes if the byte is at its start or end, or anywhere.
AT_EDGE, ANYWHERE = 1, 2

_LETTER_U, _ZERO, _DOT = b"u0."
_HEX = np.array(list(b"0123456789abcdef"))
#: For each byte up to the backslash, the letter of its short escape, or 0.
_LETTERS = np.zeros(BACKSLASH + 1, np.int64)
_LETTERS[list(b'\b\f\n\r\t"\\')] = list(b'bfnrt"\\')


@inlined
def _put_escape(target: Bytes, at: int, byte: int) -> int:
    target[at] = BACKSLASH
    if _LETTERS[byte]:
        target[at + 1] = _LETTERS[byte]
        return at + 2
    target[at + 1], target[at + 2], target[at + 3] = _LETTER_U, _ZERO, _ZERO
    target[at + 4], target[at + 5] = _HEX[byte >> 4], _HEX[byte & 15]
    return at + MOST_ESCAPED


@kernel
def quote_json(texts: Spans, count: int, quoted: Spans) -> int:
    data, target = texts.data, quoted.data
    at = 0
    for row in range(count):
        start, end = texts.starts[row], texts.ends[row]
        target[at] = QUOTE
        at += 1
        while start < end:
            special = equal_mask(data, start, QUOTE) | equal_mask(data, start, BACKSLASH)
            special = (special | below_mask(data, start, SPACE)) & low_bits(end - start)
            size = min(trailing_zeros(special), end - start)
            at = copy(target, at, data, start, size)
            start += size
            if special:
                at = _put_escape(target, at, 0 + data[start])
                start += 1
        target[at] = QUOTE
        at += 1
        quoted.ends[row] = at
    return at


@kernel
def quote_csv(texts: Spans, count: int, meanings: Bytes, quoted: Spans) -> int:
    """Quotes the texts that are empty, or have a byte whose `meanings` ask for it."""
    data, target = texts.data, quoted.data
    at = 0
    for row in range(count):
        start, end = texts.starts[row], texts.ends[row]
        found = 0
        for place in range(start, end):
            found |= meanings[data[place]]
        if start < end and not (found & ANYWHERE or meanings[data[start]] or meanings[data[end - 1]]):
            at = copy(target, at, data, start, end - start)
        else:
            target[at] = QUOTE
            at += 1
            for place in range(start, end):
                target[at], target[at + 1] = data[place], QUOTE
                at += 1 + (data[place] == QUOTE)
            target[at] = QUOTE
            at += 1
        quoted.ends[row] = at
    return at


@kernel
def flag_whole(numbers: Spans, count: int, flags: Bytes) -> int:
    """Flags the numbers that are spelled with only digits and a sign."""
    for row in range(count):
        flags[row] = 1
        for place in range(numbers.starts[row], numbers.ends[row]):
            if numbers.data[place] == _DOT or numbers.data[place] > _ZERO + 9:
                flags[row] = 0
                break
    return 0
