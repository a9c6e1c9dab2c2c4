"""Tells the kinds of empty field apart, by the text around the empty span that the scanner leaves."""

from typing import NamedTuple

from ...batch import Bytes, Ints, Spans
from ...keys.form_kernels import is_backslash_n
from ...native import inlined, kernel
from ...native.span_kernels import short_word
from ..text.scan_kernels import CR, LF

#: The kinds of field: one with a value; one without quotes; nothing at all; `""`; and `\\N`.
VALUE, UNQUOTED, BARE_EMPTY, QUOTED_EMPTY, BACKSLASH_N = 1, 2, 4, 8, 16


class Layout(NamedTuple):
    """What the kernels need to know of a scan."""

    #: The quote's bytes as one word, and their number.
    quote: int
    quote_size: int
    #: The delimiter's first byte.
    delimiter: int
    #: The number of fields in each record.
    widths: Ints
    #: Values from here on were rewritten, and no longer stand in their records.
    text_end: int


@inlined
def _is_quote(data: Bytes, at: int, layout: Layout) -> bool:
    return layout.quote_size > 0 and at >= 0 and short_word(data, at, layout.quote_size) == layout.quote


@inlined
def _empty_kind(data: Bytes, at: int, layout: Layout) -> int:
    """For a field that the record has, and that is empty or one of `null_values`."""
    if at >= layout.text_end:
        return 0
    if _is_quote(data, at - layout.quote_size, layout):
        return QUOTED_EMPTY * _is_quote(data, at, layout)
    if data[at] == layout.delimiter or data[at] == LF or data[at] == CR:
        return UNQUOTED | BARE_EMPTY
    return UNQUOTED | BACKSLASH_N * is_backslash_n(data, at, at + 2)


@kernel
def note_kinds(fields: Spans, count: int, room: int, columns: int, layout: Layout, kinds: Bytes) -> int:
    """Adds the kinds of each column's fields to `kinds`. A column's fields start `room` after the last's."""
    data = fields.data
    for column in range(columns):
        found = 0 + kinds[column]
        for row in range(count):
            start = fields.starts[column * room + row]
            if start == fields.ends[column * room + row]:
                if column < layout.widths[row]:
                    found |= _empty_kind(data, start, layout)
            elif found & (VALUE | UNQUOTED) != VALUE | UNQUOTED:
                is_bare = start < layout.text_end and not _is_quote(data, start - layout.quote_size, layout)
                found |= VALUE | UNQUOTED * is_bare
        kinds[column] = found
    return 0


@kernel
def flag_kinds(
    fields: Spans, count: int, columns: Ints, width: int, layout: Layout, kinds: int, flags: Bytes
) -> int:
    """Flags each field that is empty and of one of these kinds, in `width` columns that lie end to end."""
    for index in range(width):
        for row in range(count):
            at = index * count + row
            start = fields.starts[at]
            is_empty = start == fields.ends[at] and columns[index] < layout.widths[row]
            flags[at] = is_empty and _empty_kind(fields.data, start, layout) & kinds != 0
    return 0
