"""Inspecting Parquet files: one schema for all of them, their row groups, and the keys."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ...errors import DataError, UsageError
from ...execution import Job
from ...records.columns import find_column, shown
from ...records.parquet.footer import BYTES, CODEC_NAMES, FIXED_BYTES
from ...records.parquet.layout import CODECS, FileLayout, KeyColumn
from ...records.parquet.reading import StoredFile
from ...records.parquet.rows import RowCodec
from ...records.parquet.schema import TYPE, Leaf, Schema
from ...storage import Entry, Store, open_store
from ..options import MB, SortOptions, dtype_kind
from .source import File, ParquetInput
from .text_keys import text_keys, without_text_keys

_MOST_CATEGORIES = 2**15


@dataclass(frozen=True)
class _Summary:
    schema: Schema
    group_rows: tuple[int, ...]
    #: The size of its pages, decompressed.
    unpacked: int
    #: The least and greatest value of the first key, for each row group that tells them.
    ranges: list[tuple[Any, Any]]


def store_finder(job: Job, as_output: bool) -> Callable[[str], Store]:
    access = job.environment.output_access if as_output else job.environment.input_access
    return lambda path: open_store(path, access)


def inspect_parquet(job: Job, entries: list[Entry], options: SortOptions, as_output: bool) -> ParquetInput:
    store_of = store_finder(job, as_output)
    store = store_of(entries[0].path)
    first = StoredFile(store, entries[0])
    keys = _keys(first.schema, entries[0].path, options, as_output)

    def summarise(entry: Entry) -> _Summary:
        file = first if entry is entries[0] else StoredFile(store_of(entry.path), entry)
        if file.schema != first.schema and (difference := first.schema.difference(file.schema)):
            raise DataError(f"{entry.path} does not match {entries[0].path}: {difference}.")
        return _summary(file, keys[0].column)

    summaries = store.each(summarise, entries) if store.remote else list(map(summarise, entries))
    schema, files, rows = first.schema, [], 0
    for entry, summary in zip(entries, summaries, strict=True):
        schema = schema.widened(summary.schema)
        files.append(File(entry, rows, summary.group_rows))
        rows += sum(summary.group_rows)

    lead = next((file.entry for file in files if any(file.group_rows)), entries[0])
    filled = first if lead is entries[0] else StoredFile(store_of(lead.path), lead)
    group = next((number for number, count in enumerate(filled.group_rows) if count), None)
    footer = without_text_keys(schema).footer
    if group is None:
        layout, record_size = FileLayout(footer, keys, CODECS[0]), 1.0
    else:
        layout = FileLayout(
            footer, keys, _codec(filled, group), categories=_categories(filled, group, schema)
        )
        record_size = _record_size(filled, group, sum(one.unpacked for one in summaries) / rows)
    ranges = [extremes for summary in summaries for extremes in summary.ranges]
    mixed = not ranges or max(low for low, _ in ranges) <= min(high for _, high in ranges)
    chunk = int(options.granularity * MB)
    return ParquetInput(tuple(files), layout, len(options.unique_by), record_size, mixed, chunk, as_output)


def _keys(schema: Schema, path: str, options: SortOptions, as_output: bool) -> tuple[KeyColumn, ...]:
    """A result that is being checked may have been converted from CSV, with options that speak of that."""
    keys, sorted_as = [], text_keys(schema, path) if as_output else {}
    names = schema.logical.names
    for name, descending in options.order:
        column = find_column(name, names, path)
        leaf = schema.leaves[schema.first_leaf(column)]
        if not leaf.flat:
            kind = schema.logical.types[column]
            raise DataError(
                f"Column {shown(name)} of {path} is {kind}. A key must be a column of single values."
            )
        keys.append(KeyColumn(column, descending, leaf.int96, sorted_as.get(column)))
    for name, dtype in {} if as_output else options.dtypes.items():
        kind = schema.stored_type(find_column(name, names, path))
        if dtype_kind(dtype) != _kind_of(kind):
            raise UsageError(
                f"Column {shown(name)} of {path} is {kind}, and dtypes cannot change a Parquet type."
            )
    return tuple(keys)


def _kind_of(kind: Any) -> str:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    return "datetime" if pa.types.is_temporal(kind) else "text"


def _summary(file: StoredFile, key: int) -> _Summary:
    number = file.schema.first_leaf(key)
    leaf, kind = file.schema.leaves[number], file.schema.bare.types[key]
    extremes = [] if leaf.int96 else file.contents.extremes(number)
    ranges = [(_comparable(low, leaf, kind), _comparable(high, leaf, kind)) for low, high in extremes]
    unpacked = int(file.contents.chunks["unpacked"].sum(dtype=float))
    return _Summary(file.schema, tuple(file.group_rows), unpacked, ranges)


def _comparable(value: bytes, leaf: Leaf, kind: Any) -> bytes | int:
    """A plainly encoded statistic of any length, as something that orders as the column's values do."""
    stored_as_bytes = leaf.element[TYPE] in (BYTES, FIXED_BYTES)
    if pa.types.is_floating(kind):
        bits, sign = int.from_bytes(value, "little"), 1 << kind.bit_width - 1
        return sign - bits if bits >= sign else bits
    if stored_as_bytes and pa.types.is_decimal(kind):
        return int.from_bytes(value, "big", signed=True)
    if stored_as_bytes:
        return value
    return int.from_bytes(value, "little", signed=not pa.types.is_unsigned_integer(kind))


def _codec(file: StoredFile, group: int) -> str:
    """That of the largest column. PyArrow reads Hadoop's LZ4, but writes only the plain one."""
    chunks = file.chunks(group)
    return CODEC_NAMES.get(int(chunks["codec"][chunks["stored"].argmax()]), "lz4")


def _categories(file: StoredFile, group: int, schema: Schema) -> dict[int, list[bytes]]:
    coded = [
        column
        for column, (kind, bare) in enumerate(zip(schema.logical.types, schema.bare.types, strict=True))
        if pa.types.is_dictionary(kind) and pa.types.is_binary(bare)
    ]
    found = {column: file.categories(column, group) for column in coded}
    return {
        column: values.to_pylist() for column, values in found.items() if 0 < len(values) <= _MOST_CATEGORIES
    }


def _record_size(file: StoredFile, group: int, unpacked: float) -> float:
    codec = RowCodec(file.schema.bare)
    if codec.fixed:
        return codec.head
    records = codec.encode(next(file.batches(group, MB)))
    return max(records.extent / len(records), unpacked)
