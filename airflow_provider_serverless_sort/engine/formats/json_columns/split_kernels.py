"""Cuts JSON objects into their members and arrays into their items, one level of nesting at a time.

Names and strings are unescaped where they stand, so each text can be split only once.
"""

from typing import NamedTuple

from ...batch import Bytes, Ints, Spans
from ...keys.form_kernels import is_digit
from ...native import helper, inlined, kernel
from ...native.span_kernels import shared_length, short_word
from ..text.json_kernels import after_blanks, unescape
from ..text.scan_kernels import QUOTE, SPACE
from .syntax_kernels import (
    CLOSE,
    CLOSE_LIST,
    COMMA,
    ESCAPED,
    OPEN,
    STRING,
    UNPAIRED,
    after_colon,
    string_end,
    value_end,
)

#: Why `split_objects` stopped.
INVALID, REPEATED_NAME, TOO_MANY_NAMES = 1, 2, 3
#: The words of its `state`.
FAULT, FAULTY_ROW, NAME_COUNT = range(3)
#: What a string spells in ISO 8601: a date; a time with no zone; a time in UTC; or none of these.
DATE, LOCAL_TIME, UTC_TIME, NO_TIME = 1, 2, 4, 8

_SPREAD = 0x61C8864680B583EB
_DASH, _COLON, _DOT, _LETTER_T, _LETTER_Z, _ZERO = b"-:.TZ0"
_ZERO_OFFSET = int.from_bytes(b"+00:00", "little")
_DATE_SIZE, _TIME_SIZE, _FRACTION_DIGITS = 10, 19, 9


class Members(NamedTuple):
    """Values, each with the index of the object that it is in."""

    texts: Spans
    kinds: Bytes
    rows: Ints


class Names(NamedTuple):
    """The distinct names of members, in the order in which they first appear."""

    starts: Ints
    ends: Ints
    #: How many objects have each, and the last of them.
    counts: Ints
    last_rows: Ints
    most: int
    #: A hash table of each name's number plus one. Its size is `mask` + 1.
    slots: Ints
    mask: int


@inlined
def _is_name(data: Bytes, start: int, size: int, names: Names, number: int) -> bool:
    known = names.starts[number]
    return bool(names.ends[number] - known == size and shared_length(data, start, data, known, size) == size)


@helper
def _look_up(data: Bytes, start: int, size: int, names: Names, state: Ints) -> int:
    """Returns a name's number, which may be a new one, or -1 if there is no room for that."""
    mixed = size
    for at in range(0, size, 8):
        mixed = (mixed ^ mixed >> 32 ^ short_word(data, start + at, size - at)) * _SPREAD
    slot = (mixed ^ mixed >> 32) * _SPREAD >> 40 & names.mask
    while names.slots[slot]:
        if _is_name(data, start, size, names, names.slots[slot] - 1):
            return int(names.slots[slot] - 1)
        slot = slot + 1 & names.mask
    number = state[NAME_COUNT]
    if number == names.most:
        return -1
    state[NAME_COUNT] = names.slots[slot] = number + 1
    names.starts[number], names.ends[number] = start, start + size
    names.counts[number], names.last_rows[number] = 0, -1
    return int(number)


@kernel
def split_objects(
    objects: Spans, count: int, found: Members, numbers: Ints, names: Names, stack: Bytes, state: Ints
) -> int:
    """Lists all members in order, with the `numbers` of their names. Returns how many, or -1 at a fault."""
    data = objects.data
    total = 0
    for row in range(count):
        state[FAULT], state[FAULTY_ROW] = INVALID, row
        end = objects.ends[row]
        at = after_blanks(data, objects.starts[row], end)
        if at >= end or data[at] != OPEN:
            return -1
        at = after_blanks(data, at + 1, end)
        number = -1
        has_more = at < end and data[at] != CLOSE
        while has_more:
            name = at + 1
            name_end, name_kind = string_end(data, at, end)
            start = after_colon(data, name_end, end)
            stop, kind = value_end(data, start, end, stack)
            if stop < 0 or data[at] != QUOTE or name_kind & UNPAIRED:
                return -1
            name_end = unescape(data, name, name_end - 1, name) if name_kind & ESCAPED else name_end - 1
            # Most objects have their members in the order of the first.
            number += 1
            if number >= state[NAME_COUNT] or not _is_name(data, name, name_end - name, names, number):
                number = _look_up(data, name, name_end - name, names, state)
            if number < 0 or names.last_rows[number] == row:
                state[FAULT] = TOO_MANY_NAMES if number < 0 else REPEATED_NAME
                return -1
            names.last_rows[number] = row
            names.counts[number] += 1
            found.texts.starts[total], found.texts.ends[total] = start, stop
            found.kinds[total], found.rows[total], numbers[total] = kind, row, number
            total += 1
            at = after_blanks(data, stop, end)
            has_more = at < end and data[at] == COMMA
            if has_more:
                at = after_blanks(data, at + 1, end)
        if at >= end or data[at] != CLOSE or after_blanks(data, at + 1, end) < end:
            return -1
    return total


