"""Reads the rows of a sorted folder whose first key is in a range, fetching only their blocks."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

import msgspec

from ..batch import MISSING
from ..environment import Environment
from ..errors import AccessDenied, DataError, InputChanged, NotFound
from ..formats.text.arrow import arrow_table
from ..formats.text.expansion import blocks_of, decode
from ..formats.text.scanner import buffer_of
from ..formats.text.stored_layout import TextLayout
from ..formats.text.table import Table
from ..keys.encoding import Key, KeyWriter, bound_key, write_values
from ..storage import Access, Store, find_inputs, join, normalise, open_store
from ..storage.manifest import Manifest, Part, read_manifest
from .preparation import Path


def read_range(folder: Path, low: Any, high: Any, *, environment: Environment | None = None) -> Any:
    """An Arrow table of the rows whose first key is from `low` to `high`, ends included, in order.

    None leaves an end open. Rows whose key is missing are in no range.
    """
    folder = normalise(folder).rstrip("/") + "/"
    access = (environment or Environment()).output_access
    store = open_store(folder, access)
    manifest = read_manifest(store, folder)
    if manifest is None:
        raise NotFound(f"{folder} has no _manifest.json. read_range reads a folder that a sort wrote.")
    # A role that may read objects but not list them cannot see added files by any means.
    with suppress(AccessDenied):
        _refuse_added_files(folder, manifest, access)
    if manifest.layout.get("format") == "parquet":
        from ..formats.parquet.ranges import parquet_range

        return parquet_range(store, folder, manifest, low, high)
    return _text_range(store, folder, manifest, low, high)


def _refuse_added_files(folder: str, manifest: Manifest, access: Access) -> None:
    parts = {join(folder, part.name) for part in manifest.parts}
    for entry in find_inputs(folder, access):
        if entry.path not in parts:
            raise DataError(
                f"{entry.path} was added after {folder} was sorted, so a range would miss its rows. "
                "Sort the folder into a new one and read that, or move the file away."
            )


def _text_range(store: Store, folder: str, manifest: Manifest, low: Any, high: Any) -> Any:
    layout = msgspec.convert(manifest.layout, TextLayout)
    table = layout.table()
    key = table.keys[0]
    first, last = (high, low) if key.descending else (low, high)
    start = b"" if first is None else bound_key(key, first)
    # The key of every value that is there is before this one, and that of a missing value is after it.
    end = bytes([MISSING - 1, 255, 255, 0]) if last is None else bound_key(key, last)

    def read(part: Part) -> list[bytes]:
        begin, stop = _blocks(part, key, start, end)
        text = store.read(join(folder, part.name), begin, stop) if begin < stop else b""
        if len(text) < stop - begin:
            raise InputChanged(f"{join(folder, part.name)} is shorter than its manifest says. Sort again.")
        text = b"".join(blocks_of(BytesIO(text), part.name)) if text else text
        return list(_within(table, decode(text, layout.encoding) if layout.encoding else text, start, end))

    return arrow_table(table, b"".join(text for texts in store.each(read, manifest.parts) for text in texts))


def _blocks(part: Part, key: Key, start: bytes, end: bytes) -> tuple[int, int]:
    """The stretch of a part outside which no key is in the range."""
    marks = [
        (offset, text) for offset, text in [*part.blocks, (part.bytes, part.last_key)] if text is not None
    ]
    keys = write_values(key, [text.encode() for _, text in marks])
    before = bisect_left(range(len(marks)), start, key=keys.__getitem__)
    after = bisect_right(range(len(marks)), end, key=keys.__getitem__)
    top = part.blocks[0][0] if part.blocks else part.bytes
    return marks[before - 1][0] if before else top, marks[after][0] if after < len(marks) else part.bytes


def _within(table: Table, text: bytes, start: bytes, end: bytes) -> Iterator[bytes]:
    scanner, data, at = table.scanner(), buffer_of(text), 0
    writer = KeyWriter(table.keys[:1], [0])
    while (scanned := scanner.scan(data, at, len(text), len(text))).records:
        keys, rows = writer.write(scanned.fields, scanned.records, 0), range(len(scanned.records))
        first, last = (
            bisect_left(rows, start, key=keys.__getitem__),
            bisect_right(rows, end, key=keys.__getitem__),
        )
        yield bytes(scanned.records.cut(first, last).joined)
        at = scanned.end
