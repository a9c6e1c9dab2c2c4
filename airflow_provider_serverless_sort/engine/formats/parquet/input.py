"""Parquet files as an input. A position is a row's number, counted through all the files."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import msgspec

from ...execution import Context, Job
from ...options import SortOptions
from ...shuffle.boundaries import Sample
from ...storage import Entry
from ..conversion.input import CsvForParquet
from ..protocols import Reader, Split, SplitReport
from .layout import FileLayout

#: A split moves to the edge of a row group if that changes its size by less than this share.
_SNAP = 1 / 32


@dataclass(frozen=True)
class Group:
    """A row group of one of the files."""

    entry: Entry
    number: int
    start: int
    rows: int


@dataclass(frozen=True)
class File:
    entry: Entry
    start: int
    group_rows: tuple[int, ...]


class ParquetInput(msgspec.Struct, frozen=True, tag=True):
    files: tuple[File, ...]
    #: The schema that fits all the files, the keys as its `order`, and the first file's codec.
    layout: FileLayout
    #: How many leading keys `unique_by` names.
    unique: int
    #: The mean size of a record, as far as the footers and the first rows tell.
    record_size: float
    #: Whether the first key's statistics allow that every row group is a fair sample of the whole.
    mixed: bool
    #: Bytes to fetch at a time.
    chunk: int
    #: Whether the files are read with the output's credentials.
    as_output: bool
    #: Bytes of a mapper's memory for reading. What exceeds `ParquetBudget.reader` is taken from its runs.
    reader_memory: int

    @property
    def estimated_rows(self) -> int:
        return self.files[-1].start + sum(self.files[-1].group_rows)

    @property
    def size(self) -> int:
        return round(self.estimated_rows * self.record_size)

    def groups(self) -> Iterator[Group]:
        """Those that have rows."""
        for file in self.files:
            starts = accumulate(file.group_rows, initial=file.start)
            for number, (rows, start) in enumerate(zip(file.group_rows, starts, strict=False)):
                if rows:
                    yield Group(file.entry, number, start, rows)

    def splits(self, count: int) -> list[Split]:
        rows = self.estimated_rows
        starts = [0, *(group.start for group in self.groups()), rows]

        def snapped(row: int) -> int:
            after = bisect.bisect_left(starts, row, 1)
            nearest = min(starts[after - 1 : after + 1], key=lambda start: abs(start - row))
            return nearest if abs(nearest - row) <= _SNAP * rows / count else row

        edges = [snapped(rows * index // count) for index in range(count + 1)]
        return [Split(start, end, exact=True) for start, end in pairwise(edges)]

    def sample(self, job: Job, reads: int, options: SortOptions | None) -> tuple["ParquetInput", Sample]:
        from .sampling import draw

        return self, draw(job, self, reads)

    def read(self, context: Context, split: Split) -> Reader:
        from .split_reader import ParquetReader

        return ParquetReader(context, self, split)

    def review(self, job: Job, reports: Sequence[SplitReport], options: SortOptions) -> "ParquetInput":
        return self

    def read_like(self, other: object) -> None:
        return None

    def change_from(self, original: object) -> str | None:
        """How the columns differ from those of an input that this should be the result of."""
        from .schema import schema_of

        if isinstance(original, CsvForParquet) and original.conversion:
            change = schema_of(original.conversion.footer).difference(self.layout.schema)
            return change and f"{change}. Give the dtypes that the sort was given"
        return (
            original.layout.schema.difference(self.layout.schema)
            if isinstance(original, ParquetInput)
            else None
        )

    def bound(self, values: Sequence[Any]) -> bytes:
        from .bounds import KeyValues

        bound = b""
        for key, value in zip(self.layout.order, values, strict=False):
            place, exact = KeyValues(self.layout.schema, key).place(value)
            bound += place
            if not exact:
                break
        return bound

    def locate(self, job: Job, position: int) -> str:
        file = self.files[bisect.bisect_right(self.files, position, key=lambda file: file.start) - 1]
        return f"{file.entry.path}, row {position - file.start + 1}"

    def key_readings(self) -> list[str]:
        fields = [self.layout.schema.logical.field(key.column) for key in self.layout.order]
        return [
            f'Key "{field.name}": {field.type}, {"descending" if key.descending else "ascending"}.'
            for key, field in zip(self.layout.order, fields, strict=True)
        ]

    def inferred(self) -> dict[str, Any]:
        return {
            "format": "parquet",
            "compression": self.layout.codec,
            "columns": self.layout.schema.logical.names,
        }
