"""Composes the records of CSV and JSON Lines from Arrow arrays, a column at a time.

Each array comes with its type as `marks.marked_types` gives it, and has that type's storage.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ...batch import Bytes, Spans, padded
from ...native.spans import interleave, offsets_for
from ..json_columns.arrays import is_spelled_as_string
from ..json_columns.values import Values
from ..parquet.arrays import Flags, offsets_of
from ..text.header import DELIMITERS
from ..text.scan_kernels import CR, LF, SPACE
from .quoting_kernels import ANYWHERE, AT_EDGE, MOST_ESCAPED, quote_csv, quote_json
from .scalars import only, present, repeated, spelled

#: Bytes that numbers, times and booleans have. Between other delimiters, those need no quotes.
_IN_PLAIN_VALUES = re.compile(rb"[\w.:+-]")
#: Readers trim spaces, may take the others for a quote or a comment, and drop a byte order mark.
_MISREAD_AT_EDGE = b" \t'#\xef"


@dataclass(frozen=True)
class CsvComposer:
    """Null is an empty field, and an empty string is `""`. Nested values are JSON."""

    delimiter: bytes

    def header(self, names: Sequence[str]) -> bytes:
        texts = self._quoted(Spans.of([name.encode() for name in names]), is_careful=True)
        return self.delimiter.join(texts[column] for column in range(len(names))) + b"\n"

    def records(self, names: Sequence[str], arrays: Sequence[Any], kinds: Sequence[Any]) -> Spans:
        every_row = np.ones(len(arrays[0]), np.bool_)
        delimiters = repeated(self.delimiter, every_row)
        pieces = []
        for array, kind in zip(arrays, kinds, strict=True):
            texts = _json(array, kind) if kind.num_fields else spelled(array, kind, b"inf")
            is_plain = pa.types.is_primitive(kind) or pa.types.is_decimal(kind)
            if not is_plain or _IN_PLAIN_VALUES.search(self.delimiter):
                texts = self._quoted(texts, is_careful=len(arrays) == 1)
            pieces += [only(texts, present(array)) if array.null_count else texts, delimiters]
        pieces[-1] = repeated(b"\n", every_row)
        return interleave(pieces)

    def _quoted(self, texts: Spans, is_careful: bool) -> Spans:
        """`is_careful` also quotes other delimiters, where a reader could take them for the file's."""
        meanings = np.zeros(256, np.uint8)
        meanings[list(_MISREAD_AT_EDGE)] = AT_EDGE
        others = b"".join(DELIMITERS).replace(b" ", b"") if is_careful else b""
        meanings[list(b'"\r\n' + self.delimiter + others)] = ANYWHERE
        return _rewritten(texts, 2, lambda quoted: quote_csv(texts, len(texts), meanings, quoted))


@dataclass(frozen=True)
class JsonComposer:
    #: Whether a null column is left out of its record, since it stands for a member that was absent.
    omits_nulls: bool = False

    def header(self, names: Sequence[str]) -> bytes:
        return b""

    def records(self, names: Sequence[str], arrays: Sequence[Any], kinds: Sequence[Any]) -> Spans:
        return _objects(names, arrays, kinds, b"}\n", self.omits_nulls)


def _rewritten(texts: Spans, growth: int, write: Callable[[Spans], int]) -> Spans:
    """Gives `write` room for quotes around each text, and for `growth` bytes in place of each of its own."""
    ends = np.zeros(len(texts) + 1, np.int64)
    data: Bytes = padded(growth * int((texts.ends - texts.starts).sum()) + 2 * len(texts))
    quoted = Spans(data, ends[:-1], ends[1:])
    write(quoted)
    return quoted


def _strings(texts: Spans) -> Spans:
    return _rewritten(texts, MOST_ESCAPED, lambda quoted: quote_json(texts, len(texts), quoted))


def _json(array: Any, kind: Any) -> Spans:
    """The texts of nulls have no meaning."""
    if not len(array):
        return Spans.of([])
    if pa.types.is_struct(kind):
        return _objects(kind.names, array.flatten(), [field.type for field in kind], b"}")
    if kind.num_fields:
        return _collections(array, kind)
    texts = spelled(array, kind, b"Infinity")
    if isinstance(kind, pa.JsonType):
        return _on_one_line(texts, present(array))
    return _strings(texts) if is_spelled_as_string(kind) else texts


def _json_or_null(array: Any, kind: Any) -> list[Spans]:
    """Returns pieces to interleave."""
    texts = _json(array, kind)
    if not array.null_count:
        return [texts]
    is_present = present(array)
    return [only(texts, is_present), repeated(b"null", ~is_present)]


def _on_one_line(texts: Spans, is_present: Flags) -> Spans:
    """For a column that is said to hold JSON. Any text in it that is not becomes a string."""
    values = Values.of_texts(texts)
    data = values.texts.data
    data[(data == LF) | (data == CR)] = SPACE
    is_invalid = is_present & (values.kinds == 0)
    if not is_invalid.any():
        return values.texts
    return interleave([only(values.texts, ~is_invalid), only(_strings(texts), is_invalid)])


def _objects(
    names: Sequence[str], arrays: Sequence[Any], kinds: Sequence[Any], end: bytes, omits_nulls: bool = False
) -> Spans:
    every_row = np.ones(len(arrays[0]), np.bool_)
    has_members = ~every_row
    pieces = [repeated(b"{", every_row)]
    for name, array, kind in zip(names, arrays, kinds, strict=True):
        is_written = present(array) if omits_nulls else every_row
        label = repeated(b"," + msgspec.json.encode(name) + b":", is_written)
        # A record's first member has no comma before it.
        pieces.append(Spans(label.data, label.starts + (is_written & ~has_members), label.ends))
        pieces += [only(_json(array, kind), is_written)] if omits_nulls else _json_or_null(array, kind)
        has_members |= is_written
    return interleave([*pieces, repeated(end, every_row)])


def _collections(array: Any, kind: Any) -> Spans:
    """Lists as arrays, and maps as objects."""
    offsets = offsets_of(array)
    items = array.values[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    every_item = np.ones(len(items), np.bool_)
    if pa.types.is_map(kind):
        keys, values = items.flatten()
        names = _json(keys, kind.key_type)
        if not is_spelled_as_string(kind.key_type):
            names = _strings(names)
        pieces = [names, repeated(b":", every_item), *_json_or_null(values, kind.item_type)]
    else:
        pieces = _json_or_null(items, kind.value_type)
    listed = interleave([*pieces, repeated(b",", every_item)])
    edges = offsets_for(listed.ends - listed.starts)[offsets]
    without_last_comma = Spans(listed.data, edges[:-1], np.maximum(edges[1:] - 1, edges[:-1]))
    every_row = np.ones(len(array), np.bool_)
    opening, closing = (b"{", b"}") if pa.types.is_map(kind) else (b"[", b"]")
    return interleave([repeated(opening, every_row), without_last_comma, repeated(closing, every_row)])
