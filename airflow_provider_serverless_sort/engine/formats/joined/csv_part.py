"""CSV files of one header as a part, and the types of the columns of all such parts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import pyarrow as pa

from ...execution import Context
from ...keys.form_kernels import NUMBERS
from ...keys.key_kernels import TEXT
from ...keys.type_inference import conversion_readings, is_safe_guess
from ..conversion.backslashes import refuse_escapes
from ..conversion.blanks import empty_string_kinds, has_nans, without_padding_columns
from ..conversion.column_types import (
    ColumnSummary,
    TextColumn,
    dtype_of,
    holds_unchanged,
    parsed_type,
    with_wider_decimal,
)
from ..conversion.converter import Converter
from ..conversion.splitting import Splitter, Unconvertible
from ..conversion.survey import merged_summaries, reading_and_type
from ..conversion.surveying import SurveyingKeyBuilder, SurveyingReader, SurveyStatistics, all_field_kinds
from ..json_columns.arrays import field_array
from ..parquet.arrays import nulls_of, spans_of
from ..parquet.budget import ParquetBudget
from ..parquet.casting import Misfit, from_bare
from ..parquet.joining import matched
from ..parquet.marks import marked_types
from ..parquet.schema import Schema, schema_of
from ..protocols import Reader, Split
from ..text.scanner import Scanned, Scanner
from .known_types import KnownTypes
from .text_part import Decoder, TextPart


@dataclass(frozen=True, kw_only=True)
class CsvPart(TextPart):
    columns: tuple[TextColumn, ...]
    #: Once it is surveyed: as in `Conversion`.
    readings: tuple[int, ...] = ()
    empty_strings: int = 0
    has_nans: bool = False

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def survey(self, context: Context, split: Split) -> Reader:
        every_column = range(len(self.columns))
        budget = ParquetBudget(context.memory)
        builder = SurveyingKeyBuilder(self.table, list(self.columns), every_column, 0, budget)
        return SurveyingReader(self.reader(context, split, builder), builder)

    def scanner(self) -> Scanner:
        return Splitter(self.table, range(len(self.columns))).scanner

    def decoder(self, columns: Sequence[int]) -> Decoder:
        return self._decoder(self.columns, self.readings, marked_types(schema_of(self.own)), columns)

    def verbatim_decoder(self, kinds: dict[int, Any], keeps_nulls: bool) -> Decoder:
        columns = [replace(column, key_reading=None) for column in self.columns]
        return self._decoder(columns, [TEXT] * len(columns), [pa.string()] * len(columns), list(kinds))

    def _decoder(
        self, columns: Sequence[TextColumn], readings: Sequence[int], kinds: list[Any], wanted: Sequence[int]
    ) -> Decoder:
        pairs = zip(readings, kinds, strict=True)
        parsed = [pa.string() if reading == TEXT else parsed_type(kind) for reading, kind in pairs]
        schema = Schema.of_arrow(pa.schema(zip(self.names, parsed, strict=True)))
        converter = Converter(
            self.table, columns, readings, schema, self.empty_strings, self.has_nans, set(wanted)
        )

        def decode(scanned: Scanned) -> dict[int, Any]:
            try:
                arrays = converter.arrays(scanned)
            except Unconvertible as problem:
                raise Misfit(str(problem)) from None
            return {at: _typed(arrays[at], parsed[at], kinds[at], columns[at].name) for at in wanted}

        return decode


def _typed(bare: Any, parsed: Any, kind: Any, name: str) -> Any:
    if parsed != pa.string() or kind == pa.string():
        return from_bare(bare, parsed)
    nulls = nulls_of(bare)
    texts = spans_of(bare, pad=True)
    return field_array(texts, texts.starts > texts.ends if nulls is None else nulls, kind, name)


def prepared(column: TextColumn, known: KnownTypes, decimal: str | None) -> TextColumn:
    """Returns a column whose survey will also tell whether it fits the type that is known for it."""
    kind = known.type_of(column.name)
    if kind is None or (column.dtype and not known.are_fixed):
        return column
    dtype = dtype_of(kind, column.pattern)
    readings = tuple(conversion_readings(dtype, decimal, None, column.comma_separated))
    if known.are_fixed:
        must_fit = bool(readings)
        return replace(
            column, readings=readings, dtype=dtype, must_fit=must_fit, unnamed=False, in_schema=True
        )
    return replace(column, readings=tuple(dict.fromkeys([*column.readings, *readings])))


def with_key_readings(part: CsvPart) -> CsvPart:
    """Returns a part whose key columns will be stored as they are sorted, or else as text."""
    readings = {key.column: key.reading for key in part.table.keys if key.reading > TEXT}
    columns = (replace(column, key_reading=readings.get(at)) for at, column in enumerate(part.columns))
    return replace(part, columns=tuple(columns))


def with_types(
    parts: Mapping[int, CsvPart], statistics: Mapping[int, Sequence[bytes]], known: KnownTypes
) -> dict[int, CsvPart]:
    """Returns the parts with their columns' types. A column of one name gets one type in all of them."""
    surveys = {
        number: [msgspec.msgpack.decode(one, type=SurveyStatistics) for one in statistics[number]]
        for number in parts
    }
    names: list[str] = []
    places = {}
    firsts: dict[int | None, TextColumn] = {}
    summaries: dict[int | None, list[ColumnSummary]] = defaultdict(list)
    for number, part in parts.items():
        refuse_escapes([survey.backslashes for survey in surveys[number]], part.table.dialect)
        names += [name for name, at in zip(part.names, matched(part.names, names), strict=True) if at is None]
        places[number] = matched(part.names, names)
        for own, place in enumerate(places[number]):
            firsts.setdefault(place, part.columns[own])
            summaries[place] += [survey.columns[own] for survey in surveys[number]]
    chosen = {place: _chosen(column, summaries[place], known) for place, column in firsts.items()}

    typed = {}
    for number, part in parts.items():
        field_kinds = all_field_kinds(len(part.columns), surveys[number])
        columns = without_padding_columns(part.columns, field_kinds)
        readings, kinds = zip(*(chosen[place] for place in places[number][: len(columns)]), strict=True)
        typed[number] = replace(
            part,
            columns=tuple(columns),
            own=Schema.of_arrow(pa.schema(zip(part.names, kinds, strict=False))).footer,
            readings=readings,
            empty_strings=empty_string_kinds(part.table, field_kinds, readings),
            has_nans=known.are_fixed or has_nans(field_kinds),
        )
    return typed


def _chosen(column: TextColumn, splits: Sequence[ColumnSummary], known: KnownTypes) -> tuple[int, Any]:
    """Returns a column's reading and type: the known type if the values fit it, or else their own."""
    summaries = merged_summaries(column, splits)
    kind = known.type_of(column.name)
    if column.in_schema:
        return reading_and_type(column, summaries)[0], kind
    if kind is not None and not column.dtype:
        # A column with no readings was not surveyed, since the output does not need it.
        if parsed_type(kind) is None or not column.readings:
            return TEXT, pa.string() if kind == pa.binary() else kind
        sure = {
            reading: one
            for reading, one in summaries.items()
            if not reading & NUMBERS or is_safe_guess(reading, one.traits, column.decimal_given, False)
        }
        for wide in with_wider_decimal(kind, sure.values()):
            holding = {reading: one for reading, one in sure.items() if holds_unchanged(wide, reading, one)}
            reading, _ = reading_and_type(replace(column, dtype=dtype_of(wide)), holding)
            if reading != TEXT:
                return reading, wide
    return reading_and_type(column, summaries)
