"""Sorts a window's entries by key, stably, and copies their records out in that order.

`order` holds one word for each entry: its offset in the low 32 bits and, while sorting, up to 30 bits of
its key above them. Radix passes move only these words; entries that tie are sorted again on later bits.
"""

from typing import NamedTuple

from ..batch import Bytes, Ints, Spans
from ..native import helper, inlined, kernel
from ..native.primitives import leading_zeros, prefetch
from ..native.span_kernels import compare, copy, order_word, shared_length
from .entry_kernels import entry_at

OFFSET = 0xFFFFFFFF
DIGIT_BITS = 10
PASSES = 3
#: Up to this many entries are sorted by insertion.
FEW = 16
PREFETCH_AHEAD = 16


class Workspace(NamedTuple):
    order: Ints
    #: As long as `order`.
    spare: Ints
    #: PASSES << DIGIT_BITS counters.
    counts: Ints
    #: Three words (start, end, key depth) for each range still to sort, which has over FEW entries.
    pending: Ints


@inlined
def _key_order(data: Bytes, left: int, right: int, depth: int) -> int:
    left_key, left_end, _ = entry_at(data, left)
    right_key, right_end, _ = entry_at(data, right)
    left_key, right_key = min(left_key + depth, left_end), min(right_key + depth, right_end)
    return compare(data, left_key, left_end - left_key, data, right_key, right_end - right_key)


@inlined
def _insertion_sort(data: Bytes, order: Ints, words: Ints, low: int, high: int, depth: int) -> None:
    for index in range(low, high):
        entry = order[index] & OFFSET
        key, key_end, _ = entry_at(data, entry)
        word, at = order_word(data, key + depth, key_end), index
        while at > low and words[at - 1] >= word:
            if words[at - 1] == word and (
                key + depth + 8 >= key_end or _key_order(data, order[at - 1], entry, depth + 8) <= 0
            ):
                break
            order[at], words[at] = order[at - 1], words[at - 1]
            at -= 1
        order[at], words[at] = entry, word


@helper
def _shared_depth(data: Bytes, order: Ints, low: int, high: int, depth: int) -> int:
    """The depth at which the range's keys first differ, or -1 if they are all equal."""
    first, first_end, _ = entry_at(data, order[low] & OFFSET)
    shared = first_end - first - depth
    for index in range(high - 1, low, -1):
        if shared <= 0:
            break
        key, key_end, _ = entry_at(data, order[index] & OFFSET)
        shared = shared_length(data, first + depth, data, key + depth, min(shared, key_end - key - depth))
    return -1 if depth + shared >= first_end - first else depth + max(shared, 0)


@inlined
def _radix_pass(source: Ints, target: Ints, low: int, high: int, counts: Ints, digit: int, bits: int) -> None:
    base, shift, mask, at = digit << DIGIT_BITS, 32 + digit * bits, (1 << bits) - 1, low
    for value in range(base, base + mask + 1):
        counts[value], at = at, at + counts[value]
    for index in range(low, high):
        word = source[index]
        slot = base + (word >> shift & mask)
        target[counts[slot]] = word
        counts[slot] += 1


@helper
def _sort_by_leading_bits(data: Bytes, space: Workspace, low: int, high: int, depth: int) -> int:
    """Orders a range by the top bits in which its words at `depth` differ. Returns how many bits are left."""
    order, spare, counts = space.order, space.spare, space.counts
    least, most, is_unsorted = 0x7FFFFFFFFFFFFFFF, -1 << 63, False
    for index in range(low, high):
        prefetch(data, order[min(index + PREFETCH_AHEAD, high - 1)] & OFFSET)
        key, key_end, _ = entry_at(data, order[index] & OFFSET)
        word = order_word(data, key + depth, key_end)
        spare[index] = word
        is_unsorted |= word < most
        least, most = min(least, word), max(most, word)
    bits = min(DIGIT_BITS, 64 - leading_zeros(high - low))
    # Halving first keeps the difference from overflowing; the extra bit covers what that rounds off.
    dropped = max(0, 66 - leading_zeros((most >> 1) - (least >> 1)) - PASSES * bits)
    if dropped and ((most >> (dropped - 1)) - (least >> (dropped - 1))) >> (PASSES * bits) == 0:
        dropped -= 1
    if not is_unsorted:
        for index in range(low, high):
            order[index] = ((spare[index] >> dropped) - (least >> dropped)) << 32 | order[index] & OFFSET
        return dropped
    mask = (1 << bits) - 1
    for digit in range(PASSES):
        for value in range(mask + 1):
            counts[digit << DIGIT_BITS | value] = 0
    for index in range(low, high):
        top = (spare[index] >> dropped) - (least >> dropped)
        spare[index] = top << 32 | order[index] & OFFSET
        counts[top & mask] += 1
        counts[1 << DIGIT_BITS | top >> bits & mask] += 1
        counts[2 << DIGIT_BITS | top >> 2 * bits] += 1
    _radix_pass(spare, order, low, high, counts, 0, bits)
    _radix_pass(order, spare, low, high, counts, 1, bits)
    _radix_pass(spare, order, low, high, counts, 2, bits)
    return dropped


@kernel
def sort_entries(data: Bytes, count: int, space: Workspace) -> int:
    order, pending = space.order, space.pending
    pending[0], pending[1], pending[2] = 0, count, 0
    top = 3 if count else 0
    while top:
        top -= 3
        low, high = pending[top], pending[top + 1]
        depth = _shared_depth(data, order, low, high, pending[top + 2])
        if depth < 0:
            continue
        depth += (64 - _sort_by_leading_bits(data, space, low, high, depth)) // 64 * 8
        start = low
        while start < high - 1:
            end = start + 1
            if (order[start] ^ order[end]) >> 32 == 0:
                while end < high and (order[start] ^ order[end]) >> 32 == 0:
                    end += 1
                if end - start <= FEW:
                    _insertion_sort(data, order, space.spare, start, end, depth)
                else:
                    pending[top], pending[top + 1], pending[top + 2] = start, end, depth
                    top += 3
            start = end
    return 0


@kernel
def gather(data: Bytes, order: Ints, first: int, last: int, target: Spans, room: int) -> int:
    """Copies records end to end until `room` bytes are full, and returns how many fitted."""
    at = 0
    for index in range(first, last):
        ahead = order[min(index + PREFETCH_AHEAD, last - 1)] & OFFSET
        prefetch(data, ahead)
        prefetch(data, ahead + 56)
        _, record, end = entry_at(data, order[index] & OFFSET)
        if end - record > 64:
            prefetch(data, ahead + 120)
            prefetch(data, ahead + 184)
        if at + end - record > room:
            return index - first
        at = copy(target.data, at, data, record, end - record)
        target.ends[index - first] = at
    return last - first
