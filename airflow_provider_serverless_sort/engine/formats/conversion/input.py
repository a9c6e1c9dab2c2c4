"""CSV that is to become Parquet. It is sorted as text, and its mappers also survey every column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from msgspec import structs

from ...execution import Context
from ...options import SortOptions
from ..parquet.layout import KeyColumn, TextColumn
from ..protocols import Reader, Split, SplitReport
from ..text.input import TextInput
from ..text.table import Table

if TYPE_CHECKING:
    from .converter import Converter


@dataclass(frozen=True)
class Conversion:
    """What was decided over the whole input."""

    table: Table
    columns: tuple[TextColumn, ...]
    readings: tuple[int, ...]
    #: See `FileLayout`.
    footer: bytes
    order: tuple[KeyColumn, ...]
    first_key: KeyColumn

    def converter(self) -> "Converter":
        from ..parquet.schema import schema_of
        from .converter import Converter

        return Converter(self.table, self.columns, self.readings, schema_of(self.footer))


class CsvForParquet(TextInput, frozen=True):
    dtypes: dict[str, str] = {}  # noqa: RUF012
    decimal: str | None = None
    #: Once this is known, the records are read in the form that those of the Parquet result have.
    conversion: Conversion | None = None

    @classmethod
    def of(cls, source: TextInput, options: SortOptions) -> Self:
        from .surveying import check_columns

        converting = cls(**structs.asdict(source), dtypes=options.dtypes, decimal=options.decimal)
        check_columns(converting)
        return converting

    @property
    def stores_booleans(self) -> bool:
        return True

    def read(self, context: Context, split: Split) -> Reader:
        from .surveying import ConvertingReader, SurveyingReader

        if self.conversion:
            return ConvertingReader(super().read(context, split), self.conversion)
        return SurveyingReader(context, self, split)

    def converted(self, reports: Sequence[SplitReport]) -> Self:
        return structs.replace(self, conversion=self.decide(reports))

    def decide(self, reports: Sequence[SplitReport]) -> Conversion:
        from .surveying import conversion_for

        return conversion_for(self, reports)
