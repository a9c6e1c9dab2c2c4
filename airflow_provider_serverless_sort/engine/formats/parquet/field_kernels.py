"""Reads columns of text fields as numbers, dates or booleans, with the same parsers as keys.

A kernel takes several columns end to end, so that a wide table costs no more calls than a narrow one.
"""

from typing import NamedTuple

from ...batch import Bytes, Ints, Spans
from ...keys.date_kernels import EPOCH_DAY, read_date
from ...keys.form_kernels import (
    ABSENT,
    BOOLEAN,
    CODE_LIKE,
    DOTTED,
    FORM_BITS,
    FRACTIONAL,
    GROUPED,
    INFINITE,
    LOSSY,
    NEGATIVE,
    NUMBERS,
    ONE_MARK_ONLY,
    POINT,
    SCIENTIFIC,
    SPACE,
    SPACED,
    TRUE,
    is_digit,
    is_letter,
    is_null_word,
)
from ...keys.key_kernels import read_boolean
from ...keys.number_kernels import Number, eight_digits, read_plain, read_spelled
from ...native import helper, inlined, kernel
from ...native.primitives import (
    choose,
    equal_mask,
    leading_zeros,
    load,
    trailing_zeros,
)
from ...native.span_kernels import low_bits, short_word

_APOSTROPHE, _OPEN, _PLUS, _COMMA, _MINUS, _DOT, _ZERO, _E = b"'(+,-.0e"
_INF = int.from_bytes(b"inf", "little")
_ENDLESS = 1 << 61
#: Programs that leave out an exponent's sign write numbers in full up to this power of ten.
_LONGEST_IN_FULL = 15
_EACH_BYTE = 0x0101010101010101
_HIGH_BITS = ~(0x7F * _EACH_BYTE)
#: The room that a number's plain spelling takes beside its digits.
SPELLING_BYTES = 10


class Parsed(NamedTuple):
    """A number is `values` (wrapped to 64 bits) times ten to `scales`, with `digits` significant digits.

    A date is `values` seconds since 1970 and `scales` nanoseconds, with `digits` in the second's fraction.
    Above FORM_BITS, `traits` has the hash of a number's unit.
    """

    traits: Ints
    values: Ints
    scales: Ints
    digits: Ints