@kernel
def group_by_name(found: Members, numbers: Ints, count: int, cursors: Ints, grouped: Members) -> int:
    """Moves each member to the next place of its name. `cursors` has the first place of each name."""
    for index in range(count):
        at = cursors[numbers[index]]
        cursors[numbers[index]] = at + 1
        grouped.texts.starts[at], grouped.texts.ends[at] = found.texts.starts[index], found.texts.ends[index]
        grouped.kinds[at], grouped.rows[at] = found.kinds[index], found.rows[index]
    return 0


@kernel
def split_arrays(arrays: Spans, count: int, items: Spans, kinds: Bytes, sizes: Ints, stack: Bytes) -> int:
    """Lists the items of valid arrays, and how many each has. Returns how many there are in all."""
    data = arrays.data
    total = 0
    for row in range(count):
        first = total
        end = arrays.ends[row]
        at = after_blanks(data, arrays.starts[row] + 1, end)
        while at < end and data[at] != CLOSE_LIST:
            stop, kinds[total] = value_end(data, at, end, stack)
            if stop < 0:
                break
            items.starts[total], items.ends[total] = at, stop
            total += 1
            at = after_blanks(data, after_blanks(data, stop, end) + 1, end)
        sizes[row] = total - first
    return total


@kernel
def unquote(values: Spans, kinds: Bytes, count: int, unescapes: bool, plain: Spans) -> int:
    """Gives `plain`, in the same buffer, the text of each string, and each other value as it is."""
    for row in range(count):
        start, end = values.starts[row], values.ends[row]
        if kinds[row] & STRING:
            start, end = start + 1, end - 1
            if unescapes and kinds[row] & ESCAPED:
                end = unescape(values.data, start, end, start)
        plain.starts[row], plain.ends[row] = start, end
    return 0


@inlined
def _two_digits(data: Bytes, at: int) -> int:
    """Their value, or 100 if they are not digits."""
    if is_digit(data[at]) and is_digit(data[at + 1]):
        return int(10 * (data[at] - _ZERO) + data[at + 1] - _ZERO)
    return 100


@inlined
def _time_form(data: Bytes, at: int, end: int) -> int:
    if end - at < _DATE_SIZE or data[at + 4] != _DASH or data[at + 7] != _DASH:
        return NO_TIME
    year = max(_two_digits(data, at), _two_digits(data, at + 2))
    if max(year, _two_digits(data, at + 5), _two_digits(data, at + 8)) > 99:
        return NO_TIME
    if end - at == _DATE_SIZE:
        return DATE
    if end - at < _TIME_SIZE or (data[at + 10] != _LETTER_T and data[at + 10] != SPACE):
        return NO_TIME
    if data[at + 13] != _COLON or data[at + 16] != _COLON or _two_digits(data, at + 11) > 23:
        return NO_TIME
    if max(_two_digits(data, at + 14), _two_digits(data, at + 17)) > 59:
        return NO_TIME
    at += _TIME_SIZE
    if at + 1 < end and data[at] == _DOT and is_digit(data[at + 1]):
        last = min(end, at + 1 + _FRACTION_DIGITS)
        at += 1
        while at < last and is_digit(data[at]):
            at += 1
    if at == end:
        return LOCAL_TIME
    if end - at == 1 and data[at] == _LETTER_Z:
        return UTC_TIME
    return UTC_TIME if end - at == 6 and short_word(data, at, 6) == _ZERO_OFFSET else NO_TIME


@kernel
def time_forms(texts: Spans, count: int) -> int:
    """Returns the bits of all the forms that the texts have. It stops at the first that is no time."""
    forms = 0
    for row in range(count):
        forms |= _time_form(texts.data, texts.starts[row], texts.ends[row])
        if forms & NO_TIME:
            break
    return forms
