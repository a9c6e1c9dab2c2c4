"""Finds the records of JSON Lines, and the values at dotted paths in them, without building any object."""

from typing import NamedTuple

import numpy as np

from ...batch import Bytes, Ints, Spans
from ...native import helper, inlined, kernel
from ...native.primitives import equal_mask, trailing_zeros
from ...native.span_kernels import shared_length, short_word
from .scan_kernels import (
    BACKSLASH,
    FAULT,
    LF,
    NEXT,
    NOT_AN_OBJECT,
    NOT_FLAT,
    QUOTE,
    SEEN,
    SEVERAL_OBJECTS,
    SPACE,
    Scan,
)

_COMMA, _DOT, _COLON, _OPEN, _CLOSE, _LETTER_U, _OPEN_LIST = b",.:{}u["
_NULL = int.from_bytes(b"null", "little")
_ABSENT, _BROKEN = -1, -2
#: For the letter after a backslash, the control character that it stands for.
_CONTROL_CODES = np.array(list(bytes.maketrans(b"bfnrt", b"\b\f\n\r\t")))


class Paths(NamedTuple):
    """The dotted paths of the wanted values."""

    texts: Spans
    size: int
    #: A stack for `_locate`: the offset in the path at which it entered each nested object.
    entered: Ints


@inlined
def after_blanks(data: Bytes, at: int, end: int) -> int:
    while at < end and data[at] <= SPACE:
        at += 1
    return at


@inlined
def _string_end(data: Bytes, at: int, end: int) -> tuple[int, bool]:
    """The closing quote of the string whose text starts at `at`, and whether the text has an escape."""
    escaped = False
    while at < end:
        hits = equal_mask(data, at, QUOTE) | equal_mask(data, at, BACKSLASH)
        at += trailing_zeros(hits)
        if hits:
            if data[at] == QUOTE:
                break
            at, escaped = at + 2, True
    return min(at, end), escaped


@inlined
def _value_end(data: Bytes, at: int, end: int) -> int:
    if data[at] == QUOTE:
        return _string_end(data, at + 1, end)[0] + 1
    depth = 0
    while at < end:
        # A bracket differs from a brace only in the bit of value 32.
        byte = data[at]
        if byte == QUOTE:
            at = _string_end(data, at + 1, end)[0]
        elif byte | 32 == _OPEN:
            depth += 1
        elif byte | 32 == _CLOSE:
            depth -= 1
            if depth <= 0:
                return at + 1 + depth
        elif depth == 0 and (byte == _COMMA or byte <= SPACE):
            break
        at += 1
    return at


@inlined
def hex_code(data: Bytes, at: int) -> int:
    value = 0
    for digit in range(at, at + 4):
        value = value << 4 | ((data[digit] & 15) + 9 * (data[digit] > 64)) & 15
    return value


@helper
def unescape(data: Bytes, at: int, end: int, spare: int) -> int:
    """Writes a string's text as UTF-8 at `spare`, and returns where it ends."""
    while at < end:
        code, at = 0 + data[at], at + 1
        if code == BACKSLASH:
            code, at = 0 + data[at], at + 1
            if code == _LETTER_U and at + 4 <= end:
                code, at = hex_code(data, at), at + 4
                paired = at + 6 <= end and data[at] == BACKSLASH and data[at + 1] == _LETTER_U
                if code >> 10 == 0x36 and paired and hex_code(data, at + 2) >> 10 == 0x37:
                    code, at = 0x10000 + ((code & 1023) << 10 | hex_code(data, at + 2) & 1023), at + 6
                more = (code > 0x7F) + (code > 0x7FF) + (code > 0xFFFF)
                lead = 0xFF80 >> more & 0xFF if more else 0
                while more:
                    data[spare] = lead | code >> 6 * more & (0x3F if lead == 0x80 else 0xFF)
                    spare, more, lead = spare + 1, more - 1, 0x80
                code = lead | code & 0x3F if lead else code
            elif code in (98, 102, 110, 114, 116):
                code = _CONTROL_CODES[code]
        data[spare] = code
        spare += 1
    return spare


