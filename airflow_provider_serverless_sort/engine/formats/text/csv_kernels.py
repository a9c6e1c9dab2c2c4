"""Finds the records of delimited text, and the fields of chosen columns."""

from typing import NamedTuple

from ...batch import Bytes, Ints, Spans
from ...native import helper, inlined, kernel
from ...native.primitives import count_bits, equal_mask, leading_zeros, trailing_zeros
from ...native.span_kernels import compare, low_bits, short_word
from .scan_kernels import ANOMALIES, CR, FAULT, LF, NEXT, OPEN_QUOTE, QUOTE, QUOTED, SPACE, Scan

BACKSLASH = 92
#: The fault of a record that has `\\"` and the wrong number of fields.
MAYBE_ESCAPED = 1


class Rules(NamedTuple):
    #: The delimiter's bytes as one word, and their number: 0 for a table of one column.
    delimiter: int
    delimiter_size: int
    #: The escape character. It is the quote itself where quotes are doubled.
    escape: int
    #: Whether to stop with MAYBE_ESCAPED, because the user has not said how quotes are escaped.
    detect_backslashes: bool
    skip_spaces: bool
    #: Whether every lone CR ends a record.
    cr_ends: bool
    width: int
    #: For each column before `slot_count`, where its fields go in the scan.
    slots: Ints
    slot_count: int


@inlined
def _masks(data: Bytes, at: int, rules: Rules) -> tuple[int, int, int]:
    """For 64 bytes: the one-byte delimiters, the line ends, and whatever else needs a closer look."""
    delimiters, marks = equal_mask(data, at, rules.delimiter), equal_mask(data, at, QUOTE)
    if rules.escape != QUOTE:
        marks |= equal_mask(data, at, rules.escape)
    if rules.delimiter_size != 1:
        marks, delimiters = marks | (delimiters if rules.delimiter_size else 0), 0
    return delimiters, equal_mask(data, at, LF) | equal_mask(data, at, CR), marks


@inlined
def _after_spaces(data: Bytes, at: int, end: int) -> int:
    while at < end and data[at] == SPACE:
        at += 1
    return at


@helper
def _lone_cr_ends(data: Bytes, at: int, size: int, final: int, column: int, rules: Rules) -> int:
    """Returns 1 if a lone CR in a file of LF line ends also ends a record, 0 if not, or -1 to read more.

    It does if the record before it has all its fields, and the text after it looks like another record.
    """
    if column + 1 < rules.width:
        return 0
    for ahead in range(at + 1, size):
        if data[ahead] == LF or data[ahead] == CR:
            return int(rules.width == 1 and ahead > at + 1)
        if data[at + 1] == QUOTE or (rules.delimiter_size and data[ahead] == rules.delimiter & 0xFF):
            return 1
    return 1 if final else -1


@helper
def _has_backslash_quote(data: Bytes, start: int, end: int) -> bool:
    found = False
    for at in range(start, end - 1):
        found |= data[at] == BACKSLASH and data[at + 1] == QUOTE
    return found


@inlined
def _keep(scan: Scan, rules: Rules, row: int, column: int, start: int, end: int) -> None:
    at = rules.slots[column] + row
    scan.fields.starts[at], scan.fields.ends[at] = start, end


