"""A CSV table's columns on their way to Arrow: their names, and the readings that are tried on each."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...keys.columns import find_column
from ...keys.dtypes import Dtype, parse_dtype
from ...keys.form_kernels import (
    CLOCK,
    COMMA,
    DAY_FIRST,
    ISO,
    MONTH_FIRST,
    MONTH_NAME,
    POINT,
    SHORT_YEAR_FIRST,
)
from ...keys.key_kernels import TEXT
from ..parquet.layout import BOOLEAN, TextColumn
from ..text.scanner import Scanner, buffer_of
from ..text.table import Table
from .converter import Converter, Survey, decide

_DATES = (ISO, DAY_FIRST, MONTH_FIRST, MONTH_NAME)


def text_columns(table: Table, dtypes: Mapping[str, str], decimal: str | None, file: str) -> list[TextColumn]:
    keys = {int(key.column): key for key in table.keys}
    written = list(table.names or ()) or [key.name for key in table.keys if not table.dialect.width]
    written += [""] * (max(table.dialect.width, max(keys) + 1) - len(written))
    pinned = {find_column(name, written, file): parse_dtype(dtype) for name, dtype in dtypes.items()}
    columns = []
    for number, name in enumerate(_distinct(written)):
        key, dtype = keys.get(number), pinned.get(number)
        exact = dtype.arrow_type() if dtype else None
        marks = {".": [POINT], ",": [COMMA], None: [POINT, COMMA]}[decimal]
        # Between commas, a comma in a number separates thousands, unless the user or the sort says not.
        commas = table.dialect.delimiter == b","
        if commas and not (key or dtype):
            marks = marks[:1]
        readings = _readings(dtype, exact, marks, key is not None)
        # The sort itself sees to it that a key's values are numbers or dates, or lets `invalid` excuse them.
        binding = bool(dtype and readings and (exact is not None or not key))
        key_reading = key.reading if key and key.reading > TEXT else None
        columns.append(
            TextColumn(name, readings, dtype, key_reading, bool(decimal or (commas and dtype)), binding)
        )
    return columns


def csv_table(table: Table, text: bytes) -> Any:
    """Whole records as an Arrow table, in the types that converting just these records would give.

    Nothing is refused: long records add columns, and a column of text that is not UTF-8 is binary.
    """
    scanned = Scanner(table.dialect, room=text.count(b"\n") + text.count(b"\r") + 1).scan(
        buffer_of(text), 0, len(text), len(text)
    )
    records, width = scanned.records, int(scanned.widths.max(initial=table.dialect.width))
    table = replace(table, dialect=replace(table.dialect, width=width))
    pins = {
        str(key.column): pin for key in table.keys if (pin := key.pattern or "text" * (key.reading <= TEXT))
    }
    columns = text_columns(table, pins, None, "")
    survey = Survey(table, columns)
    for part in survey.splitter.scans(records):
        survey.add(part)
    schema, readings = decide(columns, [survey.evidence])
    batches = list(Converter(table, columns, readings, schema).batches(records))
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


def _readings(dtype: Dtype | None, exact: object, marks: Sequence[int], key: bool) -> tuple[int, ...]:
    if not dtype:
        return (BOOLEAN, *marks, *_DATES)
    if exact is not None and pa.types.is_time(exact):
        return (CLOCK,)
    dates = (*_DATES, *[SHORT_YEAR_FIRST] * key, *[CLOCK] * (exact is None))
    text = () if exact is None else (BOOLEAN,)
    return (ISO,) if dtype.pattern else {"number": tuple(marks), "datetime": dates, "text": text}[dtype.kind]


def _distinct(written: Sequence[str]) -> list[str]:
    """Names that query engines accept: none is empty, and no two differ only in letter case."""
    stems = [name.strip() or f"column{number}" for number, name in enumerate(written)]
    reserved = {stem.casefold() for stem in stems}
    names: dict[str, str] = {}
    for stem in stems:
        name, copy = stem, 0
        while name.casefold() in names or (copy and name.casefold() in reserved):
            copy += 1
            name = f"{stem}_{copy}"
        names[name.casefold()] = name
    return list(names.values())
