"""Finds where a JSON value ends and what kind it is, and checks its syntax on the way.

Each function returns -1 for the end of a value that is not valid. NaN and Infinity count as numbers.
"""

from ...batch import Bytes, Spans
from ...keys.form_kernels import is_digit
from ...native import helper, inlined, kernel
from ...native.primitives import equal_mask, trailing_zeros
from ...native.span_kernels import short_word
from ..text.json_kernels import after_blanks, hex_code
from ..text.scan_kernels import BACKSLASH, QUOTE

#: The kinds of value. A member that is absent, or text that is no JSON, has the kind 0.
NULL, BOOL, NUMBER, STRING, OBJECT, ARRAY = 1, 2, 4, 8, 16, 32
#: Beside STRING: it has an escape; it has half a surrogate pair, which UTF-8 cannot hold.
ESCAPED, UNPAIRED = 64, 128
#: How deep values may nest, which is the size of a `stack`.
DEEPEST = 4096

COMMA, COLON, OPEN, CLOSE, OPEN_LIST, CLOSE_LIST = b",:{}[]"
_MINUS, _PLUS, _DOT, _ZERO, _LETTER_E, _LETTER_U = b"-+.0eu"
_NULL, _TRUE, _FALSE, _NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"null", b"true", b"false", b"NaN", b"Infinity")
)
_SHORT_ESCAPES = tuple(b'"\\/bfnrt')
_HIGH_SURROGATE, _LOW_SURROGATE = 0x36, 0x37


@inlined
def _escaped_code(data: Bytes, at: int, end: int) -> int:
    """The code of the \\u escape at `at`, or -1 if there is none."""
    if at + 6 > end or data[at] != BACKSLASH or data[at + 1] != _LETTER_U:
        return -1
    for place in range(at + 2, at + 6):
        if not is_digit(data[place]) and not 97 <= data[place] | 32 <= 102:
            return -1
    return hex_code(data, at + 2)


@helper
def _escape_end(data: Bytes, at: int, end: int) -> tuple[int, int]:
    if 0 + data[at + 1] in _SHORT_ESCAPES:
        return at + 2, ESCAPED
    code = _escaped_code(data, at, end)
    if code < 0:
        return -1, 0
    if code >> 10 == _HIGH_SURROGATE and _escaped_code(data, at + 6, end) >> 10 == _LOW_SURROGATE:
        return at + 12, ESCAPED
    return at + 6, ESCAPED | UNPAIRED * (_HIGH_SURROGATE <= code >> 10 <= _LOW_SURROGATE)


@inlined
def string_end(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """For the string whose opening quote is at `at`."""
    kind = 0 + STRING
    at += 1
    while 0 < at < end:
        hits = equal_mask(data, at, QUOTE) | equal_mask(data, at, BACKSLASH)
        at += trailing_zeros(hits)
        if hits and at < end:
            if data[at] == QUOTE:
                return at + 1, kind
            at, found = _escape_end(data, at, end)
            kind |= found
    return -1, kind


@inlined
def _digits_end(data: Bytes, at: int, end: int) -> int:
    first = at
    while at < end and is_digit(data[at]):
        at += 1
    return at if at > first else -1


@inlined
def _number_end(data: Bytes, at: int, end: int) -> int:
    at += data[at] == _MINUS
    if not is_digit(data[at]):
        return at + 8 if short_word(data, at, 8) == _INFINITY else -1
    at = at + 1 if data[at] == _ZERO else _digits_end(data, at, end)
    if 0 < at < end and data[at] == _DOT:
        at = _digits_end(data, at + 1, end)
    if 0 < at < end and data[at] | 32 == _LETTER_E:
        is_signed = data[at + 1] == _MINUS or data[at + 1] == _PLUS
        at = _digits_end(data, at + 1 + is_signed, end)
    return at


@inlined
def _scalar_end(data: Bytes, at: int, end: int) -> tuple[int, int]:
    if data[at] == QUOTE:
        return string_end(data, at, end)
    if data[at] <= _ZERO + 9 or short_word(data, at, 8) == _INFINITY:
        return _number_end(data, at, end), NUMBER
    if short_word(data, at, 4) == _NULL:
        return at + 4, NULL
    if short_word(data, at, 4) == _TRUE:
        return at + 4, BOOL
    if short_word(data, at, 5) == _FALSE:
        return at + 5, BOOL
    return at + 3 if short_word(data, at, 3) == _NAN else -1, NUMBER


@inlined
def after_colon(data: Bytes, at: int, end: int) -> int:
    """Where a member's value starts, given where its name ends."""
    if at < 0:
        return -1
    at = after_blanks(data, at, end)
    return after_blanks(data, at + 1, end) if at < end and data[at] == COLON else -1


@helper
def _nested_end(data: Bytes, at: int, end: int, stack: Bytes) -> int:
    """For an object or an array. `stack` gets the byte that closes each one that is open."""
    depth = 0
    while True:
        if depth and stack[depth - 1] == CLOSE:
            if at >= end or data[at] != QUOTE:
                return -1
            at = after_colon(data, string_end(data, at, end)[0], end)
        if not 0 <= at < end:
            return -1
        if data[at] | 32 == OPEN:
            if depth == DEEPEST:
                return -1
            stack[depth] = data[at] + (CLOSE - OPEN)
            depth += 1
            at = after_blanks(data, at + 1, end)
            if at >= end or data[at] != stack[depth - 1]:
                continue
        else:
            at = _scalar_end(data, at, end)[0]
            if at < 0:
                return -1
            at = after_blanks(data, at, end)
        while at < end and data[at] == stack[depth - 1]:
            depth -= 1
            if not depth:
                return at + 1
            at = after_blanks(data, at + 1, end)
        if at >= end or data[at] != COMMA:
            return -1
        at = after_blanks(data, at + 1, end)


@inlined
def value_end(data: Bytes, at: int, end: int, stack: Bytes) -> tuple[int, int]:
    if not 0 <= at < end:
        return -1, 0
    if data[at] | 32 == OPEN:
        return _nested_end(data, at, end, stack), OBJECT if data[at] == OPEN else ARRAY
    return _scalar_end(data, at, end)


@kernel
def classify(texts: Spans, count: int, kinds: Bytes, stack: Bytes) -> int:
    """Gives each text that is one JSON value its kind, and narrows its span to that value."""
    for row in range(count):
        end = texts.ends[row]
        start = after_blanks(texts.data, texts.starts[row], end)
        stop, kind = value_end(texts.data, start, end, stack)
        kinds[row] = 0
        if stop >= 0 and after_blanks(texts.data, stop, end) == end:
            texts.starts[row], texts.ends[row], kinds[row] = start, stop, kind
    return 0
