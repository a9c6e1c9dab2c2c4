"""Reads numbers in their usual spellings, and writes keys that order by exact value.

A key is a byte for the sign and power of ten, then the significant digits in 4-byte limbs of eight each.
A limb's lowest bit says that another follows. A negative number's limbs are inverted.
"""

from typing import NamedTuple

from ..batch import Bytes
from ..native import helper, inlined
from ..native.primitives import below_mask, equal_mask, leading_zeros, load, store, swap_bytes, trailing_zeros
from ..native.span_kernels import low_bits, short_word
from .form_kernels import (
    COMMA,
    CURRENCY,
    DOTTED,
    FORM_BITS,
    INFINITY,
    MARKED,
    NUMBERS,
    POINT,
    is_digit,
    is_letter,
    meaning,
    spread,
)

_SPACE, _DOLLAR, _PERCENT, _APOSTROPHE, _OPEN, _CLOSE, _PLUS, _COMMA, _MINUS, _DOT, _SLASH, _ZERO = (
    b" $%'()+,-./0"
)
_TYPESET_MINUS = int.from_bytes("\N{MINUS SIGN}".encode(), "little")
_NO_BREAK_SPACE = int.from_bytes("\N{NO-BREAK SPACE}".encode(), "little")
_NARROW_SPACE = int.from_bytes("\N{NARROW NO-BREAK SPACE}".encode(), "little")
_CURLY_APOSTROPHE = int.from_bytes("\N{RIGHT SINGLE QUOTATION MARK}".encode(), "little")
_ZERO_KEY, _POWER_BIAS, _SMALL_POWER, _ENDLESS = 0x80, 0x3F, 60, 1 << 62


class Number(NamedTuple):
    """The value 0.DIGITS times ten to `power`. The `size` digits start at `first` and end in no zero; after
    `gap` of them stands the decimal point, which is skipped."""

    form: int
    negative: bool
    first: int
    size: int
    gap: int
    power: int


@inlined
def digit_mask(data: Bytes, start: int) -> int:
    """A bit for each digit among 32 bytes."""
    return below_mask(data, start, 58) & ~below_mask(data, start, _ZERO) & 0xFFFFFFFF


@inlined
def read_plain(data: Bytes, start: int, end: int) -> Number:
    """Reads digits with at most a sign and a point, up to 32 of them, from bit masks and with no loop."""
    negative = data[start] == _MINUS
    start += negative
    size = end - start
    inside = low_bits(size)
    digits, points = digit_mask(data, start) & inside, equal_mask(data, start, _DOT) & inside & 0xFFFFFFFF
    if size > 32 or digits | points != inside or points & (points - 1) or not digits:
        return Number(0, False, 0, 0, 0, 0)
    significant = digits & ~equal_mask(data, start, _ZERO) & 0xFFFFFFFF
    point = min(trailing_zeros(points), size)
    first, last = trailing_zeros(significant), 64 - leading_zeros(significant)
    maybe_thousands = (size - point == 4) & (point <= 3) & (point > 0) & (first == 0)
    form = NUMBERS if (points == 0) | maybe_thousands else POINT
    gap = point - first if point > first else 64
    count = max(0, last - first - ((point > first) & (point < last)))
    return Number(form, negative, start + first, count, gap, point - first + (point < first))


@inlined
def _sign(data: Bytes, at: int, end: int) -> tuple[int, bool]:
    """Returns the position after the sign, if there is one, and whether it is a minus."""
    if at + 3 <= end and short_word(data, at, 3) == _TYPESET_MINUS:
        return at + 3, True
    if at < end and (data[at] == _MINUS or data[at] == _PLUS):
        return at + 1, data[at] == _MINUS
    return at, False


@inlined
def _space_size(data: Bytes, at: int, end: int) -> int:
    """The size of the space at `at`, breaking or not, in UTF-8 or Latin-1; or 0."""
    word = short_word(data, at, min(3, max(end - at, 0)))
    if word & 0x7F == _SPACE:
        return 1
    if word & 0xFFFF == _NO_BREAK_SPACE:
        return 2
    return 3 if word == _NARROW_SPACE else 0


