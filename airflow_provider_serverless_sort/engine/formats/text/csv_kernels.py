"""Finds the records of delimited text, and the fields of chosen columns."""

from ...batch import Bytes
from ...native import inlined, kernel
from ...native.primitives import count_bits, equal_mask, leading_zeros, trailing_zeros
from .dialect_kernels import (
    NO_ESCAPE,
    READ_MORE,
    Rules,
    after_spaces,
    contains,
    contradiction,
    escaped_line_end,
    is_delimiter,
    is_quote,
    spans_lines,
)
from .scan_kernels import ANOMALIES, BACKSLASH, CR, FAULT, LF, NEXT, OPEN_QUOTE, QUOTED, Scan


@inlined
def _masks(data: Bytes, at: int, rules: Rules) -> tuple[int, int, int]:
    """For 64 bytes: the one-byte delimiters, the line ends, and whatever else needs a closer look."""
    delimiters = equal_mask(data, at, rules.delimiter)
    ends = equal_mask(data, at, LF)
    if rules.cr_ends:
        ends |= equal_mask(data, at, CR)
    marks = equal_mask(data, at, rules.quote) if rules.quote_size else 0
    if rules.escape != NO_ESCAPE:
        marks |= equal_mask(data, at, rules.escape)
    if rules.delimiter_size != 1:
        marks, delimiters = marks | (delimiters if rules.delimiter_size else 0), 0
    return delimiters, ends, marks


@inlined
def _may_follow_quote(data: Bytes, at: int, rules: Rules) -> bool:
    return data[at] == CR or data[at] == LF or is_quote(data, at, rules) or is_delimiter(data, at, rules)


@inlined
def _has_backslash_or_cr(data: Bytes, start: int, end: int) -> bool:
    return contains(data, start, end, BACKSLASH) or contains(data, start, end, CR)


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
    opened, closed, quoted = state[OPEN_QUOTE], -1, -1
    escaped = -1
    # The last record that may have had text after a closing quote, or a delimiter inside quotes.
    doubtful = -1
    quote_byte = rules.quote if rules.quote_size == 1 else -1
    marks_are_quotes = rules.quote_size == 1 and rules.delimiter_size == 1 and rules.escape == NO_ESCAPE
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
        elif passed and rules.often_unquoted:
            doubtful = record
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
            if byte == quote_byte or (rules.quote_size > 1 and is_quote(data, at, rules)):
                quoted = at
                if opened >= 0:
                    opened, closed = -1, at + rules.quote_size
                    if not (delimiters | ends) & (first << 1) and not _may_follow_quote(data, closed, rules):
                        doubtful = record
                elif at in (field, closed) or (rules.skip_spaces and after_spaces(data, field, at) == at):
                    # Most quoted fields close before a delimiter in the same 64 bytes, and take one step.
                    closing = marks & ~(marks - 1)
                    fits = base + 64 <= size and delimiters & (closing << 1)
                    if marks_are_quotes and fits:
                        if rules.often_unquoted and delimiters & (closing - 1):
                            doubtful = record
                        marks ^= closing
                        delimiters &= ~(closing - 1)
                        ends &= ~(closing - 1)
                    else:
                        opened = at
                else:
                    state[ANOMALIES] += 1
                continue
            if byte == rules.escape:
                base, quoted, escaped = at + 2, at, at + 1
            elif opened < 0 and is_delimiter(data, at, rules):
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
        if byte == CR:
            if at + 1 == size and not final:
                break
            if at + 1 < size and data[at + 1] == LF:
                continue
        field_end = at
        # Python's csv writes CR CR LF on Windows, unless its file was opened with newline="".
        while field_end > field and data[field_end - 1] == CR and field_end - 1 != escaped:
            field_end -= 1
        if column or after_spaces(data, record, field_end) < field_end:
            fault = 0
            if column + 1 != rules.width:
                state[ANOMALIES] += 1
                if rules.strict and (doubtful == record or _has_backslash_or_cr(data, record, field_end)):
                    fault = contradiction(data, record, field_end, column + 1, rules)
            elif doubtful == record and rules.strict and spans_lines(data, record, field_end, rules):
                fault = contradiction(data, record, field_end, column + 1, rules)
            elif data[field_end - 1] == BACKSLASH and rules.check_backslashes:
                fault = escaped_line_end(data, record, field_end, at + 1, size, rules)
            if fault > 0 or (fault == READ_MORE and not final):
                state[FAULT] = max(fault, 0)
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
