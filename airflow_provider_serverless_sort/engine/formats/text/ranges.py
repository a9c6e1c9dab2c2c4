"""`read_range` on text parts. The manifest lists blocks of each part, with the first key of each."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import msgspec
import numpy as np

from ...batch import MISSING
from ...errors import InputChanged
from ...keys.collation import least_key
from ...keys.encoding import Key, KeyWriter, bound_key, write_values
from ...storage import Store, join
from ...storage.compression import file_ending
from ...storage.manifest import Manifest, Part
from .expansion import blocks_of, decode
from .scanner import buffer_of
from .stored_layout import TextLayout
from .table import Table


def text_range(store: Store, folder: str, manifest: Manifest, low: Any, high: Any) -> tuple[Table, bytes]:
    """Returns the parts' table, and the records whose first key is from `low` to `high`."""
    layout = msgspec.convert(manifest.layout, TextLayout)
    table = layout.table()
    key = table.keys[0]
    first, last = (high, low) if key.descending else (low, high)
    start = least_key(key.modifiers) if first is None else bound_key(key, first)
    # With no upper limit, end after every value's key but before the key of a missing value.
    end = bytes([MISSING - 1, 255, 255, 0]) if last is None else bound_key(key, last)

    def read(part: Part) -> list[bytes]:
        begin, stop = _blocks(part, key, start, end)
        text = store.read(join(folder, part.name), begin, stop) if begin < stop else b""
        if len(text) < stop - begin:
            raise InputChanged(f"{join(folder, part.name)} is shorter than its manifest says. Sort again.")
        if text and layout.compression:
            text = b"".join(blocks_of(BytesIO(text + file_ending(layout.compression)), part.name))
        return list(_within(table, decode(text, layout.encoding) if layout.encoding else text, start, end))

    return table, b"".join(text for texts in store.each(read, manifest.parts) for text in texts)


def _blocks(part: Part, key: Key, start: bytes, end: bytes) -> tuple[int, int]:
    """Returns the byte range of a part that holds all its keys from `start` to `end`."""
    marks = [(offset, text) for offset, text in [*part.blocks, (part.bytes, part.last_key)] if text]
    keys = write_values(key, [text.encode() for _, text in marks])
    before = bisect_left(range(len(marks)), start, key=keys.__getitem__)
    after = bisect_right(range(len(marks)), end, key=keys.__getitem__)
    first_record = part.blocks[0][0] if part.blocks else part.bytes
    begin = marks[before - 1][0] if before else first_record
    stop = marks[after][0] if after < len(marks) else part.bytes
    return begin, stop


def _within(table: Table, text: bytes, start: bytes, end: bytes) -> Iterator[bytes]:
    """Yields the records of sorted text whose encoded first key is from `start` to `end`."""
    scanner = table.scanner()
    data = buffer_of(text)
    at = 0
    writer = KeyWriter(table.keys[:1], [0])
    while (scanned := scanner.scan(data, at, len(text), len(text))).records:
        keys = writer.write(scanned.fields, scanned.records, 0)
        # Empty strings that were sorted in Parquet's order are missing here, and stand at the other end.
        filled = np.flatnonzero(scanned.fields.starts[: len(keys)] < scanned.fields.ends[: len(keys)])
        rows = range(len(keys))
        if table.dialect.format in ("csv", "jsonl"):
            rows = range(filled[0], filled[-1] + 1) if len(filled) else range(0)
        first = rows.start + bisect_left(rows, start, key=keys.__getitem__)
        last = rows.start + bisect_right(rows, end, key=keys.__getitem__)
        yield bytes(scanned.records.cut(first, last).joined)
        at = scanned.end
