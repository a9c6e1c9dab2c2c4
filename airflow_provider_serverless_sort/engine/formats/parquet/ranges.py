"""`read_range` on Parquet parts. The manifest has each row group's first and last key."""

from bisect import bisect_left
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa

from ...batch import MISSING, MISSING_FIRST
from ...keys.collation import least_key
from ...keys.modifiers import Modifiers
from ...memory import MB
from ...storage import Store, join
from ...storage.manifest import Manifest, Part
from .file_layout import KeyColumn
from .key_values import UNKNOWN, KeyValues, successor
from .stored_file import ReadLimits, StoredFile, damage_error
from .text_keys import text_keys

_PAST_ALL = bytes([MISSING])
#: The caller holds the whole result, so no worker's limit applies.
_LIMITS = ReadLimits(memory=2**62, fetch=64 * MB)


def parquet_range(store: Store, folder: str, manifest: Manifest, low: Any, high: Any) -> Any:
    def opened(part: Part) -> StoredFile:
        file = StoredFile(store, store.stat(join(folder, part.name)))
        if sum(file.group_rows) != part.rows or len(file.group_rows) != len(part.blocks):
            raise damage_error(file.entry.path, "it does not have the rows that the folder's manifest lists")
        return file

    lead, stored = opened(manifest.parts[0]), manifest.layout["keys"][0]
    schema, column = lead.schema, stored["column"]
    members = tuple(stored.get("members", ()))
    field = None
    with suppress(LookupError, AttributeError):
        field = schema.value_field(column, members)
    if not field or field.name != stored["name"]:
        raise damage_error(lead.entry.path, "it lacks the key column that the folder's manifest names")
    int96 = schema.leaves[field.leaf].int96
    text = text_keys(schema, lead.entry.path).get(column)
    modifiers = msgspec.convert(stored.get("modifiers", {}), Modifiers)
    values = KeyValues(schema, KeyColumn(column, stored["descending"], int96, text, members, modifiers))
    first, last = (high, low) if stored["descending"] else (low, high)
    start = least_key(modifiers) if first is None else values.place(first)[0]
    end = _PAST_ALL
    if last is not None:
        place, exact = values.place(last)
        end = successor(place) if exact else place

    def read(part: Part) -> list[Any]:
        if not part.rows or not _overlap(values, [part.first_key, part.last_key], start, end):
            return []
        file, tables = lead if part is manifest.parts[0] else opened(part), []
        if not file.schema.logical.equals(schema.logical):
            raise damage_error(file.entry.path, f"its schema differs from that of {lead.entry.path}")
        for group, edges in enumerate(part.blocks):
            if _overlap(values, edges, start, end):
                table = file.table(group)
                least, greatest = _keys(values, edges)
                if not start <= least <= greatest < end:
                    table = table[_rows_within(file, group, values, start, end)]
                tables.append(table)
        return tables

    tables = [table for found in store.each(read, manifest.parts) for table in found]
    return pa.concat_tables(tables) if tables else schema.logical.empty_table()


def _keys(values: KeyValues, edges: list[Any]) -> tuple[bytes, bytes]:
    """Keys between which lie those of a part or a row group."""
    missing = bytes([MISSING_FIRST]) if values.key.modifiers.nulls_first else _PAST_ALL

    def key(edge: Any, unknown: bytes) -> bytes:
        if edge == UNKNOWN:
            return unknown
        return missing if edge is None else values.own_key(edge)

    return key(edges[0], b""), key(edges[1], _PAST_ALL)


def _overlap(values: KeyValues, edges: list[Any], start: bytes, end: bytes) -> bool:
    least, greatest = _keys(values, edges)
    return start < end and least < end and start <= greatest


def _rows_within(file: StoredFile, group: int, values: KeyValues, start: bytes, end: bytes) -> slice:
    first = last = 0
    for (array,) in file.batches(group, _LIMITS, [values.key.column]):
        keys, rows = values.keys(values.key.values(array)), range(len(array))
        first += bisect_left(rows, start, key=keys.__getitem__)
        last += bisect_left(rows, end, key=keys.__getitem__)
    return slice(first, last)