@inlined
def _locate(data: Bytes, at: int, end: int, paths: Paths, key: int, spare: int) -> int:
    """Returns where a path's value starts in the object that opens at `at`, or _ABSENT or _BROKEN.

    A dot in the path either steps into an object or is part of a name.
    """
    texts = paths.texts
    path, path_end, depth = texts.starts[key], texts.ends[key], 0
    at += 1
    while True:
        at = after_blanks(data, at, end)
        if at >= end:
            return _BROKEN
        if data[at] == QUOTE:
            name = at + 1
            name_end, escaped = _string_end(data, name, end)
            at = after_blanks(data, name_end + 1, end)
            if at >= end or data[at] != _COLON:
                return _BROKEN
            at = after_blanks(data, at + 1, end)
            if at >= end:
                return _BROKEN
            if escaped:
                name, name_end = spare, unescape(data, name, name_end, spare)
            size = name_end - name
            if size <= path_end - path and shared_length(data, name, texts.data, path, size) == size:
                if path + size == path_end:
                    return at
                if texts.data[path + size] == _DOT and data[at] == _OPEN:
                    paths.entered[depth] = path
                    path, at, depth = path + size + 1, at + 1, depth + 1
                    continue
            at = _value_end(data, at, end)
        elif data[at] == _COMMA:
            at += 1
        elif data[at] != _CLOSE:
            return _BROKEN
        elif depth:
            # Not in there: the outer object may still have the dotted name itself.
            depth -= 1
            path = paths.entered[depth]
            at += 1
        else:
            return _ABSENT


@inlined
def _line_end(data: Bytes, start: int, size: int) -> tuple[int, bool]:
    """The offset of a line's LF, or at least `size`, and whether the line may hold a second object.

    An object that follows a colon or opens a list is nested. So most lines that have one need no closer look.
    """
    at = start + 1 if data[start] == _OPEN else start
    suspect = False
    while at < size:
        hits = equal_mask(data, at, LF) | equal_mask(data, at, _OPEN)
        if not hits:
            at += 64
            continue
        at += trailing_zeros(hits)
        if data[at] == LF:
            break
        before = at - 1
        while before > start and data[before] <= SPACE:
            before -= 1
        suspect |= at > start and data[before] != _COLON and data[before] != _OPEN_LIST
        at += 1
    return at, suspect


@kernel
def scan_json(scan: Scan, start: int, stop: int, size: int, paths: Paths, spare: int) -> int:
    """Lists the whole lines that begin from `start` up to `stop`, with the text of each path's value, which
    is empty if that is null or absent. Strings with escapes are written out from `spare` on. No two
    paths lead to one value, so they take no more room than the lines do."""
    data, row, seen, fault = scan.records.data, 0, 0, 0
    while start < stop and row < scan.room:
        line_end, suspect = _line_end(data, start, size)
        if line_end >= size:
            break
        first, end = after_blanks(data, start, line_end), line_end
        while end > first and data[end - 1] <= SPACE:
            end -= 1
        if first < end:
            fault = NOT_AN_OBJECT if data[first] != _OPEN or data[end - 1] != _CLOSE else 0
            if suspect and not fault and _value_end(data, first, end) < end:
                fault = SEVERAL_OBJECTS
            for key in range(0 if fault else paths.size):
                at = value_end = _locate(data, first, end, paths, key, spare)
                if at < 0:
                    fault = NOT_AN_OBJECT if at == _BROKEN else fault
                    at = value_end = first
                else:
                    seen |= 1 << key
                    if data[at] == QUOTE:
                        at += 1
                        value_end, escaped = _string_end(data, at, end)
                        fault = NOT_AN_OBJECT if value_end >= end else fault
                        if escaped:
                            at, value_end = spare, unescape(data, at, value_end, spare)
                            spare = value_end
                    elif data[at] | 32 == _OPEN:
                        fault = NOT_FLAT
                    elif short_word(data, at, 4) != _NULL:
                        value_end = _value_end(data, at, end)
                scan.fields.starts[key * scan.room + row] = at
                scan.fields.ends[key * scan.room + row] = value_end
            if fault:
                break
            scan.records.starts[row], scan.records.ends[row] = start, line_end + 1
            row += 1
        start = line_end + 1
    scan.state[NEXT], scan.state[FAULT], scan.state[SEEN] = start, fault, seen
    return row
