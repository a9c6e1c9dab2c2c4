"""Finding the one schema that fits every record of a CSV input."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import pyarrow as pa
from msgspec import structs

from ...batch import Batch, Spans
from ...errors import DataError
from ...execution import Context
from ...keys.key_kernels import TEXT
from ..parquet.budget import ParquetBudget
from ..parquet.layout import Evidence, KeyColumn, TextColumn
from ..parquet.rows import RowCodec
from ..parquet.schema import schema_of
from ..parquet.text_keys import with_text_keys
from ..protocols import Fault, Misread, Reader, Split, SplitReport
from ..text.scanner import Scanned
from ..text.split_reader import TextEvidence
from ..text.table import Keyer
from .columns import text_columns
from .converter import NOT_UTF8, Survey, Unconvertible, check_utf8, decide
from .input import Conversion, CsvForParquet

log = logging.getLogger(__name__)


class SurveyEvidence(TextEvidence):
    columns: list[Evidence]


def _columns(source: CsvForParquet) -> list[TextColumn]:
    file = source.sources[0].name if source.sources else "The input"
    return text_columns(source.table, source.dtypes, source.decimal, file)


def check_columns(source: CsvForParquet) -> None:
    """Raises now what would be wrong with the names or the `dtypes` whatever the records hold."""
    if any("\N{REPLACEMENT CHARACTER}" in column.name for column in _columns(source)):
        try:
            source.table.top.decode()
        except UnicodeDecodeError:
            raise DataError(f"The header of {source.sources[0].name} {NOT_UTF8}") from None


class SurveyingKeyer(Keyer):
    """Scans every column, so that one scan serves the keys and the survey."""

    def __init__(self, source: CsvForParquet, budget: ParquetBudget) -> None:
        self._budget = budget
        self.survey = Survey(source.table, _columns(source))
        super().__init__(source.table, scanner=self.survey.splitter.scanner)

    def batch(self, scanned: Scanned, base: int) -> Batch:
        try:
            if long := self._budget.overlong(scanned.records):
                raise Unconvertible(long.index, str(self._budget.long_row("this record takes", long.size)))
            check_utf8(scanned.records)
            self.survey.add(scanned)
        except Unconvertible as problem:
            raise Misread(Fault(str(problem), base + int(scanned.records.starts[problem.row]))) from None
        return super().batch(scanned, base)


class SurveyingReader:
    def __init__(self, context: Context, source: CsvForParquet, split: Split) -> None:
        self._keyer = SurveyingKeyer(source, ParquetBudget(context.memory))
        self._reader = source.reader(context, split, self._keyer)

    def __iter__(self) -> Iterator[Batch]:
        return iter(self._reader)

    def report(self) -> SplitReport:
        report = self._reader.report()
        text = structs.asdict(msgspec.msgpack.decode(report.evidence, type=TextEvidence))
        evidence = msgspec.msgpack.encode(SurveyEvidence(**text, columns=self._keyer.survey.evidence))
        return replace(report, evidence=evidence)


def conversion_for(source: CsvForParquet, reports: Sequence[SplitReport]) -> Conversion:
    columns = _columns(source)
    schema, readings = decide(
        columns, [msgspec.msgpack.decode(report.evidence, type=SurveyEvidence).columns for report in reports]
    )
    log.info("Parquet columns: %s.", ", ".join(f"{field.name} {field.type}" for field in schema.logical))
    keys = []
    for key in source.table.keys:
        column = int(key.column)
        as_text = key.reading > TEXT and readings[column] == TEXT
        text = replace(key, name=columns[column].name) if as_text else None
        keys.append(KeyColumn(column, key.descending, text=text))
    # Readers order a column by its stored type. A narrow float may also tie values that the sort did not.
    order = []
    for stored in keys:
        if stored.text:
            break
        order.append(stored)
        if schema.logical.types[stored.column] in (pa.float16(), pa.float32()):
            break
    footer = with_text_keys(schema, [key.text for key in keys if key.text]).footer
    return Conversion(source.table, tuple(columns), readings, footer, tuple(order), keys[0])


class ConvertingReader:
    """Gives the records that reading the Parquet result would give, under the keys of the text."""

    def __init__(self, reader: Reader, conversion: Conversion) -> None:
        self._reader, self._converter = reader, conversion.converter()
        self._codec = RowCodec(schema_of(conversion.footer).bare)
        self._fault: Fault | None = None

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._reader:
            try:
                yield from self._converted(batch)
            except Unconvertible as problem:
                # A split that began inside quotes reads text that is no record. It will be read again.
                self._fault = Fault(str(problem), batch.base + int(batch.records.starts[problem.row]))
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
        return replace(report, fault=self._fault or report.fault)
