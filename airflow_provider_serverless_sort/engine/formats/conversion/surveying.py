"""Finding the one schema that fits every record of a CSV input."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import msgspec
from msgspec import structs

from ...batch import Batch, Spans
from ...execution import Context
from ...keys.key_kernels import TEXT
from ..parquet.budget import ParquetBudget
from ..parquet.file_layout import KeyColumn
from ..parquet.rows import RowCodec
from ..parquet.schema import schema_of
from ..parquet.text_keys import with_text_keys
from ..protocols import BadInput, BadRecord, Reader, Split, SplitReport
from ..text.input import TextInput
from ..text.scanner import Scanned
from ..text.split_reader import TextStatistics
from ..text.table import Table
from .column_types import ColumnSummary, TextColumn
from .converter import Converter, Survey, Unconvertible, check_utf8, choose_schema
from .rounding import RoundingKeyer

log = logging.getLogger(__name__)


class SurveyStatistics(TextStatistics):
    columns: list[ColumnSummary]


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

    def converter(self) -> Converter:
        return Converter(self.table, self.columns, self.readings, schema_of(self.footer))


class SurveyingKeyer(RoundingKeyer):
    """Scans every column, so that one scan serves the keys and the survey."""

    def __init__(self, table: Table, columns: list[TextColumn], budget: ParquetBudget) -> None:
        self._budget = budget
        self.survey = Survey(table, columns)
        super().__init__(table, scanner=self.survey.splitter.scanner)

    def batch(self, scanned: Scanned, base: int) -> Batch:
        try:
            if long := self._budget.overlong(scanned.records):
                raise Unconvertible(long.index, str(self._budget.long_row("this record takes", long.size)))
            check_utf8(scanned.records)
            self.survey.add(scanned)
        except Unconvertible as problem:
            raise BadInput(BadRecord(str(problem), base + int(scanned.records.starts[problem.row]))) from None
        return super().batch(scanned, base)


class SurveyingReader:
    def __init__(self, context: Context, source: TextInput, columns: list[TextColumn], split: Split) -> None:
        self._keyer = SurveyingKeyer(source.table, columns, ParquetBudget(context.memory))
        self._reader = source.reader(context, split, self._keyer)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._reader)

    def report(self) -> SplitReport:
        report = self._reader.report()
        text = structs.asdict(msgspec.msgpack.decode(report.statistics, type=TextStatistics))
        encoded = msgspec.msgpack.encode(SurveyStatistics(**text, columns=self._keyer.survey.summaries))
        return replace(report, statistics=encoded)


def conversion_for(table: Table, columns: list[TextColumn], reports: Sequence[SplitReport]) -> Conversion:
    schema, readings = choose_schema(
        columns,
        [msgspec.msgpack.decode(report.statistics, type=SurveyStatistics).columns for report in reports],
    )
    log.info("Parquet columns: %s.", ", ".join(f"{field.name} {field.type}" for field in schema.logical))
    keys = []
    for key in table.keys:
        column = int(key.column)
        as_text = key.reading > TEXT and readings[column] == TEXT
        text = replace(key, name=columns[column].name) if as_text else None
        keys.append(KeyColumn(column, key.descending, text=text))
    # Readers order a column by its stored type, so no order is claimed from the first such key on.
    order = takewhile(lambda key: not key.text, keys)
    footer = with_text_keys(schema, [key.text for key in keys if key.text]).footer
    return Conversion(table, tuple(columns), readings, footer, tuple(order), keys[0])


class ConvertingReader:
    """Yields the records that reading the Parquet output would yield, under the keys of the text."""

    def __init__(self, reader: Reader, conversion: Conversion) -> None:
        self._reader, self._converter = reader, conversion.converter()
        self._codec = RowCodec(schema_of(conversion.footer).bare)
        self._bad_record: BadRecord | None = None

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._reader:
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
        report = self._reader.report()
        return replace(report, bad_record=self._bad_record or report.bad_record)
