"""Inspecting Parquet files: one schema for all of them, their row groups, and the keys."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import DataError, UsageError
from ...execution import Job
from ...keys.columns import find_column, loose, shown, unknown_column
from ...keys.dtypes import parse_dtype
from ...keys.modifiers import KeySpec
from ...memory import MB
from ...options import JobOptions
from ...storage import Entry
from ...storage.partitions import FolderValues
from ..protocols import Files, Role
from .budget import ParquetBudget
from .categories import read_categories
from .file_layout import CODECS, FileLayout, KeyColumn
from .files import File
from .footer import BYTES, CODEC_NAMES, FIXED_BYTES
from .input import ParquetInput
from .joined_file import JoinedFile
from .joining import FileSchema
from .rows import RowCodec
from .schema import TYPE, Leaf, Schema
from .stored_file import ReadLimits, StoredFile, TooLarge, naming_memory
from .table import Member, join_files
from .text_keys import text_keys, without_text_keys


@dataclass(frozen=True)
class _Summary:
    member: Member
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
    entries = given.entries
    store_of = given.role.stores(job.environment)
    store = store_of(entries[0].path)
    first = StoredFile(store, entries[0])

    def opened(entry: Entry) -> StoredFile:
        return first if entry is entries[0] else StoredFile(store_of(entry.path), entry)

    def summarise(number: int) -> _Summary:
        return _summary(opened(entries[number]), given.folder_values[number], options.order[0][0])

    summaries = list(store.overlap(summarise, range(len(entries))))
    table = join_files([summary.member for summary in summaries], options.dtypes)
    keys = _keys(table.schema, entries[0].path, options, given.role)
    files = []
    rows = 0
    for entry, supplied, summary in zip(entries, table.supplied, summaries, strict=True):
        files.append(File(entry, supplied, rows, summary.group_rows))
        rows += summary.member.rows
    # Every row group that is written holds all the categories, as it holds a row.
    if (
        size := sum(len(value) for values in table.categories.values() for value in values)
    ) > budget.longest_row:
        raise budget.long_row(f"{entries[0].path}: the categories of its columns take", size)

    limits = ReadLimits(budget.reader, int(options.granularity * MB))
    layout = FileLayout(without_text_keys(table.schema).footer, keys, CODECS[0], categories=table.categories)
    record_size = 1.0
    if rows:
        entry, summary = max(zip(entries, summaries, strict=True), key=lambda pair: pair[1].heaviest[0])
        limits = _read_limits(opened(entry), summary.heaviest[1], budget, limits.fetch)
        lead = next(file for file in files if any(file.group_rows))
        filled = JoinedFile(opened(lead.entry), lead.supplied, table.schema)
        group = next(number for number, count in enumerate(lead.group_rows) if count)
        with naming_memory(budget):
            first_rows = next(
                filled.batches(group, ReadLimits(limits.memory, MB), range(len(table.schema.bare)))
            )
        record_size = _record_size(table.schema, first_rows, sum(one.unpacked for one in summaries) / rows)
        layout = replace(layout, codec=_codec(filled.stored, group))
    unique = len(options.unique_by)
    return ParquetInput(
        tuple(files),
        layout,
        unique,
        record_size,
        _is_mixed(summaries),
        limits.fetch,
        given.role,
        limits.memory,
    )


def _is_mixed(summaries: Sequence[_Summary]) -> bool:
    """See `ParquetFiles.mixed`. Files in different partitions, or with different columns, are not."""
    first = summaries[0].member
    for member in (summary.member for summary in summaries):
        is_alike = member.file.schema.spellings == first.file.schema.spellings
        is_alike &= member.file.schema.logical.names == first.file.schema.logical.names
        if not is_alike or member.folder_values != first.folder_values:
            return False
    ranges = [extremes for summary in summaries for extremes in summary.ranges]
    return not ranges or max(low for low, _ in ranges) <= min(high for _, high in ranges)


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
    for name, descending, modifiers in _key_specs(schema, options):
        column, members = _find_key(name, schema, path)
        field = schema.value_field(column, members)
        if field.bare.num_fields:
            example = (
                f', such as "{field.name}.{field.stored.names[0]}"'
                if pa.types.is_struct(field.stored)
                else ""
            )
            raise DataError(
                f"Column {shown(name)} of {path} is {field.logical}. A key must be a column of single "
                f"values{example}."
            )
        int96 = schema.leaves[field.leaf].int96
        if modifiers.collates and not pa.types.is_binary(field.bare):
            raise UsageError(
                f"Column {shown(name)} of {path} is {field.logical}, and nocase and natural compare text. "
                "Leave them out of this key."
            )
        text = None if modifiers.collates else sorted_as.get(column)
        keys.append(KeyColumn(column, descending, int96, text, members, modifiers))
    for name, dtype in options.dtypes.items() if role is Role.INPUT else ():
        kind = schema.value_field(*_find_key(name, schema, path)).stored
        if (pinned := parse_dtype(dtype)).pattern or pinned.kind != _kind_of(kind):
            raise UsageError(
                f"Column {shown(name)} of {path} is {kind}, and dtypes cannot change a Parquet type."
            )
    return tuple(keys)


def _key_specs(schema: Schema, options: JobOptions) -> list[KeySpec]:
    def is_column(name: str) -> bool:
        with contextlib.suppress(DataError):
            _find_key(name, schema, "")
            return True
        return False

    return options.key_specs(is_column)


def _find_key(name: str, schema: Schema, path: str) -> tuple[int, tuple[int, ...]]:
    """Returns a column and the members of structs below it. A dot may also be part of a name."""
    names = schema.logical.names
    if "." in name and loose(name) not in map(loose, names):
        for form in (str, loose):
            for column, kind in enumerate(schema.stored_types):
                for dotted, members in _members(names[column], kind):
                    if form(dotted) == form(name):
                        return column, members
        paths = [
            dotted
            for top, kind in zip(names, schema.stored_types, strict=True)
            for dotted, _ in _members(top, kind)
        ]
        raise unknown_column(name, paths, path)
    return find_column(name, names, path), ()


def _members(name: str, kind: Any) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Yields the dotted name and the positions of a column and of every member of the structs in it."""
    yield name, ()
    for position, member in enumerate(kind if pa.types.is_struct(kind) else ()):
        for dotted, below in _members(f"{name}.{member.name}", member.type):
            yield dotted, (position, *below)


