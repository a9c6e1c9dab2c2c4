"""Inspecting Parquet files: one schema for all of them, their row groups, and the keys."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import DataError, UsageError
from ...execution import Job
from ...keys.columns import find_column, shown
from ...keys.dtypes import parse_dtype
from ...memory import MB
from ...options import JobOptions
from ...storage import Entry
from ..protocols import Files, Role
from .budget import ParquetBudget
from .file_layout import CODECS, FileLayout, KeyColumn
from .files import File
from .footer import BYTES, CODEC_NAMES, FIXED_BYTES
from .input import ParquetInput
from .rows import RowCodec
from .schema import TYPE, Leaf, Schema
from .stored_file import ReadLimits, StoredFile, TooLarge, naming_memory
from .text_keys import text_keys, without_text_keys

_MOST_CATEGORIES = 2**15


@dataclass(frozen=True)
class _Summary:
    schema: Schema
    group_rows: tuple[int, ...]
    #: The size of its pages, decompressed, or of its strings where the footer says that they are larger.
    unpacked: int
    #: The least and greatest value of the first key, for each row group that tells them.
    ranges: list[tuple[Any, Any]]
    #: See `StoredFile.heaviest_group`.
    heaviest: tuple[float, int]


def inspect_parquet(job: Job, given: Files, options: JobOptions) -> ParquetInput:
    budget = ParquetBudget(job.limits.memory)
    budget.require_arrow()
    entries, store_of = given.entries, given.role.stores(job.environment)
    store = store_of(entries[0].path)
    first = StoredFile(store, entries[0])
    keys = _keys(first.schema, entries[0].path, options, given.role)

    def opened(entry: Entry) -> StoredFile:
        return first if entry is entries[0] else StoredFile(store_of(entry.path), entry)

    def summarise(entry: Entry) -> _Summary:
        file = opened(entry)
        if file.schema != first.schema and (difference := first.schema.difference(file.schema)):
            raise DataError(f"{entry.path} does not match {entries[0].path}: {difference}.")
        return _summary(file, keys[0].column)

    summaries = list(store.overlap(summarise, entries))
    schema, files, rows = first.schema, [], 0
    for entry, summary in zip(entries, summaries, strict=True):
        schema = schema.widened(summary.schema)
        files.append(File(entry, rows, summary.group_rows))
        rows += sum(summary.group_rows)

    limits = ReadLimits(budget.reader, int(options.granularity * MB))
    if rows:
        entry, summary = max(zip(entries, summaries, strict=True), key=lambda pair: pair[1].heaviest[0])
        limits = _read_limits(opened(entry), summary.heaviest[1], budget, limits.fetch)
    lead = next((file.entry for file in files if any(file.group_rows)), entries[0])
    filled = opened(lead)
    group = next((number for number, count in enumerate(filled.group_rows) if count), None)
    footer = without_text_keys(schema).footer
    if group is None:
        layout, record_size = FileLayout(footer, keys, CODECS[0]), 1.0
    else:
        with naming_memory(budget):
            first_rows = next(filled.batches(group, ReadLimits(limits.memory, MB)))
        record_size = _record_size(filled.schema, first_rows, sum(one.unpacked for one in summaries) / rows)
        categories = _categories(filled, group, schema, budget)
        layout = FileLayout(footer, keys, _codec(filled, group), categories=categories)
    ranges = [extremes for summary in summaries for extremes in summary.ranges]
    mixed = not ranges or max(low for low, _ in ranges) <= min(high for _, high in ranges)
    unique = len(options.unique_by)
    return ParquetInput(
        tuple(files), layout, unique, record_size, mixed, limits.fetch, given.role, limits.memory
    )


def _read_limits(file: StoredFile, group: int, budget: ParquetBudget, chunk: int) -> ReadLimits:
    """The usual share if the heaviest row group leaves room to spare in it. Otherwise the largest share,
    with smaller reads, which leave more of it for pages."""
    with contextlib.suppress(TooLarge):
        file.check_memory(group, ReadLimits(budget.reader * 3 // 4, chunk))
        return ReadLimits(budget.reader, chunk)
    limits = ReadLimits(budget.largest_reader, min(chunk, budget.largest_reader // 32))
    with naming_memory(budget, lambda budget: budget.largest_reader):
        file.check_memory(group, limits)
    return limits


def _keys(schema: Schema, path: str, options: JobOptions, role: Role) -> tuple[KeyColumn, ...]:
    """A result may have been converted from CSV. Its `dtypes` then describe that file, and its metadata says
    which string columns were sorted as numbers or dates."""
    keys, sorted_as = [], text_keys(schema, path) if role is Role.RESULT else {}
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
    for name, dtype in options.dtypes.items() if role is Role.INPUT else ():
        kind = schema.stored_type(find_column(name, names, path))
        if (pinned := parse_dtype(dtype)).pattern or pinned.kind != _kind_of(kind):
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
    chunks = file.contents.chunks
    unpacked = int(np.maximum(chunks["unpacked"], chunks["string_bytes"]).sum(dtype=float))
    return _Summary(file.schema, tuple(file.group_rows), unpacked, ranges, file.heaviest_group())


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
    chunks = file.contents.chunks[group]
    return CODEC_NAMES.get(int(chunks["codec"][chunks["stored"].argmax()]), "lz4")


def _categories(
    file: StoredFile, group: int, schema: Schema, budget: ParquetBudget
) -> dict[int, list[bytes]]:
    coded = [
        column
        for column, (kind, bare) in enumerate(zip(schema.logical.types, schema.bare.types, strict=True))
        if pa.types.is_dictionary(kind) and pa.types.is_binary(bare)
    ]
    dictionaries = ((column, file.categories(column, group)) for column in coded)
    found = {column: values for column, values in dictionaries if 0 < len(values) <= _MOST_CATEGORIES}
    # Every row group that is written holds them all, as it holds a row.
    if (size := sum(values.nbytes for values in found.values())) > budget.longest_row:
        raise budget.long_row(f"{file.entry.path}: the categories of its columns take", size)
    return {column: values.to_pylist() for column, values in found.items()}


def _record_size(schema: Schema, first_rows: list[Any], unpacked: float) -> float:
    codec = RowCodec(schema.bare)
    if codec.fixed:
        return codec.head
    records = codec.encode(first_rows)
    return max(records.extent / len(records), unpacked)
