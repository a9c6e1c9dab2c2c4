"""The loops that turn columns into records and keys."""

from ...batch import MISSING, Bytes, Ints, Spans
from ...keys.text_kernels import DESCENDING, NATURAL, NOCASE, write_collated, write_text
from ...native import kernel
from ...native.primitives import choose, load, store, swap_bytes


@kernel
def find_rows(rows: Bytes, limit: int, count: int, head: int, strings: int, starts: Ints) -> int:
    """Finds rows that lie end to end. Each has `head` bytes that end in the sizes of its `strings`.

    Returns where the last one ends, which is past `limit` if they do not all lie before that.
    """
    at = 0
    for index in range(count):
        if at + head > limit:
            return at + head
        starts[index] = at
        size = head
        for string in range(strings):
            size += load(rows, at + head - 4 * (string + 1)) & 0xFFFFFFFF
        at += size
    return at


@kernel
def string_keys(
    values: Spans, nulls: Bytes, count: int, order: int, folds: Ints, keys: Bytes, offsets: Ints
) -> int:
    """Each key is a null flag and the string as a text key. Unlike in a text file, it may be empty."""
    at = 0
    for index in range(count):
        offsets[index] = at
        keys[at] = MISSING * nulls[index]
        at += 1
        if nulls[index]:
            continue
        start, end = values.starts[index], values.ends[index]
        if order & (NOCASE | NATURAL):
            at = write_collated(keys, at, values.data, start, end, order, folds)
        else:
            at = write_text(keys, at, values.data, start, end, order & DESCENDING)
    offsets[count] = at
    return at


@kernel
def number_keys(
    values: Bytes, count: int, width: int, signed: bool, infinity: int, descending: bool, keys: Bytes
) -> int:
    """Keys of `width` + 1 bytes for integers, or for floats whose positive infinity has these bits.

    A float's sign and magnitude become two's complement, in which the two zeros are one.
    """
    spare = 64 - 8 * width
    top = -1 << 63
    flip = (top if signed else 0) ^ -descending
    last = (infinity << spare) if infinity else ~top
    for index in range(count):
        word = load(values, index * width) << spare
        magnitude, sign = word & ~top, word >> 63
        if infinity:
            word = (magnitude ^ sign) - sign
        keys[index * (width + 1)] = choose(magnitude > last, MISSING, 0)
        store(keys, index * (width + 1) + 1, choose(magnitude > last, 0, swap_bytes(word ^ flip)))
    return 0
