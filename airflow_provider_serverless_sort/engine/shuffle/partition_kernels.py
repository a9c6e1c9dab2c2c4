"""Finds each record's window, and appends it to that window's chain of pages."""

from typing import NamedTuple

from ..batch import PAD, Batch, Bytes, Ints, Spans
from ..native import helper, inlined, kernel
from ..native.primitives import choose, copy_exact, prefetch
from ..native.span_kernels import compare, copy, order_word, shared_length
from .entry_kernels import header_size, write_header

GUIDE_CELLS = 4096


class Search(NamedTuple):
    """Boundaries, laid out for searching. A word is eight bytes of a key, as an int64 in the same order."""

    keys: Spans
    positions: Ints
    size: int
    #: The length of the prefix that all the boundaries share.
    shared: int
    #: Each boundary's word after that prefix, followed by at least `reach` copies of the largest int64.
    words: Ints
    #: A look-up table. `guide[(word >> shift) - first_cell]` is the boundary at which to start a binary
    #: search, which then needs to cover only `reach` boundaries, a power of two.
    guide: Ints
    shift: int
    first_cell: int
    reach: int
    #: For each boundary, the first one with a larger word.
    tie_ends: Ints


class Pages(NamedTuple):
    data: Bytes
    page_size: int
    #: The window that owns each page. The first `used[0]` pages are in use.
    owners: Ints
    used: Ints
    #: `int64[windows, 4]`: the next offset to write, the end of the current page, the bytes of the window's
    #: records, and padding that keeps each row within one cache line.
    windows: Ints


@kernel
def boundary_words(keys: Spans, count: int, words: Ints) -> int:
    """Returns the prefix length that sorted `keys` share, and writes the word that follows it in each."""
    first, last = keys.starts[0], keys.starts[count - 1]
    limit = min(keys.ends[0] - first, keys.ends[count - 1] - last)
    shared = shared_length(keys.data, first, keys.data, last, limit)
    for index in range(count):
        words[index] = order_word(keys.data, keys.starts[index] + shared, keys.ends[index])
    return shared


@inlined
def _window_among_ties(search: Search, low: int, data: Bytes, start: int, end: int, position: int) -> int:
    keys, high = search.keys, search.tie_ends[low]
    while low < high:
        middle = (low + high) >> 1
        at = keys.starts[middle] + search.shared
        order = compare(data, start, end - start, keys.data, at, keys.ends[middle] - at)
        after = order > 0 if order else position >= search.positions[middle]
        low, high = choose(after, middle + 1, low), choose(after, high, middle)
    return low


@kernel
def find_windows(batch: Batch, count: int, search: Search, windows: Ints) -> int:
    """A record's window is the number of boundaries at or before its (key, position).

    The search is a table look-up and a few steps over single words. It has no branches, so the processor
    searches for several records at once.
    """
    data, shared = batch.keys.data, search.shared
    for row in range(count):
        start, end = batch.keys.starts[row], batch.keys.ends[row]
        if shared_length(data, start, search.keys.data, 0, min(shared, end - start)) < shared:
            before = compare(data, start, min(shared, end - start), search.keys.data, 0, shared) < 0
            windows[row] = 0 if before else search.size
            continue
        word = order_word(data, start + shared, end)
        low = search.guide[min(max((word >> search.shift) - search.first_cell, 0), GUIDE_CELLS - 1)]
        step = search.reach >> 1
        while step:
            low = choose(search.words[low + step - 1] < word, low + step, low)
            step >>= 1
        if search.words[low] == word and low < search.size:
            position = batch.base + (row if batch.numbered else batch.records.starts[row])
            low = _window_among_ties(search, low, data, start + shared, end, position)
        windows[row] = low
    return 0


@helper
def _append(pages: Pages, window: int, source: Bytes, start: int, end: int) -> None:
    """Appends bytes to a window, taking new pages as it fills them."""
    state = 4 * window
    while start < end:
        if pages.windows[state] == pages.windows[state + 1]:
            page = pages.used[0]
            pages.used[0] = page + 1
            pages.owners[page] = window
            pages.windows[state] = page * (pages.page_size + PAD)
            pages.windows[state + 1] = pages.windows[state] + pages.page_size
        size = min(end - start, pages.windows[state + 1] - pages.windows[state])
        copy_exact(pages.data, pages.windows[state], source, start, size)
        pages.windows[state] += size
        start += size


@kernel
def scatter(batch: Batch, first: int, last: int, windows: Ints, pages: Pages, header: Bytes) -> int:
    """Appends a range of records to their windows as entries. There must be enough free pages."""
    keys, records, data, states = batch.keys, batch.records, pages.data, pages.windows
    for row in range(first, last):
        key, record = keys.starts[row], records.starts[row]
        key_size, record_size = keys.ends[row] - key, records.ends[row] - record
        state = 4 * windows[row]
        states[state + 2] += record_size
        at = states[state]
        end = at + header_size(key_size, record_size) + key_size + record_size
        if end <= states[state + 1]:
            at = write_header(data, at, key_size, record_size)
            copy(data, copy(data, at, keys.data, key, key_size), records.data, record, record_size)
            states[state] = end
            # There are more windows than the processor's own prefetcher can follow.
            prefetch(data, end + 96)
            prefetch(data, end + 160)
        else:
            _append(pages, windows[row], header, 0, write_header(header, 0, key_size, record_size))
            _append(pages, windows[row], keys.data, key, key + key_size)
            _append(pages, windows[row], records.data, record, record + record_size)
    return 0
