"""Fetching the next ranges of an input in threads, while the caller works on the current one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from .store import Entry, Store

if TYPE_CHECKING:
    from concurrent.futures import Future

_MOST_READS = 16


class Read(NamedTuple):
    """A range of input positions, and the function that returns a buffer with its bytes."""

    start: int
    end: int
    fetch: Callable[[], Any]


class ReadAhead:
    """Runs `reads`, which are in rising order. A read's error is raised when its bytes are asked for.

    It holds the current read and the next, and starts more while they total under `limit` bytes.
    """

    def __init__(self, reads: Iterable[Read], limit: int) -> None:
        from concurrent.futures import ThreadPoolExecutor

        self._planned = iter(reads)
        self._limit = limit
        self._started: deque[tuple[int, int, Future[Any]]] = deque()
        self._threads = ThreadPoolExecutor(_MOST_READS, "read-ahead")

    def __iter__(self) -> Iterator[Any]:
        while self._start_more():
            yield self._started[0][2].result()
            self._started.popleft()

    def copy_into(self, position: int, target: Any) -> int:
        """Copies bytes from `position` on, and drops earlier reads. Returns the number of bytes copied.

        That is less than `target` holds if the rest was not planned, or has been dropped.
        """
        copied = 0
        while copied < len(target) and self._start_more() and position >= self._started[0][0]:
            start, end, future = self._started[0]
            size = min(len(target) - copied, max(0, end - position))
            target[copied : copied + size] = future.result()[position - start : position - start + size]
            copied += size
            position += size
            if position >= end:
                self._started.popleft()
        return copied

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _start_more(self) -> bool:
        """Starts as many reads as there is room for. Returns False if none is left."""
        while self._has_room() and (read := next(self._planned, None)):
            self._started.append((read.start, read.end, self._threads.submit(read.fetch)))
        return bool(self._started)

    def _has_room(self) -> bool:
        held = sum(end - start for start, end, _ in self._started)
        return len(self._started) < 2 or (len(self._started) < _MOST_READS and held < self._limit)


def read_chunks(
    store: Store, entry: Entry, start: int, end: int, size: int
) -> Generator[memoryview, None, None]:
    """Yields the bytes `[start:end]` of this version of a file, in chunks of `size`.

    Two buffers take turns, so a chunk is valid only until the next one is asked for.
    """
    end = min(end, entry.size)
    offsets = range(start, end, size)
    buffers = [memoryview(bytearray(min(size, end - offset))) for offset in offsets[:2]]

    def fetch(index: int) -> memoryview:
        chunk = buffers[index % 2][: end - offsets[index]]
        store.read_into(entry.path, offsets[index], chunk, entry.version)
        return chunk

    if len(offsets) == 1:
        yield fetch(0)
        return
    reads = (Read(offset, offset + size, partial(fetch, index)) for index, offset in enumerate(offsets))
    with closing(ReadAhead(reads, limit=0)) as chunks:
        yield from chunks
