"""TeraGen's records. A row's 100 bytes depend only on its number.

The generator is x <- (A x + C) mod 2**128 from x = 0, and row i uses the state after i + 1 steps. Any number
of steps is one such affine map, so a block of rows comes from a table of maps and the state before it.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...batch import Bytes

RECORD_BYTES = 100

_A = 0x2360ED051FC65DA44385DF649FCCF645
_C = 0x4A696D47726179524950202020202001
_STATES = 2**128
_HALF = 2**32 - 1
#: Small enough to stay in cache, and a multiple of 26, so that `text` has the same letters in every block.
_BLOCK = 26 * 320

_Words = NDArray[np.uint64]


def generate(layout: str, first: int, end: int) -> Iterator[Bytes]:
    """Yields rows `[first:end]` in blocks. Each block is overwritten by the next."""
    blank, fill = _LAYOUTS[layout]
    records = np.resize(np.frombuffer(blank(first), np.uint8), (min(_BLOCK, end - first), RECORD_BYTES))
    for start in range(first, end, _BLOCK):
        count = min(_BLOCK, end - start)
        fill(records[:count], np.arange(start, start + count, dtype=np.uint64), *_states(start, count))
        yield records[:count]


def _state_after(steps: int) -> int:
    """Returns the state after n `steps`: C (A**n - 1) / (A - 1)."""
    power = pow(_A, steps, _STATES * (_A - 1))
    return (power - 1) // (_A - 1) * _C % _STATES


@cache
def _maps() -> tuple[_Words, ...]:
    """Returns, for 1 to _BLOCK steps, the factors' high and low words, then the terms'."""
    factor = 1
    term = 0
    packed = bytearray()
    for _ in range(_BLOCK):
        factor = factor * _A % _STATES
        term = (term * _A + _C) % _STATES
        packed += factor.to_bytes(16) + term.to_bytes(16)
    return tuple(np.frombuffer(packed, ">u8").reshape(-1, 4).T.astype(np.uint64, order="C"))


def _states(first: int, count: int) -> tuple[_Words, _Words]:
    """Returns the high and low words of the state for `count` rows."""
    factor_high, factor_low, term_high, term_low = (words[:count] for words in _maps())
    high, low = divmod(_state_after(first), 2**64)
    lows = factor_low * low + term_low
    highs = _product_high(factor_low, low) + factor_low * high + factor_high * low + term_high
    return highs + (lows < term_low), lows


def _product_high(words: _Words, word: int) -> _Words:
    """Returns the high 64 bits of each product, from 32-bit halves."""
    upper, lower = words >> 32, words & _HALF
    middle = upper * (word & _HALF) + (lower * (word & _HALF) >> 32)
    other = lower * (word >> 32) + (middle & _HALF)
    high: _Words = upper * (word >> 32) + (middle >> 32) + (other >> 32)
    return high


def _put(records: Bytes, at: int, numerals: NDArray[Any], values: NDArray[Any]) -> None:
    """Writes `numerals[value]` at byte `at` of each record, as one machine word."""
    records[:, at : at + numerals.itemsize].view(numerals.dtype)[:, 0] = numerals.take(values.view(np.int64))


@cache
def _numerals(digits: bytes, places: int, repeat: int = 1, reverse: bool = False) -> NDArray[Any]:
    """Returns the text of every number with `places` of these digits, each packed into one word."""
    columns = np.indices((len(digits),) * places).reshape(places, -1).T
    text = np.frombuffer(digits, np.uint8)[columns[:, ::-1] if reverse else columns].repeat(repeat, axis=1)
    return np.ascontiguousarray(text).view(f"u{places * repeat}").ravel()


def _put_key(records: Bytes, highs: _Words, lows: _Words, digits: bytes) -> None:
    """Writes eight digits of the high word and two of the low, least significant first."""
    pairs = _numerals(digits, 2, reverse=True)
    for at in range(0, 8, 2):
        rest = highs // len(pairs)
        _put(records, at, pairs, highs - rest * len(pairs))
        highs = rest
    _put(records, 8, pairs, lows - lows // len(pairs) * len(pairs))


def _put_number(records: Bytes, end: int, values: _Words, digits: bytes, groups: tuple[int, ...]) -> None:
    """Writes a number's last digits up to byte `end`, from the right, `groups` of them at a time."""
    for places in groups:
        numerals = _numerals(digits, places)
        rest = values // len(numerals)
        end -= places
        _put(records, end, numerals, values - rest * len(numerals))
        values = rest


_HEX = b"0123456789ABCDEF"


def _put_filler(records: Bytes, end: int, lows: _Words) -> None:
    """Writes the low 12 hex digits, each four times, up to byte `end`."""
    for byte in range(6):
        _put(records, end - 8 * (byte + 1), _numerals(_HEX, 2, repeat=4), lows >> 8 * byte & 0xFF)


def _blank_text(first: int) -> bytes:
    letters = (bytes([ord("A") + row % 26]) for row in range(first, first + 26))
    return b"".join(bytes(10) + b"\t" + bytes(10) + letter * 78 + b"\n" for letter in letters)


def _fill_text(records: Bytes, rows: _Words, highs: _Words, lows: _Words) -> None:
    _put_key(records, highs, lows, bytes(range(35, 127)))
    _put_number(records, 21, rows, _HEX[:10], (4, 4, 2))


def _blank_gensort(first: int) -> bytes:
    return bytes(10) + b"  " + b"0" * 32 + b"  " + bytes(52) + b"\r\n"


def _fill_gensort(records: Bytes, rows: _Words, highs: _Words, lows: _Words) -> None:
    _put_key(records, highs, lows, bytes(range(32, 127)))
    _put_number(records, 44, rows, _HEX, (4, 4, 4, 4))
    _put(records, 46, _numerals(_HEX, 1, repeat=4), lows >> 48 & 0xF)
    _put_filler(records, 98, lows)


def _blank_hadoop(first: int) -> bytes:
    return bytes(10) + b"\x00\x11" + b"0" * 32 + b"\x88\x99\xaa\xbb" + bytes(48) + b"\xcc\xdd\xee\xff"


def _fill_hadoop(records: Bytes, rows: _Words, highs: _Words, lows: _Words) -> None:
    records[:, :8].view(">u8")[:, 0] = highs
    records[:, 8:10].view(">u2")[:, 0] = lows >> 48
    _put_number(records, 44, rows, _HEX, (4, 4, 4, 4))
    _put_filler(records, 96, lows)


#: For each layout: its constant bytes from a given row on, and what fills in the rest.
_LAYOUTS: dict[str, tuple[Callable[[int], bytes], Callable[[Bytes, _Words, _Words, _Words], None]]] = {
    "text": (_blank_text, _fill_text),
    "gensort": (_blank_gensort, _fill_gensort),
    "hadoop": (_blank_hadoop, _fill_hadoop),
}
LAYOUTS = tuple(_LAYOUTS)
