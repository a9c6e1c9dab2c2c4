"""Finding the one schema that fits every record of a CSV input."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import structs

from ...batch import Batch, Bytes, Spans
from ...keys.key_kernels import TEXT
from ..parquet.budget import ParquetBudget
from ..parquet.file_layout import KeyColumn
from ..parquet.rows import RowCodec
from ..parquet.schema import schema_of
from ..parquet.summary_kernels import EXTRA_DIGITS
from ..parquet.text_keys import with_text_keys
from ..protocols import BadInput, BadRecord, Reader, SplitReport
from ..text.scanner import Scanned
from ..text.split_reader import TextStatistics
from ..text.table import Table
from .backslashes import Backslashes
from .blanks import empty_string_kinds, has_nans, without_padding_columns
from .column_types import ColumnSummary, TextColumn, fitting_types
from .converter import Converter
from .splitting import Unconvertible, check_utf8
from .stored_keys import StoredKeyBuilder
from .survey import Survey, choose_schema


class SurveyStatistics(TextStatistics):
    columns: list[ColumnSummary]
    #: Key columns that the mapper rounded, expecting them to be stored as doubles.
    rounded: set[int]
    #: See `Survey.field_kinds`.
    field_kinds: bytes
    backslashes: Backslashes


@dataclass(frozen=True)
class Conversion:
    """The columns' types, as decided over the whole input."""

    table: Table
    columns: tuple[TextColumn, ...]
    readings: tuple[int, ...]
    #: See `FileLayout` for these two.
    footer: bytes
    order: tuple[KeyColumn, ...]
    first_key: KeyColumn
    #: Key columns that are stored as doubles, and that mappers had to round.
    doubles: frozenset[int]
    #: The kinds of empty field that are empty strings, and the same if a key has any, or else 0.
    empty_strings: int
    empty_keys: int
    has_nans: bool

    def key_builder(self) -> StoredKeyBuilder:
        return StoredKeyBuilder(self.table, self.doubles, self.empty_keys)

    def converter(self) -> Converter:
        schema = schema_of(self.footer)
        return Converter(self.table, self.columns, self.readings, schema, self.empty_strings, self.has_nans)


class SurveyingKeyBuilder(StoredKeyBuilder):
    """Scans every column, so that one scan serves the keys and the survey.

    A key whose values so far are doubles is rounded from the first that has extra digits, unless its column
    is among `exact`. Until then, rounding would change nothing.
    """

    def __init__(
        self,
        table: Table,
        columns: list[TextColumn],
        exact: Collection[int],
        empty_keys: int,
        budget: ParquetBudget,
    ) -> None:
        self._columns = columns
        self._exact = exact
        self._budget = budget
        self.rounded: set[int] = set()
        self.survey = Survey(table, columns)
        self.backslashes = Backslashes()
        super().__init__(table, (), empty_keys, self.survey.splitter.scanner)

    def filled_batch(self, scanned: Scanned, base: int) -> Batch:
        try:
            if long := self._budget.overlong(scanned.records):
                raise Unconvertible(long.index, str(self._budget.long_row("this record takes", long.size)))
            check_utf8(scanned.records)
            self.survey.add(scanned)
        except Unconvertible as problem:
            raise BadInput(BadRecord(str(problem), base + int(scanned.records.starts[problem.row]))) from None
        self.backslashes.add(scanned.records, base, self._table.dialect)
        for key in self.ties_matter:
            number = int(key.column)
            if key not in self.floats and number not in self._exact and self._needs_rounding(number):
                self.floats[key] = pa.float64()
                self.rounded.add(number)
        return super().filled_batch(scanned, base)

    def _needs_rounding(self, number: int) -> bool:
        column = self._columns[number]
        summaries = self.survey.summaries_of(number)
        summary = summaries.get(column.key_reading or TEXT)
        if not summary or not summary.traits & EXTRA_DIGITS:
            return False
        return pa.float64() in fitting_types(column, summaries).values()


