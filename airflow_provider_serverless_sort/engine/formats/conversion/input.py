"""CSV that is to become Parquet. It is sorted as text, while its mappers also infer the column types."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ...batch import Spans
from ...errors import DataError
from ...execution import Context, Job
from ...options import JobOptions
from ...sinks import Output
from ..parquet.budget import ParquetBudget
from ..parquet.file_layout import CODECS, FileLayout
from ..parquet.output import ParquetOutput
from ..parquet.schema import schema_of
from ..protocols import Reader, Split, SplitReport, Target
from ..text.input import TextInput
from .backslashes import refuse_escapes
from .blank_kernels import BARE_EMPTY, QUOTED_EMPTY
from .column_types import TextColumn
from .columns import text_columns
from .splitting import NOT_UTF8
from .surveying import (
    Conversion,
    ConvertingReader,
    SurveyingKeyBuilder,
    SurveyingReader,
    conversion_for,
    surveys_of,
)
from .usual_spellings import Spelling, usual_spellings, with_spellings

log = logging.getLogger(__name__)


def refuse_undecodable_header(source: TextInput, names: Sequence[str]) -> None:
    if any("\N{REPLACEMENT CHARACTER}" in name for name in names):
        try:
            source.table.preamble.decode()
        except UnicodeDecodeError:
            raise DataError(f"The header of {source.sources[0].name} {NOT_UTF8}") from None


@dataclass(frozen=True)
class CsvForParquet(TextInput):
    dtypes: dict[str, str]
    decimal: str | None
    #: If set, readers yield the records that the Parquet output has, which is what `validate` compares.
    conversion: Conversion | None = None
    #: Key columns that mappers must not round, since an earlier pass found that they are no doubles.
    exact: tuple[int, ...] = ()
    #: `Conversion.empty_keys`, once an earlier pass has found it.
    empty_keys: int = 0
    spellings: dict[int, Spelling] = field(default_factory=dict)

    @classmethod
    def of(cls, job: Job, source: TextInput, options: JobOptions) -> Self:
        """Raises now whatever is wrong with the column names or the `dtypes`, before any record is read."""
        converting = cls(**vars(source), dtypes=options.dtypes, decimal=options.decimal)
        refuse_undecodable_header(source, [column.name for column in converting.columns()])
        if options.rejects_path:
            return replace(converting, spellings=usual_spellings(job, source, converting.columns()))
        return converting

    @property
    def stores_booleans(self) -> bool:
        return True

    def columns(self) -> list[TextColumn]:
        file = self.sources[0].name if self.sources else "The input"
        return with_spellings(text_columns(self.table, self.dtypes, self.decimal, file), self.spellings)

    def read(self, context: Context, split: Split) -> Reader:
        if self.conversion:
            builder = self.conversion.key_builder()
            return ConvertingReader(self.reader(context, split, builder), builder, self.conversion)
        key_builder = SurveyingKeyBuilder(
            self.table, self.columns(), self.exact, self.empty_keys, ParquetBudget(context.memory)
        )
        return SurveyingReader(self.reader(context, split, key_builder), key_builder)

    def review(self, job: Job, reports: Sequence[SplitReport], options: JobOptions) -> TextInput:
        if self.conversion:
            return super().review(job, reports, options)
        surveys = surveys_of(reports)
        refuse_escapes([survey.backslashes for survey in surveys], self.table.dialect)
        if (reviewed := super().review(job, reports, options)) != self:
            return reviewed
        rounded = {number for survey in surveys for number in survey.rounded}
        key_kinds = (survey.field_kinds[int(key.column)] for survey in surveys for key in self.table.keys)
        if not rounded and not any(kinds & (BARE_EMPTY | QUOTED_EMPTY) for kinds in key_kinds):
            return self
        conversion = conversion_for(self.table, self.columns(), surveys)
        exact = (*self.exact, *sorted(rounded - conversion.doubles))
        return replace(self, exact=exact, empty_keys=conversion.empty_keys)

    def shuffle_memory(self, total: int) -> tuple[int, int]:
        budget = ParquetBudget(total)
        budget.require_arrow()
        return budget.shuffle, budget.shuffle

    def output(self, target: Target, reports: Sequence[SplitReport], options: JobOptions) -> Output:
        conversion = conversion_for(self.table, self.columns(), surveys_of(reports))
        fields = schema_of(conversion.footer).logical
        log.info("Parquet columns: %s.", ", ".join(f"{one.name} {one.type}" for one in fields))
        layout = FileLayout(conversion.footer, conversion.order, CODECS[0])
        return ConvertedOutput.of(layout, conversion.first_key, target, options, conversion=conversion)

    def as_written(self, reports: Sequence[SplitReport]) -> Self:
        return replace(self, conversion=conversion_for(self.table, self.columns(), surveys_of(reports)))

    @property
    def schema(self) -> bytes:
        return self.conversion.footer if self.conversion else b""


@dataclass(frozen=True)
class ConvertedOutput(ParquetOutput):
    conversion: Conversion

    def column_decoder(self) -> Callable[[Spans], Iterator[list[Any]]]:
        return self.conversion.converter().batches
