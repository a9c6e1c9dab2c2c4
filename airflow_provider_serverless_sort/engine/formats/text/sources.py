"""The files of a text input, laid end to end so that one number gives a position in any of them."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from ...batch import Bytes, padded
from ...storage import Store
from ...storage.checksums import read_verified, verify_range
from ..protocols import StoreOpener

_READS_AHEAD = 16
#: Read past a split's end, for the record that crosses it.
OVERRUN = 64 * 1024


@dataclass(frozen=True)
class Source:
    """One file's text: the file itself, or its expanded copy in scratch."""

    name: str
    size: int
    version: str | None
    #: The input position of its first byte.
    base: int = 0
    scratch_path: str | None = None
    scratch_offset: int = 0
    #: For a copy in scratch, its `BlockChecksums.digests`.
    checksums: bytes = b""

    @property
    def end(self) -> int:
        return self.base + self.size


@dataclass(frozen=True)
class SourceReader:
    """Reads sources, in a worker or in the coordinator."""

    open_store: StoreOpener
    scratch: Store

    def store_of(self, source: Source) -> Store:
        return self.scratch if source.scratch_path else self.open_store(source.name)

    def read_into(self, source: Source, offset: int, target: Bytes) -> Bytes:
        """Fills `target`. Raises DamagedScratch if a copy in scratch has changed since it was written."""
        path = source.scratch_path
        if not path or not source.checksums:
            return self._fill(source, offset, target)

        def read() -> Bytes:
            self._fill(source, offset, target)
            verify_range(target.data, offset, source.checksums, partial(self.peek, source), path)
            return target

        return read_verified(path, read)

    def read(self, source: Source, offset: int, size: int) -> bytes:
        """Up to `size` bytes."""
        return self.read_into(source, offset, _buffer_for(source, offset, size)).tobytes()

    def peek(self, source: Source, offset: int, size: int) -> bytes:
        """Like `read`, but not verified. For short reads whose bytes cannot reach the output."""
        return self._fill(source, offset, _buffer_for(source, offset, size)).tobytes()

    def _fill(self, source: Source, offset: int, target: Bytes) -> Bytes:
        if len(target):
            path = source.scratch_path or source.name
            self.store_of(source).read_into(path, source.scratch_offset + offset, target.data, source.version)
        return target


def _buffer_for(source: Source, offset: int, size: int) -> Bytes:
    size = max(0, min(size, source.size - offset))
    return padded(size)[:size]


class ReadAhead:
    """Reads a range of positions front to back. From an object store, it fetches chunks while the caller
    works on earlier ones, several at once if files are small. On disk the operating system does that."""

    def __init__(
        self, reader: SourceReader, sources: Sequence[Source], start: int, end: int, chunk: int
    ) -> None:
        self._reader, self._chunk = reader, chunk
        self._planned = self._plan(sources, max(start - 1, 0), end + OVERRUN)
        self._coming: deque[tuple[int, int, Future[Bytes]]] = deque()
        self._threads = ThreadPoolExecutor(_READS_AHEAD, "read-ahead")

    def _plan(self, sources: Sequence[Source], start: int, end: int) -> Iterator[tuple[Source, int, int]]:
        for source in sources:
            if self._reader.store_of(source).remote:
                at, stop = max(start, source.base), min(end, source.end)
                while at < stop:
                    size = self._chunk if stop - at > self._chunk + 2 * OVERRUN else stop - at
                    yield source, at, at + size
                    at += size

    def _top_up(self) -> None:
        while len(self._coming) < _READS_AHEAD and (
            len(self._coming) < 2 or sum(end - start for start, end, _ in self._coming) < self._chunk
        ):
            if (planned := next(self._planned, None)) is None:
                return
            source, start, end = planned
            target = padded(end - start)[: end - start]
            fetch = self._threads.submit(self._reader.read_into, source, start - source.base, target)
            self._coming.append((start, end, fetch))

    def read_into(self, source: Source, offset: int, target: Bytes) -> None:
        while len(target):
            self._top_up()
            position = source.base + offset
            if not self._coming or position < self._coming[0][0]:
                self._reader.read_into(source, offset, target)
                return
            start, end, fetch = self._coming[0]
            size = min(len(target), max(0, end - position))
            target[:size] = fetch.result()[position - start : position - start + size]
            target, offset = target[size:], offset + size
            if position + size >= end:
                self._coming.popleft()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
