"""Turns the fields of delimited text into their values: removes quotes and escapes, and blanks nulls."""

from typing import NamedTuple

import numpy as np

from ...batch import Bytes, Ints, Spans
from ...native import helper, inlined, kernel
from ...native.span_kernels import compare
from .dialect_kernels import NO_ESCAPE, Rules, after_spaces, contains, has_backslash_quote, is_quote
from .scan_kernels import BACKSLASH, FAULT, FAULTY_ROW, MAYBE_ESCAPED, STRAY_QUOTE

#: What a character stands for after a backslash, as MySQL and PostgreSQL write it.
_ESCAPED = np.array(list(bytes.maketrans(b"0bfnrtvZ", b"\0\b\f\n\r\t\v\x1a")))
_LETTER_N = ord("N")


class Grid(NamedTuple):
    """A scan's fields: `columns` columns of `rows` each, whose first fields are `room` apart."""

    columns: int
    room: int
    rows: int


@helper
def _rewrite(data: Bytes, start: int, end: int, rules: Rules, spare: int) -> tuple[int, bool]:
    """Writes a field's value at `spare`. Returns where it ends, and whether text follows a closing quote."""
    inside = is_quote(data, start, rules)
    at = start + rules.quote_size if inside else start
    text_after_quote = False
    while at < end:
        byte = 0 + data[at]
        if byte == rules.escape and at + 1 < end:
            at += 1
            byte = _ESCAPED[data[at]] if byte == BACKSLASH else 0 + data[at]
        elif inside and is_quote(data, at, rules):
            at += rules.quote_size
            if at >= end or not is_quote(data, at, rules):
                inside = False
                text_after_quote = after_spaces(data, at, end) < end
                continue
        data[spare] = byte
        spare += 1
        at += 1
    return spare, text_after_quote


@inlined
def _unquote_column(fields: Spans, top: int, count: int, rules: Rules, spare: int, state: Ints) -> int:
    data = fields.data
    for row in range(count):
        start, end = fields.starts[top + row], fields.ends[top + row]
        if rules.skip_spaces:
            start = after_spaces(data, start, end)
        plain = rules.escape == NO_ESCAPE or not contains(data, start, end, rules.escape)
        if start < end and is_quote(data, start, rules):
            first, last = start + rules.quote_size, end - rules.quote_size
            plain = plain and first <= last and is_quote(data, last, rules)
            plain = plain and not contains(data, first, last, rules.quote & 0xFF)
            if plain:
                start, end = first, last
        elif not plain and end - start == 2 and data[start] == BACKSLASH and data[start + 1] == _LETTER_N:
            plain = True
            end = start
        if not plain:
            value_end, text_after_quote = _rewrite(data, start, end, rules, spare)
            if text_after_quote and row < state[FAULTY_ROW]:
                if rules.check_backslashes and has_backslash_quote(data, start, end, rules):
                    state[FAULT], state[FAULTY_ROW] = MAYBE_ESCAPED, row
                elif rules.check_quotes:
                    state[FAULT], state[FAULTY_ROW] = STRAY_QUOTE, row
            start, end = spare, value_end
            spare = end
        fields.starts[top + row], fields.ends[top + row] = start, end
    return spare


@kernel
def unquote(fields: Spans, grid: Grid, rules: Rules, spare: int, state: Ints) -> int:
    """Narrows each field's span to its unquoted value.

    A value with escapes is rewritten into the free space of the same buffer, which starts at `spare`.
    The first row whose quotes contradict the dialect goes into `state`, with its fault.
    """
    for column in range(grid.columns):
        spare = _unquote_column(fields, column * grid.room, grid.rows, rules, spare, state)
    return 0


@kernel
def blank_nulls(fields: Spans, grid: Grid, nulls: Spans, null_count: int) -> int:
    """Empties the fields that spell one of the user's null values."""
    for column in range(grid.columns):
        for field in range(column * grid.room, column * grid.room + grid.rows):
            start, size = fields.starts[field], fields.ends[field] - fields.starts[field]
            for null in range(null_count):
                at = nulls.starts[null]
                if size == nulls.ends[null] - at and not compare(
                    fields.data, start, size, nulls.data, at, size
                ):
                    fields.ends[field] = start
    return 0
