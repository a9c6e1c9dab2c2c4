"""CSV records to Parquet columns: mappers survey the fields, the coordinator decides, reducers convert."""

import bisect
import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...batch import PAD, Spans
from ...errors import DataError
from ...keys.columns import shown
from ...keys.encoding import iso_dates
from ...keys.form_kernels import COMMA, FRACTIONAL
from ...keys.key_kernels import TEXT
from ...keys.refusals import dtypes_option, either, null_values_options
from ...keys.type_inference import best_readings
from ..parquet.arrays import binary_of
from ..parquet.parsed_fields import PRESENT, ParsedFields, ValueSummary
from ..parquet.schema import Schema
from ..text.scan_kernels import LF
from ..text.scanner import Scanned, Scanner, scan_buffer
from ..text.table import Table
from .blanks import empty_string_flags, note_field_kinds, without_padding_rows
from .column_types import ColumnSummary, TextColumn, fitting_types

#: A scan lists about this many fields, which stay in the processor's cache.
_FIELDS_AT_ONCE = 2**18
NOT_UTF8 = 'is not UTF-8, as text in Parquet must be. Name its encoding, as in encoding="cp1252".'


class Unconvertible(Exception):
    """A record cannot be converted. `row` is its index in the batch."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class Splitter:
    """Finds the fields of some columns, in records whose boundaries are already known."""

    def __init__(self, table: Table, columns: range) -> None:
        self.scanner = Scanner(
            table.dialect, columns, table.null_values, max(1, _FIELDS_AT_ONCE // len(columns))
        )
        self._buffer = scan_buffer(0)

    def scans(self, records: Spans) -> Iterator[Scanned]:
        """Yields the records and their fields, a batch at a time. Rows of only delimiters are left out."""
        size = records.extent
        at = 0
        if len(self._buffer) < 2 * (size + 2 * PAD):
            self._buffer = scan_buffer(2 * size)
        self._buffer[:size] = np.frombuffer(records.joined, np.uint8)
        # Whether a lone CR ends a record depends on what follows it, which sorting changes.
        self._buffer[records.ends - records.starts[:1] - 1] = LF
        while (scanned := self.scanner.scan(self._buffer, at, size, size)).records:
            at = scanned.end
            if (scanned := without_padding_rows(self.scanner, scanned)).records:
                yield scanned


def _prepared(column: TextColumn, fields: Spans) -> Spans:
    return Spans.of(iso_dates(fields, column.pattern)) if column.pattern else fields


class Survey:
    """Tracks which readings fit all values of each column, and the range of the values under each."""

    def __init__(self, table: Table, columns: Sequence[TextColumn]) -> None:
        self._table = table
        self._columns = columns
        self.splitter = Splitter(table, range(len(columns)))
        self.summaries: list[ColumnSummary] = [
            dict.fromkeys(column.readings, ValueSummary()) for column in columns
        ]
        #: For each column, the bits of `blank_kernels` for the kinds of field that it has.
        self.field_kinds = np.zeros(len(columns), np.uint8)

    def add(self, scanned: Scanned) -> None:
        """Takes a batch from `splitter`. Raises Unconvertible for surplus fields or a misfit of a dtype."""
        if (widest := int(scanned.widths.max())) > len(self._columns):
            self._refuse_surplus(scanned.records, range(len(self._columns), widest))
        note_field_kinds(self.splitter.scanner, scanned, self.field_kinds)
        for number, summaries in enumerate(self.summaries):
            if summaries:
                self._add_column(number, self.splitter.scanner.values(scanned, number))

    def _refuse_surplus(self, records: Spans, columns: range) -> None:
        """Fields past the last column may be empty, as after a delimiter at the end of each line."""
        splitter = Splitter(self._table, columns)
        first = 0
        for scanned in splitter.scans(records):
            surplus = (splitter.scanner.values(scanned, column) for column in columns)
            filled = np.logical_or.reduce([fields.ends > fields.starts for fields in surplus])
            if filled.any():
                raise Unconvertible(
                    first + int(filled.argmax()),
                    f"this record has more than the table's {columns.start} fields, and Parquet has no "
                    "column for the rest. Quote the field that holds a delimiter, or sort to a text file.",
                )
            first += len(filled)

    def _add_column(self, number: int, fields: Spans) -> None:
        column = self._columns[number]
        before = self.summaries[number]
        prepared = _prepared(column, fields)

        def after(count: int) -> ColumnSummary:
            read = {reading: ParsedFields(prepared.cut(0, count), reading) for reading in before}
            return {reading: before[reading] | one.summary() for reading, one in read.items() if one.readable}

        self.summaries[number] = after(len(fields))
        if column.must_fit and not fitting_types(column, self.summaries[number]):
            row = bisect.bisect(
                range(len(fields)), False, key=lambda n: not fitting_types(column, after(n + 1))
            )
            options = null_values_options(self._table.null_values, [fields[row]])
            raise Unconvertible(row, f"{shown(fields[row])} in {_misfit(column, 'does not fit', options)}")


def _misfit(column: TextColumn, verb: str, options: Sequence[str] = ()) -> str:
    assert column.dtype
    advice = either([*options, dtypes_option(column.name, "text")])
    return f'column {shown(column.name)} {verb} the type "{column.dtype.name}". Use {advice}.'


def check_utf8(records: Spans) -> None:
    text = records.joined
    try:
        if np.frombuffer(text, np.uint8).max() > 127:
            str(text, "utf-8")
    except UnicodeDecodeError as error:
        row = int(np.searchsorted(records.ends, records.starts[0] + error.start, "right"))
        raise Unconvertible(row, f"this record {NOT_UTF8}") from None


def choose_schema(
    columns: Sequence[TextColumn], surveys: Sequence[Sequence[ColumnSummary]]
) -> tuple[Schema, tuple[int, ...]]:
    """Returns the schema and each column's reading, given each split's survey of each column.

    Raises DataError if a column must fit its dtype, and no reading or several readings do.
    """
    fields, readings = [], []
    for number, column in enumerate(columns):
        splits = [survey[number] for survey in surveys]
        summaries = {
            reading: functools.reduce(operator.or_, (one[reading] for one in splits), ValueSummary())
            for reading in column.readings
            if column.key_reading in (None, reading) and all(reading in one for one in splits)
        }
        reading, kind = _reading_and_type(column, summaries)
        fields.append(pa.field(column.name, kind))
        readings.append(reading)
    return Schema.of_arrow(pa.schema(fields)), tuple(readings)


def _reading_and_type(column: TextColumn, summaries: ColumnSummary) -> tuple[int, Any]:
    if types := fitting_types(column, summaries):
        # Each of these readings fits every value, so it matters only whether there are any.
        counts = {reading: int(bool(summaries[reading].traits & PRESENT)) for reading in types}
        marked = COMMA if COMMA in types and summaries[COMMA].traits & FRACTIONAL else 0
        reading, *others = best_readings(counts, marked, column.comma_separated)
        if not others:
            return reading, types[reading]
    if not column.must_fit:
        return TEXT, pa.string()
    if types:
        raise DataError(
            f"No value in column {shown(column.name)} shows how it is spelled. Give decimal for numbers, "
            'or a strptime pattern such as "%d/%m/%Y" for dates.'
        )
    raise DataError(f"The values of {_misfit(column, 'are not all spelled alike, or do not all fit')}")


class Converter:
    def __init__(
        self,
        table: Table,
        columns: Sequence[TextColumn],
        readings: Sequence[int],
        schema: Schema,
        empty_strings: int,
    ) -> None:
        """`empty_strings` are the kinds of empty field that are not null in a column of text."""
        self._empty_strings = empty_strings
        self._splitter = Splitter(table, range(len(columns)))
        self._plans = list(zip(columns, readings, schema.logical.types, schema.bare.types, strict=True))

    def batches(self, records: Spans) -> Iterator[list[Any]]:
        """Yields the records as batches of bare arrays. Raises Unconvertible for one that does not fit."""
        first = 0
        for scanned in self._splitter.scans(records):
            yield [self._array(scanned, number, first) for number in range(len(self._plans))]
            first += len(scanned.records)

    def _array(self, scanned: Scanned, number: int, first: int) -> Any:
        scanner = self._splitter.scanner
        fields = scanner.values(scanned, number)
        column, reading, kind, bare = self._plans[number]
        if reading != TEXT:
            return _typed_array(fields, first, column, reading, kind, bare)
        nulls = fields.starts == fields.ends
        # A key that is sorted as numbers or dates has no empty strings, only missing values.
        if self._empty_strings and column.key_reading is None:
            nulls &= ~empty_string_flags(scanner, scanned, number, self._empty_strings)
        return binary_of(fields, nulls)


def _typed_array(fields: Spans, first: int, column: TextColumn, reading: int, kind: Any, bare: Any) -> Any:
    """Returns one column's array, for rows from `first` on. Only records that were not surveyed can fail."""
    parsed = ParsedFields(_prepared(column, fields), reading)
    if parsed.readable:
        # These are what a number far outside the type's range raises.
        with contextlib.suppress(pa.ArrowInvalid, IndexError):
            return parsed.array(kind, bare)
    raise Unconvertible(
        first,
        f"from here on, a value in column {shown(column.name)} no longer fits the type {kind}. "
        "Run the job again if the file has changed.",
    )
