"""The loops that turn columns into rows."""

from ...batch import MISSING, Bytes, Ints, Spans
from ...native import kernel
from ...native.primitives import copy_exact, load
from ..key_kernels import write_text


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
def string_keys(values: Spans, nulls: Bytes, count: int, descending: bool, keys: Bytes, offsets: Ints) -> int:
    """Each key is a null flag and the string as a text key. Unlike in a text file, it may be empty."""
    at = 0
    for index in range(count):
        offsets[index] = at
        keys[at] = MISSING * nulls[index]
        at += 1
        if not nulls[index]:
            at = write_text(keys, at, values.data, values.starts[index], values.ends[index], descending)
    offsets[count] = at
    return at
