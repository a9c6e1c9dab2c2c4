"""Compares neighbouring keys: to drop repeats for `unique_by`, and to check an order."""

from ..batch import Bytes, Ints, Spans
from ..native import inlined, kernel
from ..native.primitives import load, prefetch
from ..native.span_kernels import compare, shared_length
from ..shuffle.entry_kernels import entry_at
from ..shuffle.order_kernels import OFFSET, PREFETCH_AHEAD


@inlined
def _same_spellings(data: Bytes, key_end: int, other: Bytes, other_end: int) -> bool:
    """Compares backwards, from before the closing zero byte and the four bytes that end each key."""
    back = 6
    while data[key_end - back] == other[other_end - back]:
        if data[key_end - back] == 0:
            return True
        back += 1
    return False


@kernel
def drop_repeats(
    data: Bytes, order: Ints, count: int, previous: Bytes, previous_size: int, spelled: bool
) -> int:
    """Keeps the first entry for each value of the leading key columns, and returns how many are left.

    `previous` is the key that ended the window before, whose size is 0 if there was none. With `spelled`,
    keys carry spellings. If entry i repeats the one before it in another spelling, this returns -1 - i.
    """
    kept, last, last_at, last_end = 0, previous, 0, previous_size
    last_size = load(previous, previous_size - 4) & OFFSET if previous_size else -1
    for index in range(count):
        prefetch(data, order[min(index + PREFETCH_AHEAD, count - 1)] & OFFSET)
        key, key_end, _ = entry_at(data, order[index] & OFFSET)
        # Even a damaged entry is compared only within its key.
        size = min(load(data, max(key_end - 4, key)) & OFFSET, key_end - key)
        if size != last_size or shared_length(data, key, last, last_at, size) < size:
            order[kept] = order[index]
            kept += 1
            last, last_at, last_end, last_size = data, key, key_end, size
        elif spelled and not _same_spellings(data, key_end, last, last_end):
            return -1 - index
    return kept


@kernel
def first_disorder(keys: Spans, count: int, unique: bool) -> int:
    """The first row whose key is before the last row's, or with `unique` is in its group; else -1."""
    data = keys.data
    for row in range(1, count):
        before, here = keys.starts[row - 1], keys.starts[row]
        before_size, size = keys.ends[row - 1] - before, keys.ends[row] - here
        if unique:
            before_size, size = (
                load(data, before + before_size - 4) & OFFSET,
                load(data, here + size - 4) & OFFSET,
            )
        if compare(data, before, before_size, data, here, size) + unique > 0:
            return row
    return -1


@kernel
def prefix_end(data: Bytes, order: Ints, first: int, count: int, size: int) -> int:
    """Of `count` sorted entries, returns the first after `first` whose key starts with other `size` bytes."""
    key, key_end, _ = entry_at(data, order[first] & OFFSET)
    size = min(size, key_end - key)
    low = first + 1
    high = count
    while low < high:
        middle = (low + high) >> 1
        other, other_end, _ = entry_at(data, order[middle] & OFFSET)
        if other_end - other >= size and shared_length(data, key, data, other, size) == size:
            low = middle + 1
        else:
            high = middle
    return low
