"""Copying and comparing byte strings. These read, and `copy` writes, up to PAD bytes past the end."""

from ..batch import Bytes, Ints, Spans
from . import helper, inlined, kernel
from .primitives import copy32, copy_exact, load, shift_right, swap_bytes, trailing_zeros


@inlined
def copy(target: Bytes, at: int, source: Bytes, start: int, size: int) -> int:
    """Copies between separate places, and returns where the copy ends. Short values take one vector."""
    copy32(target, at, source, start)
    if size > 32:
        if size > 512:
            copy_exact(target, at, source, start, size)
        else:
            copy32(target, at + 32, source, start + 32)
            done = 64
            while done < size:
                copy32(target, at + done, source, start + done)
                copy32(target, at + done + 32, source, start + done + 32)
                done += 64
    return at + size


@inlined
def low_bits(count: int) -> int:
    """A mask of the lowest `count` bits, for any count from 0 up."""
    return -1 if count >= 64 else (1 << count) - 1


@inlined
def short_word(data: Bytes, start: int, size: int) -> int:
    """The first `size` bytes (at most 8 count) as a word, the first of them lowest."""
    return load(data, start) & low_bits(8 * size)


@inlined
def order_word(data: Bytes, start: int, end: int) -> int:
    """A signed word that orders as the string's first 8 bytes do, with zeros past its end."""
    return swap_bytes(short_word(data, min(start, end), max(end - start, 0))) ^ (-1 << 63)


@inlined
def shared_length(left: Bytes, left_at: int, right: Bytes, right_at: int, limit: int) -> int:
    """How many leading bytes agree, up to `limit`."""
    done = 0
    while done < limit:
        difference = load(left, left_at + done) ^ load(right, right_at + done)
        if difference:
            return min(limit, done + shift_right(trailing_zeros(difference), 3))
        done += 8
    return limit


@helper
def compare(left: Bytes, left_at: int, left_size: int, right: Bytes, right_at: int, right_size: int) -> int:
    """Negative, zero or positive, as the left string is before, equal to or after the right."""
    limit = min(left_size, right_size)
    same = shared_length(left, left_at, right, right_at, limit)
    if same == limit:
        return left_size - right_size
    return int(0 + left[left_at + same] - right[right_at + same])


@kernel
def take(values: Spans, indices: Ints, count: int, target: Bytes) -> int:
    """Lays the chosen values end to end in `target`, and returns their size."""
    at = 0
    for index in range(count):
        start = values.starts[indices[index]]
        at = copy(target, at, values.data, start, values.ends[indices[index]] - start)
    return at


@kernel
def spread(values: Spans, count: int, rows: Bytes, cursors: Ints) -> int:
    """Appends value i to row i, which has been filled up to `cursors[i]`."""
    for index in range(count):
        size = values.ends[index] - values.starts[index]
        copy_exact(rows, cursors[index], values.data, values.starts[index], size)
        cursors[index] += size
    return 0
