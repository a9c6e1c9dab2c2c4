"""What is empty in a CSV file: nulls, empty strings, and the rows and columns of a spreadsheet's padding."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...batch import Bytes, Ints, Spans
from ...keys.key_kernels import TEXT
from ..parquet.arrays import Flags
from ..text.scan_kernels import CR, LF
from ..text.scanner import Dialect, Scanned, Scanner
from ..text.table import Table
from .blank_kernels import (
    BACKSLASH_N,
    BARE_EMPTY,
    QUOTED_EMPTY,
    UNQUOTED,
    VALUE,
    Layout,
    flag_kinds,
    note_kinds,
)
from .column_types import TextColumn

_LONGEST_LINE_END = len(b"\r\r\n")


def _layout(dialect: Dialect, scanned: Scanned) -> Layout:
    quote = int.from_bytes(dialect.quote, "little")
    delimiter = dialect.delimiter[0] if dialect.delimiter else LF
    return Layout(quote, len(dialect.quote), delimiter, scanned.widths, int(scanned.records.ends[-1]))


def note_field_kinds(scanner: Scanner, scanned: Scanned, kinds: Bytes) -> None:
    """Adds the kinds of each column's fields to `kinds`. `scanner` must want every column, in order."""
    layout = _layout(scanner.dialect, scanned)
    note_kinds(scanned.fields, len(scanned.records), scanner.room, len(kinds), layout, kinds)


def empty_string_flags(dialect: Dialect, scanned: Scanned, fields: Spans, columns: Ints, kinds: int) -> Flags:
    """Which `fields`, those of `columns` end to end, are of the `kinds` that `empty_string_kinds` gave."""
    flags = np.empty(len(fields), np.uint8)
    flag_kinds(fields, len(scanned.records), columns, len(columns), _layout(dialect, scanned), kinds, flags)
    return flags.view(np.bool_)


def empty_string_kinds(table: Table, field_kinds: Bytes, readings: Sequence[int]) -> int:
    """The kinds of empty field that are empty strings, in a file whose columns have these `field_kinds`.

    Returns 0 if the file does not tell an empty string from null, or no column of strings has one.
    """
    field_kinds = field_kinds[: len(readings)]
    is_text = np.array(readings) == TEXT
    in_file = int(np.bitwise_or.reduce(field_kinds))
    in_text = int(np.bitwise_or.reduce(field_kinds[is_text]))
    if "" in table.null_values:
        return 0
    if table.dialect.escape == b"\\" and in_file & BACKSLASH_N:
        return in_text & (QUOTED_EMPTY | BARE_EMPTY)
    # Null is written "" by whoever quotes every field, quotes it among numbers, or has only one column.
    quotes_null = not in_file & UNQUOTED or (field_kinds[~is_text] & QUOTED_EMPTY).any() or len(readings) == 1
    return in_text & QUOTED_EMPTY if in_file & BARE_EMPTY or not quotes_null else 0


def has_nans(field_kinds: Bytes) -> bool:
    """Whether `NaN` in a column of floats is a value. It is if the file spells null as an empty field."""
    return bool((field_kinds & BARE_EMPTY).any())


def without_padding_columns(columns: Sequence[TextColumn], field_kinds: Bytes) -> list[TextColumn]:
    """Leaves out the last columns that have no name and no value."""
    kept = list(columns)
    while len(kept) > 1 and kept[-1].unnamed and not field_kinds[len(kept) - 1] & VALUE:
        kept.pop()
    return kept


def without_padding_rows(scanner: Scanner, scanned: Scanned) -> Scanned:
    """Leaves out the records that have only delimiters. The fields of the others move up, in place."""
    records = scanned.records
    other_bytes = records.ends - records.starts - (scanned.widths - 1) * len(scanner.dialect.delimiter)
    if other_bytes.min() > _LONGEST_LINE_END:
        return scanned
    has_crs = (records.data[records.ends - other_bytes] == CR) & (records.data[records.ends - 2] == CR)
    is_line_end = (other_bytes == 1) | ((other_bytes <= _LONGEST_LINE_END) & has_crs)
    kept = np.flatnonzero(~is_line_end)
    for edges in (scanned.fields.starts, scanned.fields.ends):
        by_column = edges.reshape(-1, scanner.room)
        by_column[:, : len(kept)] = by_column[:, kept]
    records = Spans(records.data, records.starts[kept], records.ends[kept])
    return replace(scanned, records=records, widths=scanned.widths[kept])
