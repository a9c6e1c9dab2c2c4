"""Mappers survey the fields of each CSV column, and the coordinator chooses its Parquet type."""

import bisect
import functools
import operator
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...batch import Ints, Spans
from ...errors import DataError
from ...keys.columns import shown
from ...keys.form_kernels import COMMA, FRACTIONAL, GROUPED, POINT
from ...keys.key_kernels import TEXT
from ...keys.refusals import dtypes_option, either, null_values_options
from ...keys.type_inference import best_readings
from ..parquet.arrays import Flags
from ..parquet.parsed_fields import ParsedFields, ValueSummary
from ..parquet.schema import Schema
from ..parquet.summary_kernels import PRESENT, SUMMARY_WORDS, TRAITS, UNIT
from ..text.scanner import Scanned
from ..text.table import Table
from .blanks import note_field_kinds
from .column_types import ColumnSummary, TextColumn, fitting_types
from .splitting import Splitter, Unconvertible


class Survey:
    """Tracks which readings fit all values of each column, and the range of the values under each."""

    def __init__(self, table: Table, columns: Sequence[TextColumn]) -> None:
        self._table = table
        self._columns = columns
        self.splitter = Splitter(table, range(len(columns)))
        #: By reading and pattern: whether each column's values have all fitted, and their summaries.
        self._fits: dict[tuple[int, str | None], Flags] = defaultdict(lambda: np.zeros(len(columns), bool))
        for number, column in enumerate(columns):
            for reading in column.readings:
                self._fits[reading, column.pattern][number] = True
        self._summaries = {trial: np.zeros((len(columns), SUMMARY_WORDS), np.int64) for trial in self._fits}
        for number, column in enumerate(columns):
            if column.unit is not None:
                for reading in column.readings:
                    self._summaries[reading, column.pattern][number, [TRAITS, UNIT]] = PRESENT, column.unit
        self._must_fit = np.array([column.must_fit for column in columns])
        #: For each column, the bits of `blank_kernels` for the kinds of field that it has.
        self.field_kinds = np.zeros(len(columns), np.uint8)

    def summaries(self) -> list[ColumnSummary]:
        return [self.summaries_of(number) for number in range(len(self._columns))]

    def summaries_of(self, number: int) -> ColumnSummary:
        column = self._columns[number]
        return {
            reading: ValueSummary(*self._summaries[reading, column.pattern][number].tolist())
            for reading in column.readings
            if self._fits[reading, column.pattern][number]
        }

    def add(self, scanned: Scanned) -> None:
        """Takes a batch from `splitter`. Raises Unconvertible for surplus fields or a misfit of a dtype."""
        if (widest := int(scanned.widths.max())) > len(self._columns):
            self._refuse_surplus(scanned.records, range(len(self._columns), widest))
        note_field_kinds(self.splitter.scanner, scanned, self.field_kinds)
        # For the pinned columns whose summaries change, what those were under each reading.
        before: dict[int, ColumnSummary] = {}
        updates = list(self._updates(scanned))
        for trial, group, fits, summaries in updates:
            changed = ~fits | (summaries != self._summaries[trial][group]).any(axis=1)
            for number in group[changed & self._must_fit[group]].tolist():
                before[number] = self.summaries_of(number)
        for trial, group, fits, summaries in updates:
            self._fits[trial][group] = fits
            self._summaries[trial][group] = summaries
        for number in sorted(before):
            if not fitting_types(self._columns[number], self.summaries_of(number)):
                raise self._first_misfit(scanned, number, before[number])

    def _updates(self, scanned: Scanned) -> Iterator[tuple[tuple[int, str | None], Ints, Flags, Ints]]:
        """Yields a reading and pattern, some columns, and their `_fits` and `_summaries` after this batch."""
        for (reading, pattern), fits in self._fits.items():
            for group, fields in self.splitter.groups(scanned, np.flatnonzero(fits), pattern):
                parsed = ParsedFields(fields, reading, len(group))
                summaries = self._summaries[reading, pattern][group]
                parsed.add_to(summaries)
                yield (reading, pattern), group, parsed.readable_columns, summaries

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
                    f"this record has more than the table's {columns.start} fields, and the output has no "
                    "column for the rest. Quote the field that holds a delimiter, or do not convert.",
                )
            first += len(filled)

    def _first_misfit(self, scanned: Scanned, number: int, before: ColumnSummary) -> Unconvertible:
        column = self._columns[number]
        ((_, fields),) = self.splitter.groups(scanned, np.array([number]), column.pattern)

        def misfits(row: int) -> bool:
            read = {reading: ParsedFields(fields.cut(0, row + 1), reading) for reading in before}
            after = {
                reading: before[reading] | one.summary() for reading, one in read.items() if one.readable
            }
            return not fitting_types(column, after)

        row = bisect.bisect(range(len(fields)), False, key=misfits)
        value = self.splitter.scanner.values(scanned, number)[row]
        options = null_values_options(self._table.null_values, [value])
        return Unconvertible(row, f"{shown(value)} in {_misfit(column, 'does not fit', options)}")


