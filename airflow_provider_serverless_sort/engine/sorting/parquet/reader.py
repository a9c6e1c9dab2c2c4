"""Reads one split of a Parquet input."""

from collections.abc import Iterator
from itertools import groupby

from ...batch import Batch
from ...execution import Context
from ...records.parquet.keys import encode_keys
from ...records.parquet.reading import StoredFile
from ...records.parquet.rows import RowCodec
from ..formats import Split, SplitReport
from .source import ParquetInput


class ParquetReader:
    def __init__(self, context: Context, source: ParquetInput, split: Split) -> None:
        self._context, self._source, self._split = context, source, split

    def __iter__(self) -> Iterator[Batch]:
        context, source, start, end = self._context, self._source, self._split.start, self._split.end
        keys, codec = source.layout.order, RowCodec(source.layout.schema.bare)
        store_of = context.output_store if source.as_output else context.input_store
        memory, row = min(source.chunk, context.memory // 8), start
        wanted = (
            group for group in source.groups() if max(start, group.start) < min(end, group.start + group.rows)
        )
        for entry, groups in groupby(wanted, lambda group: group.entry):
            file = StoredFile(store_of(entry.path), entry)
            for group in groups:
                first, last = row - group.start, min(end - group.start, group.rows)
                for columns in file.batches(group.number, memory, None, first, last):
                    records = codec.encode(columns)
                    key_columns = [columns[key.column] for key in keys]
                    yield Batch(encode_keys(keys, key_columns, source.unique), records, row, numbered=True)
                    row += len(records)
                    context.progress((row - start) / (end - start))

    def report(self) -> SplitReport:
        return SplitReport(self._split.start, self._split.end, self._split.end - self._split.start)
