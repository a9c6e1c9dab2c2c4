"""`read_range` on text parts. The manifest lists blocks of each part, with the first key of each."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from io import BytesIO
from typing import Any

import msgspec

from ...batch import MISSING
from ...errors import InputChanged
from ...keys.encoding import Key, KeyWriter, bound_key, write_values
from ...storage import Store, join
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

    return table, b"".join(text for texts in store.each(read, manifest.parts) for text in texts)


def _blocks(part: Part, key: Key, start: bytes, end: bytes) -> tuple[int, int]:
    """Returns the byte range of a part that holds all its keys from `start` to `end`."""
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