def _misfit(column: TextColumn, verb: str, options: Sequence[str] = ()) -> str:
    assert column.dtype
    retyping = "another type in schema" if column.in_schema else dtypes_option(column.name, "text")
    advice = either([*options, retyping])
    return f'column {shown(column.name)} {verb} the type "{column.dtype.name}". Use {advice}.'


def choose_schema(
    columns: Sequence[TextColumn], surveys: Sequence[Sequence[ColumnSummary]]
) -> tuple[Schema, tuple[int, ...]]:
    """Returns the schema and each column's reading, given each split's survey of each column.

    Raises DataError if a column must fit its dtype, and no reading or several readings do.
    """
    fields, readings = [], []
    for number, column in enumerate(columns):
        reading, kind = reading_and_type(column, merged_summaries(column, [one[number] for one in surveys]))
        fields.append(pa.field(column.name, kind))
        readings.append(reading)
    return Schema.of_arrow(pa.schema(fields)), tuple(readings)


def merged_summaries(column: TextColumn, splits: Sequence[ColumnSummary]) -> ColumnSummary:
    """Returns the summary of all the splits' values, under each reading that fits them all."""
    return {
        reading: functools.reduce(operator.or_, (one[reading] for one in splits), ValueSummary())
        for reading in column.readings
        if column.key_reading in (None, reading) and all(reading in one for one in splits)
    }


def reading_and_type(column: TextColumn, summaries: ColumnSummary) -> tuple[int, Any]:
    if types := fitting_types(column, summaries):
        # Each of these readings fits every value, so it matters only whether there are any.
        counts = {reading: int(bool(summaries[reading].traits & PRESENT)) for reading in types}
        # An exponent or an infinity is fractional too, but has no comma.
        has_commas = POINT not in summaries or summaries[POINT].traits & GROUPED
        marked = COMMA if COMMA in types and summaries[COMMA].traits & FRACTIONAL and has_commas else 0
        reading, *others = best_readings(counts, marked, column.comma_separated)
        if not others and not _may_be_fractions(column, reading, summaries, types):
            return reading, types[reading]
    if not column.must_fit:
        return TEXT, pa.string()
    if COMMA in types and POINT not in types:
        raise DataError(
            f"No value in column {shown(column.name)} shows what its dots mean. "
            'Use decimal="." if they are decimal marks, or decimal="," if they separate thousands.'
        )
    if POINT in types:
        raise DataError(
            f"No value in column {shown(column.name)} shows what its commas mean. "
            'Use decimal="," if they are decimal marks, or decimal="." if they separate thousands.'
        )
    if types:
        patterns = [dtypes_option(column.name, pattern) for pattern in ("%d/%m/%Y", "%m/%d/%Y")]
        raise DataError(
            f"No value in column {shown(column.name)} tells day from month. "
            f"Give a strptime pattern, as in {either(patterns)}."
        )
    raise DataError(f"The values of {_misfit(column, 'are not all spelled alike, or do not all fit')}")


def _may_be_fractions(
    column: TextColumn, reading: int, summaries: ColumnSummary, types: Collection[int]
) -> bool:
    """Whether `reading` takes 2.500 for 2500 only because the column's dtype cannot hold 2.5."""
    other = {POINT: COMMA, COMMA: POINT}.get(reading)
    if other not in summaries or other in types or (reading == POINT and column.comma_separated):
        return False
    return bool(column.dtype and summaries[reading].traits & GROUPED)
