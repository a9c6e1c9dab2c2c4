"""CSV records to the columns of Parquet, in the types that a survey of the whole input chose."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...batch import Ints, Spans
from ...keys.columns import listed
from ...keys.key_kernels import TEXT
from ..parquet.arrays import binary_of
from ..parquet.parsed_fields import ParsedFields
from ..parquet.schema import Schema
from ..text.scanner import Scanned
from ..text.table import Table
from .blanks import empty_string_flags
from .column_types import TextColumn
from .splitting import Splitter, Unconvertible


class _Plan(NamedTuple):
    """How a column is converted. Columns with one plan are converted together."""

    reading: int
    pattern: str | None
    kind: Any
    bare: Any
    #: The kinds of empty field that are not null.
    empty_strings: int


class Converter:
    def __init__(
        self,
        table: Table,
        columns: Sequence[TextColumn],
        readings: Sequence[int],
        schema: Schema,
        empty_strings: int,
        has_nans: bool = False,
        wanted: Collection[int] | None = None,
    ) -> None:
        """`empty_strings` are the kinds of empty field that are not null in a column of text.

        With `wanted`, the other columns are None.
        """
        self._has_nans = has_nans
        self._dialect = table.dialect
        self.splitter = Splitter(table, range(len(columns)))
        self._columns = columns
        plans = defaultdict(list)
        described = zip(columns, readings, schema.logical.types, schema.bare.types, strict=True)
        for number, (column, reading, kind, bare) in enumerate(described):
            if wanted is not None and number not in wanted:
                continue
            pattern = None if reading == TEXT else column.pattern
            # A key that is sorted as numbers or dates has no empty strings, only missing values.
            kinds = empty_strings if column.key_reading is None else 0
            plans[_Plan(reading, pattern, kind, bare, kinds)].append(number)
        self._plans = {plan: np.array(numbers) for plan, numbers in plans.items()}

    def batches(self, records: Spans) -> Iterator[list[Any]]:
        """Yields the records as batches of bare arrays. Raises Unconvertible for one that does not fit."""
        first = 0
        for scanned in self.splitter.scans(records):
            yield self.arrays(scanned, first)
            first += len(scanned.records)

    def arrays(self, scanned: Scanned, first: int = 0) -> list[Any]:
        """Takes a scan of every column. `first` is the index that an error gives its first row."""
        count = len(scanned.records)
        arrays: list[Any] = [None] * len(self._columns)
        for plan, columns in self._plans.items():
            for group, fields in self.splitter.groups(scanned, columns, plan.pattern):
                if plan.reading == TEXT:
                    joined = self._text(scanned, fields, group, plan.empty_strings)
                else:
                    joined = self._typed(fields, group, plan, first)
                for index, number in enumerate(group.tolist()):
                    arrays[number] = joined.slice(index * count, count)
        return arrays

    def _text(self, scanned: Scanned, fields: Spans, group: Ints, empty_strings: int) -> Any:
        nulls = fields.starts == fields.ends
        if empty_strings:
            nulls &= ~empty_string_flags(self._dialect, scanned, fields, group, empty_strings)
        return binary_of(fields, nulls)

    def _typed(self, fields: Spans, group: Ints, plan: _Plan, first: int) -> Any:
        """Converts the rows from `first` on. Only records that were not surveyed can fail."""
        parsed = ParsedFields(
            fields, plan.reading, len(group), self._has_nans and pa.types.is_floating(plan.kind)
        )
        if parsed.readable:
            # These are what a number far outside the type's range raises.
            with contextlib.suppress(pa.ArrowInvalid, IndexError):
                return parsed.array(plan.kind, plan.bare)
        suspects = group if parsed.readable else group[~parsed.readable_columns]
        raise Unconvertible(
            first,
            f"from here on, a value in column {listed([self._columns[number].name for number in suspects])} "
            f"no longer fits the type {plan.kind}. Run the job again if the file has changed.",
        )
