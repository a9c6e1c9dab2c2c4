"""Refuses files and options that joining by name would accept, though nobody can have meant them."""

from collections.abc import Iterable, Sequence

from ...errors import DataError, UsageError
from ...keys.columns import loose, shown
from ...keys.dtypes import parse_dtype
from ..parquet.fields import find_field
from ..parquet.joining import FileSchema
from ..parquet.schema import schema_of
from ..parquet.table import Table
from .text_part import TextPart


def check_related(files: Sequence[FileSchema], texts: Iterable[TextPart]) -> None:
    """Raises for text that shares no column with any other file, such as a JSON note beside the data."""
    columns = {file.schema: set(map(loose, file.schema.logical.names)) for file in files}
    for part in texts:
        own = schema_of(part.own)
        others = [names for schema, names in columns.items() if names and schema != own]
        if columns[own] and others and not any(columns[own] & names for names in others):
            other = next(file.path for file in files if columns[file.schema] and file.schema != own)
            raise DataError(
                f"{part.sources[0].name} shares no column with {other} or any other input, so they are not "
                "one table. Leave one out, as with a glob, or give schema."
            )


def check_pinned(name: str, dtype: str, table: Table, texts: Iterable[TextPart], path: str) -> None:
    """Raises for a column in `dtypes` that the table lacks, or that only Parquet has, in another type."""
    column, members = find_field(name, table.schema, path)
    in_text = {loose(own) for part in texts for own in schema_of(part.own).logical.names}
    is_in_folders = any(column in supplied.constants for supplied in table.supplied)
    if loose(table.schema.logical.names[column]) in in_text or is_in_folders:
        return
    if parse_dtype(dtype).arrow_type() not in (None, table.schema.value_field(column, members).stored):
        raise UsageError(f"dtypes cannot change the type of {shown(name)}, which no text has. Use schema.")
