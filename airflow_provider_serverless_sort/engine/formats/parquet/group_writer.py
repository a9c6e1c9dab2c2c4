"""Writing sorted columns as row groups, with their statistics and their order.

Pages are plain or dictionary-coded, in the first page format: the forms that every Parquet reader knows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...batch import Spans
from ...memory import MB
from . import footer, thrift
from .arrays import binary_of, offsets_of
from .file_layout import FileLayout, KeyColumn
from .key_values import LONGEST_LISTED
from .keys import nans_of
from .pyarrow_internals import with_dictionary

#: Without `row_group_size`, a row group ends at this many rows or bytes of values.
GROUP_ROWS, GROUP_BYTES = 2**20, 32 * MB
#: Each column of a row group has a cost to write and to read, so a wide table's may have this much of each.
_COLUMN_BYTES = 64 * 1024

#: PyArrow 23 and later end a page at 20,000 rows unless told otherwise. Earlier ones have no such setting.
_PAGE_ROWS = {"max_rows_per_page": 2**17} if pa.cpp_version_info.major >= 23 else {}
_TRIAL_ROWS = 8192
_SHORT_ARRAY = 4096
#: PyArrow copies a column's least and greatest string several times, and then drops those over 4 KB.
_LONGEST_WITH_STATISTICS = MB // 4
# PageHeader.dictionary_page_header and its num_values
_DICTIONARY_HEADER, _ENTRIES = 7, 1


class GroupWriter:
    """Writes one file's pages and gathers their footer, whose offsets allow for the file's first 4 bytes."""

    def __init__(
        self,
        layout: FileLayout,
        write: Callable[[memoryview], object],
        memory: int,
        edge_key: KeyColumn | None,
    ) -> None:
        self._layout = layout
        self._write = write
        self._edge_key = edge_key
        self._most_rows = layout.row_group_size or GROUP_ROWS
        usual_bytes = max(GROUP_BYTES, _COLUMN_BYTES * len(layout.schema.leaves))
        self._most_bytes = memory if layout.row_group_size else min(memory, usual_bytes)
        self._pending: list[Any] = []
        self._pending_rows = self._pending_bytes = 0
        self._dictionaries: list[str] | None = None
        self._groups: list[bytes] = []
        #: What has been written so far.
        self.size = self.rows = 0
        #: Each row group's first and last value of `edge_key`, as arrays.
        self.edges: list[tuple[Any, Any]] = []

    def add(self, columns: Sequence[Any]) -> None:
        batch = pa.RecordBatch.from_arrays(list(columns), schema=self._layout.schema.bare)
        row_bytes = batch.get_total_buffer_size() / max(len(batch), 1)
        done = 0
        while done < len(batch):
            room = self._most_rows - self._pending_rows
            # A slice takes time for each column.
            head = batch.slice(done, room) if done or room < len(batch) else batch
            done += len(head)
            self._hold(head)
            self._pending_rows += len(head)
            self._pending_bytes += round(row_bytes * len(head))
            if self._pending_rows == self._most_rows or self._pending_bytes >= self._most_bytes:
                self.end_group()

    def _hold(self, batch: Any) -> None:
        """Each array has an overhead, so the short batches of a wide table are joined."""
        last = self._pending[-1:]
        short = _SHORT_ARRAY * batch.num_columns
        if last and max(last[0].get_total_buffer_size(), batch.get_total_buffer_size()) < short:
            batch = pa.concat_batches([self._pending.pop(), batch])
        self._pending.append(batch)

    def end_group(self) -> None:
        if not self._pending:
            return
        table = pa.Table.from_batches(self._pending)
        if key := self._edge_key:
            first = key.values(self._pending[0].column(key.column)[:1])
            last = key.values(self._pending[-1].column(key.column)[-1:])
            self.edges.append((_edge(first), _edge(last)))
        self._pending = []
        self._pending_rows = self._pending_bytes = 0
        if self._dictionaries is None:
            self._dictionaries = _repetitive_leaves(table) + [
                table.field(n).name for n in self._layout.categories
            ]
        for column, values in self._layout.categories.items():
            coded = with_dictionary(table.column(column), binary_of(Spans.of(values)))
            table = table.set_column(column, table.field(column).with_type(coded.type), coded)
        pages, written = footer.split(memoryview(self._encoded(table, self._dictionaries)))
        (group,) = written[footer.ROW_GROUPS]
        schema = self._layout.schema
        for number, leaf in enumerate(schema.leaves):
            footer.label(group, number, leaf.path, leaf.int96, leaf.has_statistics)
        footer.declare_order(group, self._order_of(table))
        footer.shift(group, self.size)
        self._write(pages)
        self._groups.append(thrift.encode(group))
        self.size += len(pages)
        self.rows += len(table)

    def pending_size(self) -> int:
        """Estimates the bytes that the rows not yet written would take as a row group."""
        table = pa.Table.from_batches(self._pending)
        return len(footer.split(memoryview(self._encoded(table, _repetitive_leaves(table))))[0])

    def _order_of(self, table: Any) -> list[tuple[int, bool, bool]]:
        """Readers order text by its bytes and disagree on NaN, so the claim ends before such a key."""
        order: dict[int, tuple[int, bool, bool]] = {}
        for key in self._layout.order:
            chunks = key.values(table.column(key.column)).chunks
            if key.modifiers.collates or any(nans_of(chunk) is not None for chunk in chunks):
                break
            leaf = self._layout.schema.value_field(key.column, key.members).leaf
            order.setdefault(leaf, (leaf, key.descending, key.modifiers.nulls_first))
        return list(order.values())

    def _encoded(self, table: Any, dictionaries: list[str]) -> Any:
        sink = pa.BufferOutputStream()
        longest = [max(map(_longest_value, column.chunks), default=0) for column in table.columns]
        # PyArrow looks at a page's size only after each batch of values.
        row_bytes = max(table.get_total_buffer_size() // max(len(table), 1), max(longest) // 4, 1)
        pq.write_table(
            table,
            sink,
            row_group_size=max(len(table), 1),
            use_dictionary=dictionaries,
            compression=self._layout.codec,
            compression_level=self._levels(dictionaries),
            data_page_version="1.0",
            write_batch_size=max(1, min(4096, MB // row_bytes)),
            write_statistics=self._with_statistics(longest),
            store_schema=False,
            store_decimal_as_integer=self._layout.schema.decimals_are_integers,
            **_PAGE_ROWS,
        )
        return sink.getvalue()

    def _with_statistics(self, longest: list[int]) -> bool | list[str]:
        if max(longest) <= _LONGEST_WITH_STATISTICS:
            return True
        schema = self._layout.schema
        flat = [leaf.column for leaf in schema.leaves if leaf.flat]
        return [schema.bare.names[column] for column in flat if longest[column] <= _LONGEST_WITH_STATISTICS]

    def _levels(self, dictionaries: list[str]) -> dict[str, int] | int | None:
        """zstd's level -1 is its level 1 without entropy coding, which gains nothing on plain doubles."""
        if self._layout.codec == "gzip":
            return 6
        if self._layout.codec != "zstd":
            return None
        doubles = (column.name for column in self._layout.schema.bare if pa.types.is_float64(column.type))
        return {name: -1 for name in doubles if name not in dictionaries}

    def finish(self) -> bytes:
        """Writes the last row group, and returns the footer."""
        self.end_group()
        empty = pa.Table.from_batches([], self._layout.schema.bare)
        written = footer.split(memoryview(self._encoded(empty, [])))[1]
        return footer.with_groups(self._layout.schema.as_written(written), self._groups, self.rows)


