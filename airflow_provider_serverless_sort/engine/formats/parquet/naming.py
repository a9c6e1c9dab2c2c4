"""From the names that the user gives to a Parquet table's keys, partition columns and output columns."""

import contextlib
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...errors import DataError, UsageError
from ...keys.columns import find_column, shown
from ...keys.dtypes import parse_dtype
from ...keys.modifiers import KeySpec
from ...keys.partition_fields import check_distinct
from ...options import JobOptions
from ..protocols import Role
from .fields import find_field
from .file_layout import KeyColumn, PartitionColumn
from .schema import Schema
from .text_keys import text_keys


def key_columns(schema: Schema, path: str, options: JobOptions, role: Role) -> tuple[KeyColumn, ...]:
    """A result may have been converted from CSV. Its `dtypes` then describe that file, and its metadata says
    which string columns were sorted as numbers or dates."""
    keys, sorted_as = [], text_keys(schema, path) if role is Role.RESULT else {}
    for name, descending, modifiers in key_specs(schema, options):
        column, members = find_field(name, schema, path)
        field = schema.value_field(column, members)
        if field.bare.num_fields:
            example = ""
            if pa.types.is_struct(field.stored):
                example = f', such as "{field.name}.{field.stored.names[0]}"'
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
        text = None if modifiers.collates else sorted_as.get((column, members))
        keys.append(KeyColumn(column, descending, int96, text, members, modifiers))
    for name, dtype in options.dtypes.items() if role is Role.INPUT else ():
        kind = schema.value_field(*find_field(name, schema, path)).stored
        if (pinned := parse_dtype(dtype)).pattern or pinned.kind != _kind_of(kind):
            raise UsageError(
                f"Column {shown(name)} of {path} is {kind}, and dtypes cannot change a Parquet type."
            )
    return tuple(keys)


def key_specs(schema: Schema, options: JobOptions) -> list[KeySpec]:
    def is_column(name: str) -> bool:
        with contextlib.suppress(DataError):
            find_field(name, schema, "")
            return True
        return False

    return options.key_specs(is_column)


def _kind_of(kind: Any) -> str:
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return "number"
    return "datetime" if pa.types.is_temporal(kind) else "text"


def partition_columns(
    schema: Schema, path: str, options: JobOptions, has_text: bool = False
) -> tuple[PartitionColumn, ...]:
    """A table that `has_text` files may hold times as strings. So may the result of converting one."""
    columns = []
    for given in options.partition_fields:
        column, members = find_field(given.column, schema, path)
        field = schema.value_field(column, members)
        is_time = pa.types.is_timestamp(field.stored) or pa.types.is_date(field.stored)
        is_time |= has_text and pa.types.is_string(field.stored)
        if field.bare.num_fields or (given.unit and not is_time):
            wanted = "dates or timestamps" if given.unit else "single values"
            raise DataError(
                f"Column {shown(field.name)} of {path} is {field.logical}, and partitions by {given} need a "
                f"column of {wanted}."
            )
        columns.append(PartitionColumn(replace(given, column=field.name), column, members))
    check_distinct([column.field for column in columns], schema.logical.names)
    return tuple(columns)


def output_columns(schema: Schema, path: str, options: JobOptions) -> tuple[int, ...]:
    names = schema.logical.names
    columns = tuple(find_column(name, names, path) for name in options.columns)
    if len(set(columns)) < len(columns):
        raise UsageError(f"columns cannot be {list(options.columns)}: name each column once.")
    return columns or tuple(range(len(names)))