class SurveyingReader:
    """Adds the key_builder's survey to the report of a `reader` that uses that key_builder."""

    def __init__(self, reader: Reader, key_builder: SurveyingKeyBuilder) -> None:
        self._reader = reader
        self._key_builder = key_builder

    def __iter__(self) -> Iterator[Batch]:
        return filter(len, self._reader)

    def report(self) -> SplitReport:
        report = self._reader.report()
        text = structs.asdict(msgspec.msgpack.decode(report.statistics, type=TextStatistics))
        builder = self._key_builder
        survey = SurveyStatistics(
            **text,
            columns=builder.survey.summaries(),
            rounded=builder.rounded,
            field_kinds=builder.survey.field_kinds.tobytes(),
            backslashes=builder.backslashes,
        )
        return replace(_less_padding(report, builder), statistics=msgspec.msgpack.encode(survey))


def _less_padding(report: SplitReport, builder: StoredKeyBuilder) -> SplitReport:
    return replace(report, rows=report.rows - builder.empty_rows, empty_rows=builder.empty_rows)


def surveys_of(reports: Sequence[SplitReport]) -> list[SurveyStatistics]:
    return [msgspec.msgpack.decode(report.statistics, type=SurveyStatistics) for report in reports]


def all_field_kinds(columns: int, surveys: Sequence[SurveyStatistics]) -> Bytes:
    field_kinds = np.zeros(columns, np.uint8)
    for survey in surveys:
        field_kinds |= np.frombuffer(survey.field_kinds, np.uint8)
    return field_kinds


def conversion_for(
    table: Table, columns: list[TextColumn], surveys: Sequence[SurveyStatistics]
) -> Conversion:
    field_kinds = all_field_kinds(len(columns), surveys)
    columns = without_padding_columns(columns, field_kinds)
    schema, readings = choose_schema(columns, [survey.columns for survey in surveys])
    rounded = {number for survey in surveys for number in survey.rounded}
    doubles = frozenset(number for number in rounded if schema.logical.types[number] == pa.float64())
    empty_strings = empty_string_kinds(table, field_kinds, readings)
    text_keys = [int(key.column) for key in table.keys if key.reading <= TEXT]
    empty_keys = empty_strings if (field_kinds[text_keys] & empty_strings).any() else 0
    keys = []
    for key in table.keys:
        column = int(key.column)
        as_text = key.reading > TEXT and readings[column] == TEXT
        text = replace(key, name=columns[column].name) if as_text else None
        keys.append(KeyColumn(column, key.descending, text=text, modifiers=key.modifiers))
    # Readers order a column by its stored type, so no order is claimed from the first such key on.
    order = takewhile(lambda key: not key.text, keys)
    footer = with_text_keys(schema, [key.text for key in keys if key.text]).footer
    return Conversion(
        table,
        tuple(columns),
        readings,
        footer,
        tuple(order),
        keys[0],
        doubles,
        empty_strings,
        empty_keys,
        has_nans(field_kinds),
    )


class ConvertingReader:
    """Yields the records that reading the Parquet output would yield, under the keys of the text."""

    def __init__(self, reader: Reader, key_builder: StoredKeyBuilder, conversion: Conversion) -> None:
        self._reader = reader
        self._key_builder = key_builder
        self._converter = conversion.converter()
        self._codec = RowCodec(schema_of(conversion.footer).bare)
        self._bad_record: BadRecord | None = None

    def __iter__(self) -> Iterator[Batch]:
        for batch in filter(len, self._reader):
            try:
                yield from self._converted(batch)
            except Unconvertible as problem:
                # A split that began inside quotes reads text that is no record. It will be read again.
                self._bad_record = BadRecord(
                    str(problem), batch.base + int(batch.records.starts[problem.row])
                )
                return

    def _converted(self, batch: Batch) -> Iterator[Batch]:
        row = 0
        for columns in self._converter.batches(batch.records):
            records: Spans = self._codec.encode(columns)
            position = batch.base + int(batch.records.starts[row])
            yield Batch(batch.keys.cut(row, row + len(records)), records, position, numbered=True)
            row += len(records)

    def report(self) -> SplitReport:
        report = _less_padding(self._reader.report(), self._key_builder)
        return replace(report, bad_record=self._bad_record or report.bad_record)