@inlined
def _separator_size(data: Bytes, at: int, end: int) -> int:
    if data[at] == _DOT or data[at] == _COMMA or data[at] == _APOSTROPHE:
        return 1
    return 3 if short_word(data, at, 3) == _CURLY_APOSTROPHE else _space_size(data, at, end)


@helper
def _currency_end(data: Bytes, start: int, end: int) -> int:
    """Where the currency sign or code at `start` ends: `start` if there is none."""
    at = start
    while at < end and at < start + 4 and is_letter(data[at]):
        at += 1
    if at < end and data[at] == _DOLLAR:
        return at + 1
    if at > start:
        return at if meaning(data, start, at) == CURRENCY else start
    word = short_word(data, at, min(3, end - at))
    if word & 0xFFFF == 0x82E2 and word >> 16 >= 0xA0:
        return at + 3
    if word & 0xFFFF == 0xA3C2 or word & 0xFFFF == 0xA5C2:
        return at + 2
    return at + (word & 0xFF == 0x80 or word & 0xFF == 0xA3 or word & 0xFF == 0xA5)


@helper
def _copy_digits(data: Bytes, at: int, end: int, decimal: int, digits: Bytes) -> tuple[int, int]:
    """Copies a number's digits. Returns how many stand before the decimal mark (-1 if its separators do not
    fit that mark) and how many there are."""
    count, whole, group, separator = 0, -1, 0, 0
    while at < end:
        byte = 0 + data[at]
        if is_digit(byte):
            digits[count] = byte
            count, group, at = count + 1, group + 1, at + 1
            continue
        if whole >= 0:
            return -1, 0
        if byte == decimal:
            if separator and group != 3:
                return -1, 0
            whole = count
        elif separator:
            # Indian grouping has pairs before the last three digits.
            if byte != separator or not (group == 3 or (group == 2 and byte == _COMMA)):
                return -1, 0
        elif 0 < group <= 3 and digits[0] != _ZERO:
            separator = byte
        else:
            return -1, 0
        group = 0
        at += _separator_size(data, at, end)
    if whole < 0:
        whole = -1 if separator and group != 3 else count
    return whole, count