@inlined
def _trimmed(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """The field without the spaces around it: empty, if it is a word for a missing value."""
    while start < end and data[start] <= SPACE:
        start += 1
    while end > start and data[end - 1] <= SPACE:
        end -= 1
    if start < end and end - start <= 4 and is_null_word(data, start, end):
        return start, start
    return start, end


@inlined
def _blank(parsed: Parsed, row: int) -> None:
    parsed.traits[row], parsed.values[row], parsed.scales[row], parsed.digits[row] = ABSENT, 0, 0, 0


@inlined
def _exponent_traits(data: Bytes, first: int, at: int, end: int) -> int:
    """For a number that has an E at `at` and no decimal mark before it.

    Programs write 1e+05, 1E-7 or 1e21. They do not write 12E-3, 32E0134 or 1E5, which are codes.
    """
    if at > first + 1:
        return FRACTIONAL | SCIENTIFIC | LOSSY
    if not is_digit(data[at + 1]):
        return FRACTIONAL | SCIENTIFIC
    if data[at] != _E or data[at + 1] == _ZERO:
        return FRACTIONAL | SCIENTIFIC | LOSSY
    exponent = 0
    for digit in range(at + 1, min(end, at + 4)):
        exponent = 10 * exponent + (data[digit] & 15)
    return SCIENTIFIC if exponent > _LONGEST_IN_FULL else SCIENTIFIC | CODE_LIKE


@helper
def _spelling_traits(data: Bytes, start: int, end: int, mark: int) -> int:
    traits = LOSSY * (data[start] == _PLUS)
    first = start + (data[start] == _MINUS)
    for at in range(first, end):
        byte = data[at]
        if byte == mark:
            traits |= FRACTIONAL
        elif byte | 32 == _E and at > start and at + 1 < end and not is_letter(data[at + 1]):
            return int(
                traits | (SCIENTIFIC if traits & FRACTIONAL else _exponent_traits(data, first, at, end))
            )
        elif byte in (_OPEN, _MINUS):
            traits |= CODE_LIKE
        elif byte == _COMMA:
            traits |= GROUPED
        elif byte in (_DOT, SPACE, _APOSTROPHE) or byte > 127:
            traits |= GROUPED | SPACED
    return int(traits)


@inlined
def _significand(source: Bytes, number: Number) -> int:
    value = 0
    for index in range(number.size):
        value = value * 10 + source[number.first + index + (index >= number.gap)] - _ZERO
    return value


@helper
def _spell(target: Bytes, at: int, source: Bytes, number: Number) -> int:
    """Writes the number as -123e-000045, which Arrow can cast."""
    target[at] = _MINUS
    at += number.negative
    if number.power > _ENDLESS:
        for index in range(3):
            target[at + index] = _INF >> 8 * index & 0xFF
        return at + 3
    target[at] = _ZERO
    for index in range(number.size):
        target[at + index] = source[number.first + index + (index >= number.gap)]
    at += max(number.size, 1)
    exponent = number.power - number.size if number.size else 0
    target[at] = _E
    target[at + 1] = _MINUS if exponent < 0 else _PLUS
    exponent = min(abs(exponent), 999_999)
    for index in range(6):
        target[at + 7 - index] = _ZERO + exponent % 10
        exponent //= 10
    return at + 8


@inlined
def _read_short(data: Bytes, start: int, end: int, reading: int, parsed: Parsed, row: int) -> bool:
    """Reads up to eight digits and a point within one word, or returns False if they need the full parser."""
    negative = data[start] == _MINUS
    size = end - start - negative
    if size < 1 or size > 8:
        return False
    word = (load(data, start + negative) ^ _ZERO * _EACH_BYTE) << 64 - 8 * size
    others = (word + 0x76 * _EACH_BYTE | word) & _HIGH_BITS
    point = trailing_zeros(others) & 56
    decimals, whole = 0, size
    if others:
        decimals = 7 - (point >> 3)
        whole = size - 1 - decimals
        if others & (others - 1) or data[end - 1 - decimals] != _DOT or reading != POINT or whole == 0:
            return False
        word = (word & low_bits(point)) << 8 | word & ~low_bits(point + 8)
    if whole > 1 and data[start + negative] == _ZERO:
        return False
    zeros = leading_zeros(word) >> 3 & 7
    maybe_thousands = (decimals == 3) & (whole <= 3) & (data[start + negative] != _ZERO)
    parsed.traits[row] = NEGATIVE * negative | (FRACTIONAL | ONE_MARK_ONLY * (not maybe_thousands)) * (
        others != 0
    )
    parsed.values[row] = eight_digits(word << 8 * zeros)
    parsed.scales[row] = choose(word != 0, zeros - decimals, 0)
    parsed.digits[row] = 8 - zeros - (trailing_zeros(word) >> 3)
    return True


@inlined
def _read_numbers(
    fields: Spans,
    rows: tuple[int, int],
    reading: int,
    parsed: Parsed,
    spare: Bytes,
    spell: bool,
    texts: Spans,
) -> bool:
    data = fields.data
    for row in range(rows[0], rows[1]):
        start, end = fields.starts[row], fields.ends[row]
        if not spell and _read_short(data, start, end, reading, parsed, row):
            continue
        number = Number(0, False, 0, 0, 0, 0)
        source = data
        traits = 0
        pointed = equal_mask(data, start, _DOT) & low_bits(end - start) != 0
        if start < end and (reading == POINT or not pointed):
            number, traits = read_plain(data, start, end), FRACTIONAL * pointed
        if not number.form:
            start, end = _trimmed(data, start, end)
            if start < end:
                number = read_spelled(data, start, end, reading, spare)
                source = spare
                if not number.form & reading:
                    return False
                traits = _spelling_traits(data, start, end, _DOT if reading == POINT else _COMMA)
                if number.form & DOTTED:
                    traits = CODE_LIKE
                unit = number.form >> FORM_BITS << FORM_BITS
                traits |= unit | LOSSY * (unit != 0)
        if start == end:
            _blank(parsed, row)
        else:
            first = start + (data[start] == _MINUS)
            traits |= LOSSY * ((data[first] == _ZERO) & (first + 1 < end) & is_digit(data[first + 1]))
            traits |= NEGATIVE * number.negative | ONE_MARK_ONLY * (number.form & NUMBERS != NUMBERS)
            size = number.size
            if number.power > _ENDLESS:
                traits |= INFINITE | FRACTIONAL
                size = 0
            parsed.traits[row], parsed.digits[row] = traits, size
            parsed.values[row] = _significand(source, number) if size else 0
            parsed.scales[row] = number.power - size if size else 0
        if spell:
            texts.ends[row] = _spell(texts.data, texts.starts[row], source, number)
    return True


@inlined
def _read_dates(fields: Spans, rows: tuple[int, int], reading: int, parsed: Parsed) -> bool:
    data = fields.data
    for row in range(rows[0], rows[1]):
        start, end = _trimmed(data, fields.starts[row], fields.ends[row])
        if start == end:
            _blank(parsed, row)
            continue
        instant = read_date(data, start, end, reading)
        if not instant.form & reading:
            return False
        ninth = data[instant.first + 8] - _ZERO if instant.size > 8 else 0
        nanoseconds = 10 * eight_digits(short_word(data, instant.first, instant.size)) + ninth
        parsed.traits[row] = instant.traits
        parsed.values[row], parsed.scales[row] = instant.seconds - EPOCH_DAY * 86_400, nanoseconds
        parsed.digits[row] = instant.size
    return True


@inlined
def _read_booleans(fields: Spans, rows: tuple[int, int], parsed: Parsed) -> bool:
    """Reads true and false in any letter case. 1 and 0 are read too, and count as LOSSY."""
    data = fields.data
    for row in range(rows[0], rows[1]):
        start, end = _trimmed(data, fields.starts[row], fields.ends[row])
        _blank(parsed, row)
        if start < end:
            truth = read_boolean(data, start, end)
            if truth < 0:
                return False
            parsed.traits[row] = TRUE * truth | LOSSY * (end - start == 1)
    return True


@kernel
def read_columns(
    fields: Spans, columns: int, count: int, reading: int, parsed: Parsed, spare: Bytes, readable: Bytes
) -> int:
    """Reads columns of `count` fields each, and flags those in which it could read all.

    `spare` has room for the longest field.
    """
    for column in range(columns):
        rows = column * count, (column + 1) * count
        if reading == BOOLEAN:
            readable[column] = _read_booleans(fields, rows, parsed)
        elif reading & NUMBERS:
            readable[column] = _read_numbers(fields, rows, reading, parsed, spare, False, fields)
        else:
            readable[column] = _read_dates(fields, rows, reading, parsed)
    return 0


@kernel
def spell_numbers(fields: Spans, count: int, reading: int, parsed: Parsed, spare: Bytes, texts: Spans) -> int:
    """Writes readable numbers plainly in `texts`, each of whose starts is the end before it."""
    return int(_read_numbers(fields, (0, count), reading, parsed, spare, True, texts))