def _longest_value(array: Any) -> int:
    """The length of the longest string in an array or within its lists and structs."""
    if pa.types.is_binary(array.type):
        return int(np.diff(offsets_of(array)).max(initial=0))
    if pa.types.is_list(array.type):
        return _longest_value(array.values)
    if pa.types.is_struct(array.type):
        return max(_longest_value(array.field(number)) for number in range(array.type.num_fields))
    return 0


def _edge(value: Any) -> Any:
    """A copy of an array of one value. Of a long string, just enough to show that no manifest lists it."""
    if pa.types.is_binary(value.type) and _longest_value(value) > LONGEST_LISTED:
        return binary_of(Spans.of([bytes(LONGEST_LISTED + 1)]))
    return pa.concat_arrays([value])


def _repetitive_leaves(table: Any) -> list[str]:
    """The paths of the columns whose values repeat enough to repay a dictionary, by a trial on some rows."""
    trial = table[len(table) // 4 :][:_TRIAL_ROWS]
    sink = pa.BufferOutputStream()
    trial = trial[: max(1, 2 * MB * len(table) // max(table.get_total_buffer_size(), 1))]
    pq.write_table(trial, sink, compression="none", write_statistics=False, store_schema=False)
    file = sink.getvalue()
    group = pq.read_metadata(pa.BufferReader(file)).row_group(0)
    paths = []
    for chunk in map(group.column, range(group.num_columns)):
        if chunk.has_dictionary_page:
            header = thrift.decode(file[chunk.dictionary_page_offset :][:64].to_pybytes())
            if header[_DICTIONARY_HEADER][_ENTRIES] <= 0.6 * chunk.num_values:
                paths.append(chunk.path_in_schema)
    return paths
