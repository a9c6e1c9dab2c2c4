"""JSON Lines files as a part, and the types of the columns of all such parts."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import structs

from ...batch import Batch
from ...errors import DataError
from ...execution import Context
from ...keys.columns import loose
from ...keys.dtypes import Dtype
from ..conversion.splitting import Unconvertible, check_utf8
from ..json_columns.arrays import JsonConverter
from ..json_columns.shapes import MOST_COLUMNS, Shape, ShapeSurvey, merged
from ..json_columns.values import Unsplittable, Values
from ..parquet.arrays import binary_of
from ..parquet.casting import Misfit
from ..parquet.marks import marked_types
from ..parquet.schema import Schema, schema_of
from ..protocols import BadInput, BadRecord, Reader, Split, SplitReport
from ..text.scanner import Scanned, Scanner
from ..text.split_reader import TextStatistics
from ..text.table import KeyBuilder
from .known_types import KnownTypes
from .parts import StoppingReader
from .text_part import Decoder, TextPart

#: A batch has at most this many records, and about this many values and nulls.
_MOST_RECORDS, _MOST_CELLS = 2**15, 2**20


class JsonStatistics(TextStatistics):
    shape: Shape


@dataclass(frozen=True, kw_only=True)
class JsonPart(TextPart):
    #: `dtypes`, by dotted path.
    pins: dict[str, Dtype]
    #: The `loose` names of the only columns whose types matter. None stands for all.
    surveyed: frozenset[str] | None
    #: Once it is surveyed: how many values and nulls a record has, on average.
    cells: int = 1

    @property
    def shape_survey(self) -> ShapeSurvey:
        return ShapeSurvey(self.pins, self.table.null_values)

    def survey(self, context: Context, split: Split) -> Reader:
        builder = _SurveyingKeyBuilder(self)
        reader = self.reader(context, split, builder)

        def report() -> SplitReport:
            read = reader.report()
            text = structs.asdict(msgspec.msgpack.decode(read.statistics, type=TextStatistics))
            return replace(
                read, statistics=msgspec.msgpack.encode(JsonStatistics(**text, shape=builder.shape))
            )

        return StoppingReader(reader, report)

    def scanner(self) -> Scanner:
        return self.table.scanner(max(1, min(_MOST_RECORDS, _MOST_CELLS // self.cells)))

    def decoder(self, columns: Sequence[int]) -> Decoder:
        kinds = marked_types(schema_of(self.own))
        patterns = {path: pin.pattern for path, pin in self.pins.items() if pin.pattern}
        converter = JsonConverter(patterns, self.table.null_values)
        return self._decoder({column: kinds[column] for column in columns}, converter.array)

    def verbatim_decoder(self, kinds: dict[int, Any], keeps_nulls: bool) -> Decoder:
        def as_spelled(values: Values, kind: Any, path: str) -> Any:
            return binary_of(values.texts, values.kinds == 0).view(pa.string())

        return self._decoder(
            kinds, as_spelled if keeps_nulls else JsonConverter({}, self.table.null_values).array
        )

    def _decoder(self, kinds: dict[int, Any], convert: Callable[[Values, Any, str], Any]) -> Decoder:
        names = schema_of(self.own).logical.names

        def decode(scanned: Scanned) -> dict[int, Any]:
            if not kinds:
                return {}
            records = Values.of_records(scanned.records)
            try:
                members = records.members(MOST_COLUMNS)
            except Unsplittable as problem:
                raise Misfit(str(problem)) from None
            no_rows = np.empty(0, np.int64)
            arrays = {}
            for column, kind in kinds.items():
                rows, values = members.get(names[column]) or (no_rows, records.chosen(no_rows))
                arrays[column] = convert(values.spread(rows, len(records)), kind, names[column])
            return arrays

        return decode


class _SurveyingKeyBuilder(KeyBuilder):
    def __init__(self, part: JsonPart) -> None:
        super().__init__(part.table)
        self._part = part
        self.shape = Shape()

    def _is_wanted(self, name: str) -> bool:
        return self._part.surveyed is None or loose(name) in self._part.surveyed

    def batch(self, scanned: Scanned, base: int) -> Batch:
        try:
            check_utf8(scanned.records)
            self.shape.count += len(scanned.records)
            self._part.shape_survey.add_records(self.shape, scanned.records, self._is_wanted)
        except (Unconvertible, Unsplittable) as problem:
            raise BadInput(BadRecord(str(problem), base + int(scanned.records.starts[problem.row]))) from None
        return super().batch(scanned, base)


def shape_of(statistics: Sequence[bytes], file: str) -> Shape:
    shape = merged([msgspec.msgpack.decode(one, type=JsonStatistics).shape for one in statistics])
    if shape.members is None:
        raise DataError(f"The records of {file} have over {MOST_COLUMNS:,} names, too many for columns.")
    return shape


def column_types(
    part: JsonPart, shape: Shape, known: KnownTypes, elsewhere: Collection[str]
) -> dict[str, Any]:
    """A column of only nulls is of strings, unless it is among those that get their types `elsewhere`."""
    types = {}
    for name, member in (shape.members or {}).items():
        kind = known.type_of(name)
        if kind is None or not known.are_fixed:
            kind = part.shape_survey.arrow_type(member, name, kind)
            if pa.types.is_null(kind) and loose(name) not in elsewhere:
                kind = pa.string()
        types[name] = kind
    return types


def with_types(part: JsonPart, shape: Shape, types: Mapping[str, Any]) -> JsonPart:
    """`shape` is that of the part's own records."""
    own = Schema.of_arrow(pa.schema((name, types[name]) for name in shape.members or {}))
    cells = math.ceil(shape.cells(shape.count) / max(shape.count, 1))
    return replace(part, own=own.footer, cells=max(cells, len(own.leaves), 1))
