"""Writes text as keys: by its bytes, or case-folded, or with runs of digits as numbers.

A key ends in a zero byte, and has the bytes 0 and 1 as two bytes that start with 1. Its first byte is never
255, so in either direction there is room for a missing value before and after it.
"""

from ..batch import MISSING, Bytes, Ints
from ..native import helper, inlined
from ..native.primitives import below_mask, load, store, swap_bytes
from ..native.span_kernels import copy, low_bits
from .form_kernels import is_digit

#: The bits of a key column's order.
DESCENDING, NULLS_FIRST, NOCASE, NATURAL = 1, 2, 4, 8
#: Case folding changes no code point from this one on. A folding is its UTF-8, with its size in the top byte.
FOLDED_CODES = 0x20000
#: Comes before any character. A number's size and digits follow it, or a zero for the empty string.
_LOW_MARK = int.from_bytes(b"\x01\x00", "little")
_LONG_NUMBER = 255
_ZERO, _CAPITAL_A = b"0A"


@inlined
def _write_byte(target: Bytes, at: int, byte: int) -> int:
    if byte < 2:
        target[at] = 1
        target[at + 1] = byte + 1
        return at + 2
    target[at] = byte
    return at + 1


@inlined
def _write_start(target: Bytes, at: int, first_byte: int) -> int:
    target[at] = MISSING - 1
    return at + (first_byte >= MISSING - 1)


@inlined
def _finish(target: Bytes, start: int, stop: int, descending: int) -> int:
    target[stop] = 0
    if descending:
        for word in range(start, stop + 1, 8):
            store(target, word, ~load(target, word))
    return stop + 1


@helper
def _write_escaped(target: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    at = _write_start(target, at, data[start])
    for source in range(start, end):
        at = _write_byte(target, at, 0 + data[source])
    return at


@inlined
def write_text(target: Bytes, at: int, data: Bytes, start: int, end: int, descending: int) -> int:
    """Returns where the key ends. The key of empty text needs a byte before it that is no missing value."""
    plain = start == end or data[start] < MISSING - 1
    for block in range(start, end, 64):
        plain &= below_mask(data, block, 2) & low_bits(end - block) == 0
    stop = (
        copy(target, at, data, start, end - start) if plain else _write_escaped(target, at, data, start, end)
    )
    return _finish(target, at, stop, descending)


@inlined
def write_empty_string(target: Bytes, at: int, descending: int) -> int:
    """Writes a key that comes before all other text, and is no missing value."""
    store(target, at, _LOW_MARK)
    return _finish(target, at, at + 2, descending)


@inlined
def _write_digits(target: Bytes, at: int, data: Bytes, start: int, end: int) -> int:
    while start < end and data[start] == _ZERO:
        start += 1
    size = end - start
    store(target, at, _LOW_MARK | min(size + 1, _LONG_NUMBER) << 16)
    at += 3
    if size + 1 >= _LONG_NUMBER:
        store(target, at, swap_bytes(size << 32))
        at += 4
    return copy(target, at, data, start, size)


@inlined
def _decode(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The code point that starts with a byte above 127, and its size. It is (0, 1) if it is not UTF-8."""
    lead = 0 + data[at]
    size = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    if not 0xC2 <= lead <= 0xF4 or at + size > end:
        return 0, 1
    code = lead & (0x7F >> size)
    for follower in range(at + 1, at + size):
        if data[follower] & 0xC0 != 0x80:
            return 0, 1
        code = code << 6 | data[follower] & 0x3F
    is_overlong = (size == 3 and code < 0x800) or (size == 4 and code < 0x10000)
    return (0, 1) if is_overlong else (code, size)


@helper
def write_collated(target: Bytes, at: int, data: Bytes, start: int, end: int, order: int, folds: Ints) -> int:
    """Like `write_text`, for NOCASE or NATURAL. A key is at most four times as long as its text, plus one."""
    stop = _write_start(target, at, data[start]) if start < end else at
    while start < end:
        byte = 0 + data[start]
        size = 1
        if order & NATURAL and is_digit(byte):
            while start + size < end and is_digit(data[start + size]):
                size += 1
            stop = _write_digits(target, stop, data, start, start + size)
        elif not order & NOCASE:
            stop = _write_byte(target, stop, byte)
        elif byte < 128:
            stop = _write_byte(target, stop, byte + 32 * (0 <= byte - _CAPITAL_A < 26))
        else:
            code, size = _decode(data, start, end)
            folding = folds[code] if code < FOLDED_CODES else 0
            store(target, stop, folding or load(data, start))
            stop += folding >> 56 or size
        start += size
    return _finish(target, at, stop, order & DESCENDING)
