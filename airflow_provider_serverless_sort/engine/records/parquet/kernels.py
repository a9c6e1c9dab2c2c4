"""The loops that turn columns into rows."""

from ...batch import MISSING, Bytes, Ints, Spans
from ...native import kernel
from ...native.primitives import copy_exact, load


@kernel
def spread(values: Spans, count: int, rows: Bytes, cursors: Ints) -> int:
    """Appends value i to row i, which has been filled up to `cursors[i]`."""
    for index in range(count):
        size = values.ends[index] - values.starts[index]
        copy_exact(rows, cursors[index], values.data, values.starts[index], size)
        cursors[index] += size
    return 0


@kernel
def find_rows(rows: Bytes, count: int, head: int, strings: int, starts: Ints) -> int:
    """Finds rows that lie end to end. Each has `head` bytes that end in the sizes of its `strings`."""
    at = 0
    for index in range(count):
        starts[index] = at
        size = head
        for string in range(strings):
            size += load(rows, at + head - 4 * (string + 1)) & 0xFFFFFFFF
        at += size
    return at


@kernel
def string_keys(values: Spans, nulls: Bytes, count: int, flip: int, keys: Bytes, offsets: Ints) -> int:
    """Ends each string in a zero, and escapes bytes 0 and 1. Unlike in a text file, the empty string is a value."""
    at = 0
    for index in range(count):
        offsets[index] = at
        keys[at] = MISSING * nulls[index]
        at += 1
        if not nulls[index]:
            for place in range(values.starts[index], values.ends[index]):
                byte = 0 + values.data[place]
                if byte < 2:
                    keys[at] = 1 ^ flip
                    at += 1
                    byte += 1
                keys[at] = byte ^ flip
                at += 1
            keys[at] = flip
            at += 1
    offsets[count] = at
    return at