@inlined
def _exponent(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Where the exponent at `start` ends, and its value."""
    if start >= end or data[start] | 32 != 101:
        return start, 0
    first, negative = _sign(data, start + 1, end)
    at, value = first, 0
    while at < end and is_digit(data[at]) and value < 10**15:
        at, value = at + 1, value * 10 + data[at] - _ZERO
    return (at if at > first else start), (-value if negative else value)


@inlined
def _is_unit(data: Bytes, start: int, end: int) -> bool:
    fits = end - start <= 16 and (start == end or data[start] != _SLASH)
    while fits and start < end:
        byte = data[start]
        start += 1
        fits = is_letter(byte) or byte > 127 or byte in (_PERCENT, _DOLLAR, _SLASH)
    return fits


@inlined
def _is_address(data: Bytes, start: int, end: int) -> bool:
    """Whether a number with dots between its thousands could be an IPv4 address."""
    if not 13 <= end - start <= 15:
        return False
    for group in range(end - 3, start, -4):
        if data[group - 1] != _DOT or eight_digits(load(data, group) << 40) > 255:
            return False
    return end - start < 15 or eight_digits(load(data, start) << 40) <= 255


@helper
def read_spelled(data: Bytes, at: int, end: int, style: int, digits: Bytes) -> Number:
    """Reads any spelling of a trimmed value. Its digits go to `digits`, as `style` (POINT or COMMA) says."""
    nothing = Number(0, False, 0, 0, 0, 0)
    bracketed = data[at] == _OPEN and data[end - 1] == _CLOSE
    at, end = at + bracketed, end - bracketed
    prefix, negative = _sign(data, at, end)
    if meaning(data, prefix, end) == INFINITY:
        return Number(NUMBERS, negative or bracketed, 0, 1, 64, _ENDLESS)
    prefix_end = _currency_end(data, prefix, end)
    body = prefix_end + _space_size(data, prefix_end, end) * (prefix_end > prefix)
    if prefix == at:
        body, negative = _sign(data, body, end)
        if body == prefix_end and end > body and data[end - 1] == _MINUS:
            end -= 1
            negative = True
    # Accountants also put the sign or unit outside the brackets: $(5.00) and (5.00)%.
    opened = body < end and data[body] == _OPEN
    at = body = body + opened
    form = 0
    while at < end:
        step = 1 if is_digit(data[at]) else _separator_size(data, at, end)
        leads_on = at + step < end and is_digit(data[at + step])
        if not (is_digit(data[at]) or (step and leads_on) or (data[at] == _DOT and at > body)):
            break
        form |= MARKED if data[at] == _COMMA else 0
        at += step
    body_end = at
    suffix, power = _exponent(data, body_end, end)
    if opened:
        if negative or suffix == end or data[suffix] != _CLOSE:
            return nothing
        suffix += 1
        negative = True
    suffix += _space_size(data, suffix, end)
    if body_end == body or (negative and bracketed) or not _is_unit(data, suffix, end):
        return nothing
    for mark in (NUMBERS ^ style, style):
        whole, count = _copy_digits(data, body, body_end, _DOT if mark == POINT else _COMMA, digits)
        form |= mark if whole >= 0 and count else 0
    if not form & (POINT | COMMA):
        return nothing
    if prefix_end > prefix or end > suffix:
        tail = max(suffix, end - 8)
        affix = spread(short_word(data, prefix, prefix_end - prefix), 48) ^ short_word(
            data, suffix, end - suffix
        )
        form |= (spread(spread(affix, 60) ^ short_word(data, tail, end - tail), 44) | 1) << FORM_BITS
    elif _is_address(data, body, end):
        form |= DOTTED
    first = 0
    while first < count and digits[first] == _ZERO:
        first += 1
    while count > first and digits[count - 1] == _ZERO:
        count -= 1
    return Number(form, negative or bracketed, first, count - first, count, whole - first + power)


@inlined
def eight_digits(word: int) -> int:
    """The number that a word's eight digits spell, the first of them lowest, in three multiplications."""
    word = (word & 0x0F0F0F0F0F0F0F0F) * 2561 >> 8
    word = (word & 0x00FF00FF00FF00FF) * 6553601 >> 16
    return (word & 0x0000FFFF0000FFFF) * 42949672960001 >> 32 & 0xFFFFFFFF


@inlined
def write_limbs(target: Bytes, at: int, digits: Bytes, first: int, size: int, gap: int, invert: int) -> int:
    """Writes digits as limbs, eight at a time. `invert` is 0 or -1."""
    while size > 0:
        before = low_bits(8 * max(gap, 0))
        word = (load(digits, first) & before | load(digits, first + 1) & ~before) & low_bits(8 * size)
        word = eight_digits(word)
        # Times 42 fills the limb's 32 bits, which gives the radix sort more to work with.
        store(target, at, swap_bytes((word * 42 | (size > 8)) << 32) ^ invert)
        at, first, size, gap = at + 4, first + 8, size - 8, gap - 8
    return at


@inlined
def write_number(target: Bytes, at: int, digits: Bytes, number: Number, descending: int) -> int:
    """Writes the key, and returns where it ends."""
    invert = -(number.negative ^ (descending != 0))
    rank = number.power + _POWER_BIAS
    size = number.size
    start = at + 1
    if not size:
        rank = 0
    elif number.power == _ENDLESS:
        rank, size = 2 * _POWER_BIAS, 0
    elif abs(number.power) > _SMALL_POWER:
        rank = 1 if number.power < 0 else 2 * _POWER_BIAS - 1
        store(target, start, swap_bytes(number.power + _ENDLESS) ^ invert)
        start += 8
    target[at] = _ZERO_KEY + ((rank ^ invert) - invert)
    return write_limbs(target, start, digits, number.first, size, number.gap, invert)
