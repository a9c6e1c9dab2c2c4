"""The form of a record in a run: a header with two lengths, then the key, then the record.

The header is one byte for each length, or, when either is 255 or more, two 255s and four bytes for each.
"""

from ..batch import Bytes, Ints, Spans
from ..native import inlined, kernel
from ..native.primitives import load, shift_right, store

LONG = 255
LONG_HEADER = 10
#: The failures of `list_entries`.
TOO_MANY = -1
TRUNCATED = -2


@inlined
def header_size(key_size: int, record_size: int) -> int:
    return 2 if max(key_size, record_size) < LONG else LONG_HEADER


@inlined
def write_header(data: Bytes, at: int, key_size: int, record_size: int) -> int:
    if max(key_size, record_size) < LONG:
        store(data, at, key_size | record_size << 8)
        return at + 2
    store(data, at, 0xFFFF)
    store(data, at + 2, key_size | record_size << 32)
    return at + LONG_HEADER


@inlined
def entry_at(data: Bytes, at: int) -> tuple[int, int, int]:
    """Where the entry's key starts, where its record starts, and where it ends."""
    if data[at] != LONG:
        record = at + 2 + data[at]
        return at + 2, record, record + data[at + 1]
    sizes = load(data, at + 2)
    record = at + LONG_HEADER + (sizes & 0xFFFFFFFF)
    return at + LONG_HEADER, record, record + shift_right(sizes, 32)


@kernel
def list_entries(data: Bytes, starts: Ints, ends: Ints, pieces: int, offsets: Ints, room: int) -> int:
    """Writes each entry's offset, piece after piece. Returns their number, TOO_MANY or TRUNCATED."""
    count = 0
    for piece in range(pieces):
        at, end = starts[piece], ends[piece]
        while at < end:
            if count == room:
                return TOO_MANY
            offsets[count] = at
            count += 1
            at = entry_at(data, at)[2]
        if at != end:
            return TRUNCATED
    return count


@kernel
def unpack_entries(keys: Spans, records: Spans, start: int, end: int, room: int) -> int:
    """Fills in the spans of the whole entries between two offsets of `keys.data`; returns their number."""
    count = 0
    while start < end and count < room:
        key, record, start = entry_at(keys.data, start)
        if start > end:
            break
        keys.starts[count], keys.ends[count] = key, record
        records.starts[count], records.ends[count] = record, start
        count += 1
    return count