def _kind_of(kind: Any) -> str:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    return "datetime" if pa.types.is_temporal(kind) else "text"


def _summary(file: StoredFile, folder_values: FolderValues, key: str) -> _Summary:
    schema = file.schema
    ranges = []
    with contextlib.suppress(DataError):  # The key may be a column that only other files have.
        field = schema.value_field(*_find_key(key, schema, file.entry.path))
        leaf = schema.leaves[field.leaf]
        for low, high in [] if leaf.int96 or field.bare.num_fields else file.contents.extremes(field.leaf):
            ranges.append((_comparable(low, leaf, field.bare), _comparable(high, leaf, field.bare)))
    chunks = file.contents.chunks
    unpacked = int(np.maximum(chunks["unpacked"], chunks["string_bytes"]).sum(dtype=float))
    columns = FileSchema(file.entry.path, schema, file.contents.all_null_columns())
    member = Member(columns, sum(file.group_rows), folder_values, read_categories(file))
    return _Summary(member, tuple(file.group_rows), unpacked, ranges, file.heaviest_group())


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


def _record_size(schema: Schema, first_rows: list[Any], unpacked: float) -> float:
    codec = RowCodec(schema.bare)
    if codec.fixed:
        return codec.head
    records = codec.encode(first_rows)
    return max(records.extent / len(records), unpacked)
