"""Reads one split of a Parquet input."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import groupby
from typing import Any

from ...batch import Batch
from ...execution import Context
from ...memory import without_huge_pages
from ..protocols import Split, SplitReport
from .arrays import release_freed_memory
from .budget import ParquetBudget
from .files import ParquetFiles
from .joined_file import JoinedFile
from .rows import RowCodec
from .stored_file import ReadLimits, StoredFile, naming_memory


class ParquetReader:
    def __init__(self, context: Context, source: ParquetFiles, split: Split) -> None:
        self._context, self._source, self._split = context, source, split

    def __iter__(self) -> Iterator[Batch]:
        source = self._source
        budget = ParquetBudget(self._context.memory)
        keys = source.row_keys
        codec = RowCodec([source.layout.schema.bare.field(column) for column in source.columns])
        for row, columns in self.columns():
            records = codec.encode([columns[column] for column in source.columns])
            if long := budget.overlong(records):
                raise budget.long_row(f"{source.place_of(row + long.index)}: this row takes", long.size)
            yield Batch(keys.encode(columns), records, row, numbered=True)

    def columns(self) -> Iterator[tuple[int, dict[int, Any]]]:
        """Yields the position of each batch, and its bare arrays of the records' and the keys' columns."""
        budget = ParquetBudget(self._context.memory)
        is_tight = self._source.reader_memory > budget.reader
        with naming_memory(budget), without_huge_pages() if is_tight else nullcontext():
            yield from self._columns()
        release_freed_memory()  # This worker's next task may be a reducer, which needs all of it.

    def _columns(self) -> Iterator[tuple[int, dict[int, Any]]]:
        context, source, start, end = self._context, self._source, self._split.start, self._split.end
        store_of = source.role.stores_in_task(context)
        limits = ReadLimits(source.reader_memory, source.chunk)
        row = start
        wanted = (
            group for group in source.groups() if max(start, group.start) < min(end, group.start + group.rows)
        )
        needed = sorted({*source.columns, *source.row_keys.columns})
        for (entry, supplied), groups in groupby(wanted, lambda group: (group.entry, group.supplied)):
            file = JoinedFile(StoredFile(store_of(entry.path), entry), supplied, source.layout.schema)
            for group in groups:
                first, last = row - group.start, min(end - group.start, group.rows)
                for arrays in file.batches(group.number, limits, needed, first, last):
                    yield row, dict(zip(needed, arrays, strict=True))
                    row += len(arrays[0])
                    context.progress((row - start) / (end - start))

    def report(self) -> SplitReport:
        return SplitReport(self._split.start, self._split.end, self._split.end - self._split.start)
