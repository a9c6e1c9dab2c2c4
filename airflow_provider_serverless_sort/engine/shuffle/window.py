"""Sorting one window in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..batch import PAD, Batch, Bytes, Ints, Spans, padded
from ..errors import JobFailed
from .entry_kernels import TOO_MANY, TRUNCATED, list_entries, unpack_entries
from .order_kernels import DIGIT_BITS, FEW, OFFSET, PASSES, Workspace, gather, sort_entries
from .pages import PagedBuffer, entry_bytes

#: Sorted records are yielded in blocks small enough to be in the processor's cache when they are written.
_BLOCK_BYTES = 2**21
_BLOCK_ROWS = 2**17


@dataclass(frozen=True)
class Window:
    """One window in memory. Piece i is `data[starts[i]:ends[i]]`, and the pieces are in input order."""

    data: Bytes
    starts: Ints
    ends: Ints

    @property
    def size(self) -> int:
        return int((self.ends - self.starts).sum())

    def key(self, word: int) -> bytes:
        """The key of an entry, given its element of the array that `Sorter.sort` returned."""
        return unpack(self.data, word & OFFSET, len(self.data), 1).keys[0]


class Sorter:
    """Sorts windows one after another in the same memory, for up to `room` records in each."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._space = Workspace(
            order=np.empty(room + 1, np.int64),
            spare=np.empty(room + 1, np.int64),
            counts=np.empty(PASSES << DIGIT_BITS, np.int64),
            pending=np.empty(3 * (room // FEW + 1), np.int64),
        )
        self._block = Spans.packed(padded(_BLOCK_BYTES), np.zeros(_BLOCK_ROWS + 1, np.int64))

    def load(self, window: Window, room: int) -> int | None:
        """Lists a window's entries in input order. Returns their number, or None if that is over `room`."""
        room = min(room, self._room)
        count = list_entries(
            window.data, window.starts, window.ends, len(window.starts), self._space.order, room
        )
        if count == TRUNCATED:
            raise JobFailed("A mapper wrote a run that ends in the middle of a record. Run the job again.")
        return None if count == TOO_MANY else count

    def sort(self, window: Window, count: int) -> Ints:
        """Sorts the loaded entries. Returns them in order, each as an int64 that holds its offset."""
        sort_entries(window.data, count, self._space)
        return self._space.order[:count]

    def records(self, window: Window, count: int) -> Iterator[Spans]:
        """Yields the first `count` records in blocks, laid end to end. A block is valid until the next."""
        done = 0
        while done < count:
            last = min(count, done + _BLOCK_ROWS)
            fitted = gather(window.data, self._space.order, done, last, self._block, _BLOCK_BYTES)
            if not fitted:
                # A record that is longer than a block is yielded in place. Only the last is copied,
                # so that a caller who still holds it does not keep the whole window in memory.
                offset = int(self._space.order[done]) & OFFSET
                record = unpack(window.data, offset, len(window.data), 1).records
                done += 1
                yield record if done < count else Spans.of([record.joined])
                continue
            done += fitted
            yield self._block.cut(0, fitted)


def unpack(data: Bytes, start: int, end: int, room: int, base: int = 0) -> Batch:
    """Returns the whole entries between two offsets of `data`, or the first `room` of them."""
    columns = np.empty((4, room), np.int64)
    keys = Spans(data, columns[0], columns[1])
    records = Spans(data, columns[2], columns[3])
    count = unpack_entries(keys, records, start, end, room)
    return Batch(keys.cut(0, count), records.cut(0, count), base)


def stable_order(keys: Spans) -> Ints:
    """The permutation that sorts `keys`, found by sorting their row numbers as records."""
    count = len(keys)
    rows = Spans.packed(np.arange(count, dtype=np.int64).view(np.uint8), np.arange(count + 1) * 8)
    batch = Batch(keys, rows, 0)
    buffer = PagedBuffer(1, entry_bytes(batch, 0, count))
    buffer.add(batch, 0, count, np.zeros(count, np.int64))
    pages, offsets, _ = buffer.drain()
    window = Window(np.frombuffer(b"".join([*pages, bytes(PAD)]), np.uint8), offsets[:1], offsets[1:])
    sorter = Sorter(count)
    sorter.load(window, count)
    sorter.sort(window, count)
    blocks = sorter.records(window, count)
    return np.frombuffer(b"".join([bytes(block.joined) for block in blocks]), np.int64)
