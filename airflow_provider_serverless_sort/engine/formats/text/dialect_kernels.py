"""A dialect as the kernels take it, and the checks for a record that contradicts it.

The scanner calls these only for an unusual record, so they may go byte by byte.
"""

from typing import NamedTuple

from ...batch import Bytes, Ints
from ...native import helper, inlined
from ...native.primitives import equal_mask
from ...native.span_kernels import low_bits, short_word
from .scan_kernels import BACKSLASH, CR, LF, MAYBE_ESCAPED, MIXED_LINE_ENDS, SPACE, STRAY_QUOTE, TWO_READINGS

NO_ESCAPE = -1
#: Not a fault: the verdict depends on bytes that have not been read yet.
READ_MORE = -1


class Rules(NamedTuple):
    #: The delimiter's bytes as one word, and their number: 0 for a table of one column.
    delimiter: int
    delimiter_size: int
    #: Whether many programs write this delimiter with no quoting, as they do tabs.
    often_unquoted: bool
    #: The quote's bytes as one word, and their number: 0 if fields are never quoted.
    quote: int
    quote_size: int
    #: The escape character, or NO_ESCAPE.
    escape: int
    skip_spaces: bool
    #: Whether a lone CR ends a record. If not, it is data.
    cr_ends: bool
    #: Whether to stop at a record that contradicts the dialect.
    strict: bool
    #: Which ones count for that: those whose meaning the user has not given.
    check_backslashes: bool
    check_quotes: bool
    width: int
    #: For each column before `slot_count`, where its fields go in the scan.
    slots: Ints
    slot_count: int


@inlined
def after_spaces(data: Bytes, at: int, end: int) -> int:
    while at < end and data[at] == SPACE:
        at += 1
    return at


@inlined
def contains(data: Bytes, start: int, end: int, byte: int) -> bool:
    while start < end:
        if equal_mask(data, start, byte) & low_bits(end - start):
            return True
        start += 64
    return False


@inlined
def spans_lines(data: Bytes, start: int, end: int, rules: Rules) -> bool:
    return contains(data, start, end, LF) or (rules.cr_ends and contains(data, start, end, CR))


@inlined
def is_quote(data: Bytes, at: int, rules: Rules) -> bool:
    return rules.quote_size > 0 and short_word(data, at, rules.quote_size) == rules.quote


@inlined
def is_delimiter(data: Bytes, at: int, rules: Rules) -> bool:
    return rules.delimiter_size > 0 and short_word(data, at, rules.delimiter_size) == rules.delimiter


@helper
def has_backslash_quote(data: Bytes, start: int, end: int, rules: Rules) -> bool:
    found = False
    for at in range(start, end - 1):
        found |= data[at] == BACKSLASH and is_quote(data, at + 1, rules)
    return found


@helper
def _backslashes_explain_width(data: Bytes, start: int, end: int, fields: int, rules: Rules) -> bool:
    """Whether a record of the wrong width may be whole, or the start of one, if backslashes escape."""
    at = start
    while at < end:
        if data[at] == BACKSLASH:
            at += 1
            if at < end and is_delimiter(data, at, rules):
                fields -= 1
        at += 1
    escapes_line_end = at > end
    return fields == rules.width or (escapes_line_end and fields < rules.width)


@helper
def _every_line_is_whole(data: Bytes, start: int, end: int, rules: Rules) -> bool:
    """Whether each line of a record would have the table's width if quotes were ordinary characters.

    Several lines need only come close to it, since rows may have optional fields, as SAM's do.
    """
    slack = rules.width // 4 if spans_lines(data, start, end, rules) else 0
    fields = 1
    for at in range(start, end):
        if data[at] == LF or (data[at] == CR and rules.cr_ends and data[at + 1] != LF):
            if abs(fields - rules.width) > slack:
                return False
            fields = 1
        elif data[at] == rules.delimiter:
            fields += 1
    return abs(fields - rules.width) <= slack


@helper
def _holds_boundary(data: Bytes, start: int, end: int, rules: Rules) -> bool:
    return contains(data, start, end, rules.delimiter) or spans_lines(data, start, end, rules)


@helper
def contradiction(data: Bytes, start: int, end: int, fields: int, rules: Rules) -> int:
    """The fault of a record that has the wrong width or a line end inside quotes, or 0 if it has none."""
    inside = False
    text_after_quote = False
    lone_cr = False
    any_quoted = False
    # Whether some quoted field holds no delimiter or line end, as when a writer quotes every field.
    quotes_freely = False
    field = start
    at = start
    while at < end:
        step = 1
        if data[at] == rules.escape:
            step = 2
        elif is_quote(data, at, rules):
            step = rules.quote_size
            if not inside:
                inside = at == field or (rules.skip_spaces and after_spaces(data, field, at) == at)
                any_quoted |= inside
            elif at + step < end and is_quote(data, at + step, rules):
                step *= 2
            else:
                inside = False
                quotes_freely |= not _holds_boundary(data, field, at, rules)
                following = after_spaces(data, at + step, end)
                ends_field = following == end or is_delimiter(data, at + step, rules)
                text_after_quote |= not ends_field and not is_delimiter(data, following, rules)
        elif not inside and is_delimiter(data, at, rules):
            step = rules.delimiter_size
            field = at + step
        elif not inside and data[at] == CR:
            lone_cr = True
        at += step
    is_ragged = fields != rules.width
    if rules.check_backslashes:
        if (is_ragged or text_after_quote) and has_backslash_quote(data, start, end, rules):
            return MAYBE_ESCAPED
        if is_ragged and _backslashes_explain_width(data, start, end, fields, rules):
            return MAYBE_ESCAPED
    if rules.check_quotes and any_quoted:
        if text_after_quote:
            return STRAY_QUOTE
        if rules.often_unquoted and not quotes_freely and _every_line_is_whole(data, start, end, rules):
            return TWO_READINGS
    if lone_cr and fields > rules.width:
        return MIXED_LINE_ENDS
    return 0


@helper
def escaped_line_end(data: Bytes, start: int, end: int, following: int, size: int, rules: Rules) -> int:
    """Judges a whole record that ends in a backslash, which may be a Windows path or escape the line end.

    Returns MAYBE_ESCAPED if the line at `following` is a single field, READ_MORE if it has no end yet, or 0.
    """
    at = end
    while at > start and data[at - 1] == BACKSLASH:
        at -= 1
    if (end - at) % 2 == 0 or not rules.delimiter_size or rules.width < 2:
        return 0
    at = following
    while at < size:
        if data[at] == LF or (data[at] == CR and rules.cr_ends):
            return MAYBE_ESCAPED
        if at + max(rules.delimiter_size, rules.quote_size) > size:
            break
        if is_delimiter(data, at, rules) or (at == following and is_quote(data, at, rules)):
            return 0
        at += 2 if data[at] == BACKSLASH and data[at + 1] != LF else 1
    return READ_MORE
