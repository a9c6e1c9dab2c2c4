"""A CSV table's columns on their way to Arrow: their names, and the readings that are tried on each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...keys.columns import find_column
from ...keys.dtypes import parse_dtype
from ...keys.key_kernels import TEXT
from ...keys.type_inference import conversion_readings
from ..text.scanner import Scanner, buffer_of
from ..text.table import Table
from .blanks import empty_string_kinds, has_nans
from .column_types import TextColumn
from .converter import Converter
from .survey import Survey, choose_schema


def text_columns(table: Table, dtypes: Mapping[str, str], decimal: str | None, file: str) -> list[TextColumn]:
    """Raises for a column in `dtypes` that the file lacks, and for a type that Parquet lacks."""
    comma_separated = table.dialect.delimiter == b","
    keys = {int(key.column): key for key in table.keys}
    written = list(table.names or ()) or [key.name for key in table.keys if not table.dialect.width]
    written += [""] * (max(table.dialect.width, max(keys, default=0) + 1) - len(written))
    pinned = {find_column(name, written, file): parse_dtype(dtype) for name, dtype in dtypes.items()}
    columns = []
    for number, name in enumerate(_distinct(written)):
        key = keys.get(number)
        dtype = pinned.get(number)
        readings = tuple(conversion_readings(dtype, decimal, key, comma_separated))
        exact = dtype is not None and dtype.arrow_type() is not None
        # The sort checks a key that is pinned only to "number" or "datetime", and honours `invalid`.
        must_fit = exact or bool(dtype and readings and not key)
        key_reading = key.reading if key and key.reading > TEXT else None
        unnamed = not (written[number].strip() or key or dtype)
        columns.append(
            TextColumn(name, readings, dtype, key_reading, must_fit, bool(decimal), comma_separated, unnamed)
        )
    return columns


def csv_table(table: Table, text: bytes) -> Any:
    """Returns whole records as an Arrow table, in the types that converting just these records would give.

    Nothing is refused: long records add columns, and a column of text that is not UTF-8 is binary.
    """
    scanned = Scanner(table.dialect, room=text.count(b"\n") + text.count(b"\r") + 1).scan(
        buffer_of(text), 0, len(text), len(text)
    )
    records = scanned.records
    width = int(scanned.widths.max(initial=table.dialect.width))
    table = replace(table, dialect=replace(table.dialect, width=width))
    pins = {str(key.column): "text" for key in table.keys if key.reading <= TEXT}
    pins |= {str(key.column): key.pattern for key in table.keys if key.pattern}
    columns = text_columns(table, pins, None, "")
    survey = Survey(table, columns)
    for part in survey.splitter.scans(records):
        survey.add(part)
    schema, readings = choose_schema(columns, [survey.summaries()])
    empty_strings = empty_string_kinds(table, survey.field_kinds, readings)
    batches = list(
        Converter(table, columns, readings, schema, empty_strings, has_nans(survey.field_kinds)).batches(
            records
        )
    )
    arrays = [
        pa.chunked_array([batch[n].view(kind) for batch in batches], kind)
        for n, kind in enumerate(schema.logical.types)
    ]
    return pa.Table.from_arrays([_valid(array) for array in arrays], names=schema.logical.names)


def _valid(array: Any) -> Any:
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        return array.cast(pa.binary())
    return array


def _distinct(written: Sequence[str]) -> list[str]:
    """Names that query engines accept: none is empty, and no two differ only in letter case."""
    stems = [name.strip() or f"column{number}" for number, name in enumerate(written)]
    reserved = {stem.casefold() for stem in stems}
    names: dict[str, str] = {}
    for stem in stems:
        name = stem
        copy = 0
        while name.casefold() in names or (copy and name.casefold() in reserved):
            copy += 1
            name = f"{stem}_{copy}"
        names[name.casefold()] = name
    return list(names.values())
