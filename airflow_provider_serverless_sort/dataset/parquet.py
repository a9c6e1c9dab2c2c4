"""Saving rows that are dicts as Parquet, through the sort's own encoder."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from ..engine.errors import DataError, EmptyInput, UsageError
from ..engine.execution import Context
from ..engine.formats.parquet.budget import ParquetBudget
from ..engine.formats.parquet.casting import has_forbidden_nulls, to_bare
from ..engine.formats.parquet.file_layout import FileLayout
from ..engine.formats.parquet.format import Parquet
from ..engine.formats.parquet.given_schema import schema_from_arrow
from ..engine.formats.parquet.output import ParquetOutput
from ..engine.formats.parquet.rows import RowCodec
from ..engine.formats.parquet.schema import Schema
from ..engine.formats.protocols import Files, Role
from ..engine.keys.columns import shown
from ..engine.options import JobOptions
from ..engine.sinks import ScratchFile, Sink, Written, choose_sink
from .graph import Branch, Partitions
from .memory import blocks
from .row_types import columns_of, exact_array, joined_schema, schema_of_rows
from .running import ActionJob, Options, running
from .saving import write_and_commit
from .spools import read_spools, spool


class UnsortedOutput(ParquetOutput):
    def layout(self) -> dict[str, Any]:
        return {"dataset": "parquet"}


def save_parquet(
    branches: Sequence[Branch], options: Options, path: str, arrow_schema: Any, compression: str
) -> list[str]:
    sink = choose_sink(path)
    settings = JobOptions(compression=compression)
    target = Parquet().target(path, sink.has_parts, Files([], Role.INPUT, b"", []), settings)
    schema = None if arrow_schema is None else schema_from_arrow(arrow_schema)
    with running(branches, options, sink) as action:
        ParquetBudget(action.job.limits.memory).require_arrow()
        if schema is None:
            schema, branches = _infer_schema(action, branches)
        output = UnsortedOutput.of(FileLayout(schema.footer, (), "zstd"), None, target, settings)
        return write_and_commit(action, branches, sink, output, partial(_write_rows, output))


def _infer_schema(action: ActionJob, branches: Sequence[Branch]) -> tuple[Schema, list[Branch]]:
    """Also returns the same rows, which wait in scratch so that users' functions run only once."""
    surveyed = action.stage("types", branches, _spool_and_type)
    arrow_schema = joined_schema(schema for _, schema in surveyed)
    if not arrow_schema.names:
        raise EmptyInput("The data set has no columns to save. Give a schema if it may be empty.")
    try:
        schema = schema_from_arrow(arrow_schema)
    except UsageError as error:
        raise DataError(
            f"The rows' {str(error).rstrip('.')}. Convert those values with map, or give a schema."
        ) from None
    return schema, [Branch(Partitions(read_spools, [[file] for file, _ in surveyed]))]


def _spool_and_type(context: Context, _number: int, rows: Iterator[Any]) -> tuple[ScratchFile, Any]:
    schema = pa.schema([])

    def typed_blocks() -> Iterator[list[Any]]:
        nonlocal schema
        for block in blocks(rows):
            if (own := schema_of_rows(block)) != schema:
                schema = joined_schema([schema, own])
            yield block

    file = spool(context, typed_blocks())
    return file, schema


def _write_rows(
    output: ParquetOutput, sink: Sink, context: Context, number: int, rows: Iterator[Any]
) -> list[Written]:
    schema = output.file.schema
    codec = RowCodec(schema.bare)
    count = 0
    with sink.open(context, number) as writer:
        encoder = output.encoder(writer, "part" if sink.has_parts else "later", 0, context.memory)
        for block in blocks(rows):
            encoder.write(codec.encode(_bare_columns(block, schema)))
            count += len(block)
        encoded = encoder.close()
    return [writer.written(count, encoded)]


def _bare_columns(rows: Sequence[Any], schema: Schema) -> list[Any]:
    columns = columns_of(rows)
    absent = [None] * len(rows)
    arrays = []
    for field, stored, bare in zip(schema.logical, schema.stored_types, schema.bare, strict=True):
        typed = exact_array(field.name, columns.pop(field.name, absent), field.type)
        array = to_bare(typed if typed.type == stored else typed.cast(stored), stored, bare.type)
        if has_forbidden_nulls(array, bare):
            raise DataError(f"Column {shown(field.name)} is absent or has a null, which the schema forbids.")
        arrays.append(array)
    if columns:
        raise DataError(
            f"A row has the column {shown(next(iter(columns)))}, which the schema lacks. Add it to the "
            "schema, or leave it out with map."
        )
    return arrays
