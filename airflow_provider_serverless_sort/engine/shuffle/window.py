"""Sorting one window in memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..batch import PAD, Batch, Bytes, Ints, Spans, padded
from ..errors import JobFailed
from .entry_kernels import list_entries, unpack_entries
from .order_kernels import DIGIT_BITS, FEW, OFFSET, PASSES, Workspace, drop_repeats, gather, sort_entries
from .pages import PagedBuffer, entry_bytes

#: Sorted records are handed on in blocks that are still in the cache when they are written.
_BLOCK_BYTES, _BLOCK_ROWS = 2**21, 2**17


@dataclass(frozen=True)
class Window:
    """Entries in memory, as pieces of `data` listed in input order."""

    data: Bytes
    starts: Ints
    ends: Ints

    @property
    def size(self) -> int:
        return int((self.ends - self.starts).sum())


class SpellingsDiffer(Exception):
    """Two keys tie in their leading columns, but those were not spelled alike in the input."""

    def __init__(self, first_key: bytes, second_key: bytes) -> None:
        super().__init__()
        self.keys = (first_key, second_key)


class Sorter:
    """Sorts windows one after another in the same memory, for up to `room` records in each.

    `unique` drops repeats of the leading key columns. `spelled` says that keys carry those columns'
    spellings, and then a repeat in another spelling raises `SpellingsDiffer`.
    """

    def __init__(self, room: int, unique: bool = False, spelled: bool = False) -> None:
        self._room, self._unique, self._spelled = room, unique, spelled
        order, spare = np.empty(room + 1, np.int64), np.empty(room + 1, np.int64)
        counts, pending = np.empty(PASSES << DIGIT_BITS, np.int64), np.empty(3 * (room // FEW + 1), np.int64)
        self._space = Workspace(order, spare, counts, pending)
        self._block = padded(_BLOCK_BYTES)
        self._offsets = np.zeros(_BLOCK_ROWS + 1, np.int64)
        self._last_key = b""

    def load(self, window: Window, room: int) -> int | None:
        """Lists a window's entries in input order, and gives their number; None if there are over `room`."""
        order, room = self._space.order, min(room, self._room)
        count = list_entries(window.data, window.starts, window.ends, len(window.starts), order, room)
        if count == -2:
            raise JobFailed("A mapper wrote a run that ends in the middle of a record. Run the job again.")
        return None if count < 0 else count

    def sort(self, window: Window, count: int) -> int:
        """Sorts the loaded entries, and gives how many are left once repeats are dropped."""
        sort_entries(window.data, count, self._space)
        return self._drop_repeats(window, count) if self._unique and count else count

    def _drop_repeats(self, window: Window, count: int) -> int:
        order = self._space.order

        def key(index: int) -> bytes:
            return _key_at(window, int(order[index]) & OFFSET) if index >= 0 else self._last_key

        previous = Spans.of([self._last_key]).data
        kept = drop_repeats(window.data, order, count, previous, len(self._last_key), self._spelled)
        # Packing the kept entries leaves those at the point where it stopped in their places.
        if kept < 0:
            repeat = -1 - kept
            raise SpellingsDiffer(key(repeat - 1), key(repeat))
        self._last_key = key(count - 1)
        return kept

    def records(self, window: Window, count: int) -> Iterator[Spans]:
        """The loaded records, in blocks whose values lie end to end. A block is valid until the next."""
        done = 0
        while done < count:
            block, last = (
                Spans(self._block, self._offsets[:-1], self._offsets[1:]),
                min(count, done + _BLOCK_ROWS),
            )
            fitted = gather(window.data, self._space.order, done, last, block, len(block.data) - PAD)
            if not fitted:
                # A record that is longer than a block is handed on from where it lies.
                offset = int(self._space.order[done]) & OFFSET
                yield unpack(window.data, offset, len(window.data), 1).records
                done += 1
                continue
            done += fitted
            yield block.cut(0, fitted)


def leading_columns(key: bytes) -> bytes:
    """The part of a key that `unique_by` compares."""
    return key[: int.from_bytes(key[-4:], "little")]


def spellings(key: bytes) -> bytes:
    """What a key carries of how its leading columns were spelled."""
    return key[:-5].rpartition(b"\0")[2]


def unpack(data: Bytes, start: int, end: int, room: int, base: int = 0) -> Batch:
    """Up to `room` of the whole entries between two offsets."""
    columns = np.empty((4, room), np.int64)
    keys, records = Spans(data, columns[0], columns[1]), Spans(data, columns[2], columns[3])
    count = unpack_entries(keys, records, start, end, room)
    return Batch(keys.cut(0, count), records.cut(0, count), base)


def _key_at(window: Window, offset: int) -> bytes:
    return unpack(window.data, offset, len(window.data), 1).keys[0]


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
    blocks = sorter.records(window, sorter.sort(window, count))
    return np.frombuffer(b"".join([bytes(block.joined) for block in blocks]), np.int64)
