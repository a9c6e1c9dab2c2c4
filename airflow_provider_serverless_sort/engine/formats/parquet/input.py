"""Parquet files as an input. A position is a row's number, counted through all the files."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, takewhile
from typing import Any

from ...execution import Context, Job
from ...keys.encoding import bound_key
from ...keys.modifiers import order_in_words
from ...keys.partition_fields import PartitionField
from ...options import JobOptions
from ...shuffle.boundaries import Sample
from ...sinks import Output
from ..protocols import Input, Reader, Split, SplitReport, Target
from .budget import ParquetBudget
from .file_layout import FileLayout, KeyColumn
from .files import ParquetFiles
from .key_values import KeyValues
from .output import ParquetOutput
from .projection import project, projected_key
from .sampling import draw
from .schema import schema_of
from .split_reader import ParquetReader

#: A split moves to the edge of a row group if that changes its size by less than this share.
_SNAP = 1 / 32


@dataclass(frozen=True)
class ParquetInput(ParquetFiles, Input):
    def splits(self, count: int) -> list[Split]:
        rows = self.estimated_rows
        starts = [0, *(group.start for group in self.groups()), rows]

        def snapped(row: int) -> int:
            after = bisect.bisect_left(starts, row, 1)
            nearest = min(starts[after - 1 : after + 1], key=lambda start: abs(start - row))
            return nearest if abs(nearest - row) <= _SNAP * rows / count else row

        edges = [snapped(rows * index // count) for index in range(count + 1)]
        return [Split(start, end, exact=True) for start, end in pairwise(edges)]

    def sample(self, job: Job, reads: int, options: JobOptions | None) -> tuple[Input, Sample]:
        return self, draw(job, self, reads)

    def read(self, context: Context, split: Split) -> Reader:
        return ParquetReader(context, self, split)

    def output(self, target: Target, reports: Sequence[SplitReport], options: JobOptions) -> Output:
        # A partition's column may be missing from the records, and then has no position there.
        places = {column: place for place, column in enumerate(self.columns)}
        partitions = [replace(one, column=places.get(one.column, -1)) for one in self.partitions]
        first_key = projected_key(self.layout.order[0], self.columns)
        return ParquetOutput.of(self._records, first_key, target, options, partitions)

    @property
    def _records(self) -> FileLayout:
        # Readers order a column by its stored type, so no order is claimed from the first text key on.
        layout = replace(self.layout, order=tuple(takewhile(lambda key: not key.text, self.layout.order)))
        return project(layout, self.columns, [one.column for one in self.partitions if one.is_plain])

    @property
    def partition_fields(self) -> tuple[PartitionField, ...]:
        return tuple(one.field for one in self.partitions)

    def shuffle_memory(self, total: int) -> tuple[int, int]:
        budget = ParquetBudget(total)
        borrowed = self.reader_memory - budget.reader
        return budget.shuffle - borrowed, budget.shuffle

    @property
    def schema(self) -> bytes:
        return self._records.footer

    def schema_change(self, original: bytes) -> str | None:
        return schema_of(original).difference(self._records.schema)

    def bound(self, values: Sequence[Any]) -> bytes:
        bound = b""
        for key, value in zip(self.layout.order, values, strict=False):
            if key.text_key:
                bound += bound_key(key.text_key, value)
                continue
            place, exact = KeyValues(self.layout.schema, key).place(value)
            bound += place
            if not exact:
                break
        return bound

    def locate(self, job: Job, position: int) -> str:
        return self.place_of(position)

    def describe_keys(self) -> list[str]:
        return [self.describe_key(key) for key in self.layout.order]

    def describe_key(self, key: KeyColumn) -> str:
        field = self.layout.schema.value_field(key.column, key.members)
        return f'Key "{field.name}": {field.logical}, {order_in_words(key.descending, key.modifiers)}.'

    def describe(self) -> dict[str, Any]:
        return {
            "format": "parquet",
            "compression": self.layout.codec,
            "columns": self.layout.schema.logical.names,
        }
