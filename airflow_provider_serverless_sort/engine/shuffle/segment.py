"""A reducer's side: fetches its windows from every run, and sorts them within its memory."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from ..batch import PAD, Batch, Bytes, Ints, Spans, padded
from ..errors import NotFound
from ..storage import Store, join
from .boundaries import Sample
from .geometry import MB, ORDER_BYTES, PARALLEL_READS, reads_ahead, window_limit
from .ordering import Sorter, Window, unpack
from .runs import IndexBatch, RunWriter, write_index

_BATCH_ROWS = 2**15
_SAMPLED_ROWS = 20_000

#: A run, a range of it, and where that goes in a buffer.
Read = tuple[str, int, int, int]


class Segment:
    """The windows from `first` up to `last`. `folder` is for cutting up a window that is too large."""

    def __init__(self, store: Store, folder: str, first: int, last: int, memory: int) -> None:
        self._store, self._folder, self._first, self._last, self._memory = store, folder, first, last, memory
        self._limit = window_limit(memory)
        self._runs: dict[int, tuple[str, ...]] = {}
        self._offsets: dict[str, Ints] = {}
        #: The buffer for the first window, and where each run's piece of it lies there.
        self._early = padded(0)
        self._prefetched: dict[str, int] = {}
        self._prefetched_end = 0

    def add(self, batch: IndexBatch, prefetch: bool = False) -> None:
        """Learns of some mappers' runs. With `prefetch`, reads their pieces of the first window now."""
        self._runs |= batch.runs
        paths = list(itertools.chain(*batch.runs.values()))
        if paths:
            row = 8 * len(paths)
            index = self._store.read(batch.index, self._first * row, (self._last + 1) * row)
            self._offsets |= zip(paths, np.frombuffer(index, np.int64).reshape(-1, len(paths)).T, strict=True)
        if prefetch and self._store.remote:
            self._prefetch(paths)

    def _prefetch(self, paths: list[str]) -> None:
        reads, end = _place(
            [(path, *self._offsets[path][:2].tolist()) for path in paths], self._prefetched_end
        )
        if end <= self._limit:
            if not self._prefetched:
                self._early = padded(self._limit)
            # Until the mappers are sealed, a run may be withdrawn. One that was not is read again later.
            with contextlib.suppress(NotFound):
                self._read(reads, self._early)
                self._prefetched |= {path: at for path, _, _, at in reads}
                self._prefetched_end = end

    def _read(self, reads: list[Read], buffer: Bytes) -> None:
        view = buffer.data

        def read(path: str, start: int, end: int, at: int) -> None:
            self._store.read_into(path, start, view[at : at + end - start])

        if self._store.remote and len(reads) > 1:
            with ThreadPoolExecutor(PARALLEL_READS) as pool:
                list(pool.map(read, *zip(*reads, strict=True)))
        else:
            for one in reads:
                read(*one)

    def _pieces(self) -> list[list[tuple[str, int, int]]]:
        """For each window, its range of each run, in input order."""
        paths = [path for mapper in sorted(self._runs) for path in self._runs[mapper]]
        rows = np.array([self._offsets[path] for path in paths]).T.tolist()
        return [list(zip(paths, starts, ends, strict=True)) for starts, ends in itertools.pairwise(rows)]

    def _fetch(
        self, pieces: list[tuple[str, int, int]], buffer: Bytes, held: dict[str, int]
    ) -> Window | None:
        """Reads the pieces that `buffer` does not hold yet. None if they do not fit."""
        missing = [piece for piece in pieces if piece[0] not in held]
        reads, end = _place(missing, self._prefetched_end if held else 0)
        if end > self._limit:
            return None
        self._read(reads, buffer)
        places = held | {path: at for path, _, _, at in reads}
        spans = [(places[path], places[path] + end - start) for path, start, end in pieces if end > start]
        return Window(buffer, *np.array(spans, np.int64).reshape(-1, 2).T.copy())

    def records(
        self, progress: Callable[[float], None], sort: bool = True, unique: bool = False
    ) -> Iterator[Spans]:
        """The segment's records in key order (or window by window in input order), in blocks that lie end to
        end and are valid until the next. `unique` keeps the first for each value of the leading columns."""
        sizes = {path: int(offsets[-1] - offsets[0]) for path, offsets in self._offsets.items()}
        total, done = sum(sizes[path] for paths in self._runs.values() for path in paths), 0
        sorter = Sorter(min(self._limit // ORDER_BYTES, total // 2) + 1, unique)
        for window, count in self._windows(sorter):
            size, kept, given = window.size, sorter.sort(window, count) if sort else count, 0
            for block in sorter.records(window, kept):
                progress((done + size * (kept + given) / (2 * kept)) / total)
                yield block
                given += len(block)
            done += size

    def _windows(self, sorter: Sorter) -> Iterator[tuple[Window, int]]:
        """Loads each window into `sorter`. On a remote store, reads the next meanwhile if both fit."""
        windows = self._pieces()
        sizes = [sum(end - start for _, start, end in pieces) for pieces in windows]
        ahead = self._store.remote and reads_ahead(max(sizes, default=0), self._memory)
        buffers = [self._early if self._prefetched else padded(self._limit), padded(self._limit * ahead)]
        self._early = padded(0)
        with ThreadPoolExecutor(1) as pool:
            coming: Future[Window | None] | None = None
            for number, pieces in enumerate(windows):
                held = {} if number else self._prefetched
                window = coming.result() if coming else self._fetch(pieces, buffers[0], held)
                if ahead and number + 1 < len(windows):
                    buffers.reverse()
                    coming = pool.submit(self._fetch, windows[number + 1], buffers[0], {})
                count = sorter.load(window, (self._limit - sizes[number]) // ORDER_BYTES) if window else None
                if window and count is not None:
                    yield window, count
                else:
                    # Fresh buffers give the memory back, for the cutting to use.
                    window, buffers[ahead] = None, padded(self._limit)
                    yield from self._cut_again(pieces, sizes[number], number, sorter)

    def _cut_again(
        self, pieces: list[tuple[str, int, int]], size: int, number: int, sorter: Sorter
    ) -> Iterator[tuple[Window, int]]:
        """Shuffles one oversized window through scratch, by a sample of the window itself."""
        sample, rows, seen = Sample(), 0, 0
        for batch in self._stream(pieces):
            rows, seen = rows + len(batch), seen + batch.records.extent
            sample.add(batch, stride=max(1, rows * size // max(seen, 1) // _SAMPLED_ROWS))
        if rows <= 1:
            reads, end = _place(pieces, 0)
            window = Window(padded(end), np.array([0]), np.array([end]))
            self._read(reads, window.data)
            yield window, sorter.load(window, 1) or 0
            return
        folder, boundaries = join(self._folder, f"window-{number}"), sample.boundaries(2, self._limit // 2)
        writer = RunWriter(self._store, folder, boundaries, self._limit // 2)
        for batch in self._stream(pieces):
            writer.add(batch)
        inner = Segment(self._store, folder, 0, boundaries.windows, self._memory)
        inner.add(write_index(self._store, join(folder, "index"), {0: writer.finish()}))
        del writer
        yield from inner._windows(sorter)
        self._store.delete_tree(folder)

    def _stream(self, pieces: list[tuple[str, int, int]]) -> Iterator[Batch]:
        """A window's entries in input order, a few megabytes at a time."""
        buffer, position = padded(min(16 * MB, self._limit // 8 + 1)), 0
        for path, start, end in pieces:
            while start < end:
                size, at = min(end - start, len(buffer) - PAD), 0
                self._store.read_into(path, start, buffer[:size].data)
                while batch := unpack(buffer, at, size, _BATCH_ROWS, position):
                    at = int(batch.records.ends[-1])
                    yield batch
                if not at:
                    buffer = padded(2 * len(buffer))
                start, position = start + at, position + at


def _place(pieces: list[tuple[str, int, int]], at: int) -> tuple[list[Read], int]:
    """Lays pieces end to end in a buffer, from `at`."""
    reads = []
    for path, start, end in pieces:
        if end > start:
            reads.append((path, start, end, at))
            at += end - start
    return reads, at