@kernel
def scan_csv(scan: Scan, start: int, stop: int, size: int, final: bool, rules: Rules) -> int:
    """Lists the whole records that begin from `start` up to `stop`, and returns their number.

    Bit masks of 64 bytes at a time let it step from one quote or line end to the next, and count the
    delimiters after the last wanted column without visiting them. Fields keep their quotes: see `unquote`.
    """
    data, state = scan.records.data, scan.state
    row, base, record, field, column = 0, start, start, start, 0
    opened, closed, quoted = state[OPEN_QUOTE], -2, -1
    delimiters, ends, marks = _masks(data, base, rules)
    while record < stop and row < scan.room:
        events = marks if opened >= 0 else marks | ends
        first = events & (events ^ (events - 1))
        passed = delimiters & (first - 1)
        delimiters ^= passed
        if opened < 0:
            while passed and column < rules.slot_count:
                at = base + trailing_zeros(passed)
                _keep(scan, rules, row, column, field, at)
                passed, field, column = passed & (passed - 1), at + 1, column + 1
            column += count_bits(passed)
            field = base + 64 - leading_zeros(passed) if passed else field
        at = base + trailing_zeros(events)
        if at >= size:
            break
        if not events:
            base = at
            delimiters, ends, marks = _masks(data, base, rules)
            continue
        byte = data[at]
        if marks & first:
            marks, ends = marks ^ first, ends & ~(first - 1)
            if byte == QUOTE:
                quoted = at
                if opened >= 0:
                    opened, closed = -1, at
                elif at in (field, closed + 1) or (
                    rules.skip_spaces and _after_spaces(data, field, at) == at
                ):
                    opened = at
                else:
                    state[ANOMALIES] += 1
                continue
            if byte == rules.escape:
                base, quoted = at + 2, at
            elif opened < 0 and short_word(data, at, rules.delimiter_size) == rules.delimiter:
                if column < rules.slot_count:
                    _keep(scan, rules, row, column, field, at)
                base = field = at + rules.delimiter_size
                column += 1
            else:
                continue
            if base >= size:
                break
            delimiters, ends, marks = _masks(data, base, rules)
            continue
        ends ^= first
        field_end = at
        if byte == CR:
            if at + 1 == size and not final:
                break
            if at + 1 < size:
                if data[at + 1] == LF:
                    continue
                verdict = 1 if rules.cr_ends else _lone_cr_ends(data, at, size, final, column, rules)
                if verdict < 0:
                    break
                if not verdict:
                    continue
        elif at > field and data[at - 1] == CR:
            field_end -= 1
        if column or _after_spaces(data, record, field_end) < field_end:
            if column + 1 != rules.width:
                state[ANOMALIES] += 1
                if rules.detect_backslashes and quoted >= record and _has_backslash_quote(data, record, at):
                    state[FAULT] = MAYBE_ESCAPED
                    break
            for absent in range(column + 1, rules.slot_count):
                _keep(scan, rules, row, absent, at, at)
            if column < rules.slot_count:
                _keep(scan, rules, row, column, field, field_end)
            scan.records.starts[row], scan.records.ends[row], scan.widths[row] = record, at + 1, column + 1
            row += 1
        record, field, column = at + 1, at + 1, 0
    state[NEXT], state[OPEN_QUOTE], state[QUOTED] = record, opened, quoted >= 0
    return row


@helper
def _rewrite(data: Bytes, start: int, end: int, escape: int, spare: int) -> int:
    """Writes a field's value at `spare`, and returns where it ends."""
    inside = data[start] == QUOTE
    at = start + inside
    while at < end:
        if data[at] == escape and at + 1 < end and (escape != QUOTE or (inside and data[at + 1] == QUOTE)):
            at += 1
        elif inside and data[at] == QUOTE:
            at += 1
            if at == end or data[at] != QUOTE:
                inside = False
                continue
        data[spare] = data[at]
        spare, at = spare + 1, at + 1
    return spare


@inlined
def _contains(data: Bytes, start: int, end: int, byte: int) -> bool:
    while start < end:
        if equal_mask(data, start, byte) & low_bits(end - start):
            return True
        start += 64
    return False


@kernel
def unquote(fields: Spans, count: int, rules: Rules, spare: int) -> int:
    """Narrows each field's span to its unquoted value, and returns the new `spare`.

    A value with escapes is rewritten into the free space of the same buffer, which starts at `spare`.
    """
    data = fields.data
    for row in range(count):
        start, end = fields.starts[row], fields.ends[row]
        if rules.skip_spaces:
            start = _after_spaces(data, start, end)
        plain = rules.escape == QUOTE or not _contains(data, start, end, rules.escape)
        if start < end and data[start] == QUOTE:
            plain = plain and data[end - 1] == QUOTE and not _contains(data, start + 1, end - 1, QUOTE)
            if plain:
                start, end = start + 1, max(start + 1, end - 1)
        if not plain:
            start, end = spare, _rewrite(data, start, end, rules.escape, spare)
            spare = end
        fields.starts[row], fields.ends[row] = start, end
    return spare


@kernel
def blank_nulls(fields: Spans, count: int, nulls: Spans, null_count: int) -> int:
    """Empties the fields that spell one of the user's null values."""
    for row in range(count):
        start, size = fields.starts[row], fields.ends[row] - fields.starts[row]
        for null in range(null_count):
            at = nulls.starts[null]
            if size == nulls.ends[null] - at and compare(fields.data, start, size, nulls.data, at, size) == 0:
                fields.ends[row] = start
    return 0
