"""What every scanner fills in, and the scanner of plain lines."""

from typing import NamedTuple

from ...batch import Bytes, Ints, Spans
from ...native import inlined, kernel
from ...native.primitives import equal_mask, trailing_zeros

LF, CR, SPACE, QUOTE, BACKSLASH = b'\n\r "\\'

#: Indexes into `Scan.state`. `Scanned` describes the values; QUOTED is whether any quote or escape was seen.
NEXT, FAULT, OPEN_QUOTE, ANOMALIES, QUOTED, SEEN, FAULTY_ROW = range(7)
#: What can stop a scan at a record. `faults.py` has the message for each.
MAYBE_ESCAPED, STRAY_QUOTE, TWO_READINGS, MIXED_LINE_ENDS, NOT_AN_OBJECT, SEVERAL_OBJECTS, NOT_FLAT = range(
    1, 8
)


class Scan(NamedTuple):
    records: Spans
    #: `room` spans for each wanted column, in the same buffer as the records.
    fields: Spans
    #: The number of fields in each record.
    widths: Ints
    room: int
    state: Ints


@inlined
def find(data: Bytes, at: int, size: int, byte: int) -> int:
    """The offset of the first `byte` from `at` on, or at least `size` if there is none."""
    while at < size:
        hits = equal_mask(data, at, byte)
        if hits:
            return at + trailing_zeros(hits)
        at += 64
    return at


@kernel
def scan_lines(scan: Scan, start: int, stop: int, size: int, line_end: int) -> int:
    """Lists the whole lines that begin from `start` up to `stop`. A line's one field is its text."""
    data, row = scan.records.data, 0
    while start < stop and row < scan.room:
        end = find(data, start, size, line_end)
        if end >= size:
            break
        scan.records.starts[row], scan.records.ends[row] = start, end + 1
        scan.fields.starts[row], scan.fields.ends[row] = start, end - (end > start and data[end - 1] == CR)
        row, start = row + 1, end + 1
    scan.state[NEXT] = start
    return row
