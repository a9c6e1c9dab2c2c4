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
from .geometry import ORDER_BYTES, PARALLEL_READS, reads_ahead, window_limit
from .ordering import Sorter, Window, unpack
from .pieces import Piece, damaged, read_piece
from .runs import IndexBatch, RunWriter, write_index

_BATCH_ROWS = 2**15
_SAMPLED_ROWS = 20_000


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

    def add(self, batch: IndexBatch) -> None:
        """Learns of some mappers' runs."""
        self._runs |= batch.runs
        paths = list(itertools.chain(*batch.runs.values()))
        if paths:
            row = 16 * len(paths)
            index = np.frombuffer(
                self._store.read(batch.index, self._first * row, (self._last + 1) * row), np.int64
            )
            self._offsets |= zip(paths, index.reshape(-1, len(paths), 2).swapaxes(0, 1), strict=True)

    def prefetch(self) -> None:
        """Reads the known runs' pieces of the first window, as far as that has not been done."""
        if not self._store.remote:
            return
        missing = [piece for piece in self._pieces(0) if piece.path not in self._prefetched]
        end = self._prefetched_end + sum(piece.size for piece in missing)
        if missing and end <= self._limit:
            self._early = self._early if self._prefetched else padded(self._limit)
            # Until the mappers are sealed, a run may be withdrawn. One that was not is read again later.
            with contextlib.suppress(NotFound):
                self._prefetched |= self._read(missing, self._early, self._prefetched_end)
                self._prefetched_end = end

    def _paths(self) -> list[str]:
        return [path for mapper in sorted(self._runs) for path in self._runs[mapper]]

    def _pieces(self, window: int) -> list[Piece]:
        """In input order."""
        edges = ((path, self._offsets[path][window : window + 2].tolist()) for path in self._paths())
        return [Piece(path, at[0], to[0] - at[0], to[1] - at[1]) for path, (at, to) in edges if to[1] > at[1]]

    def _read(self, pieces: list[Piece], buffer: Bytes, start: int) -> dict[str, int]:
        """Lays pieces end to end in a buffer from `start`, and gives each one's place by its run."""
        view, places = (
            buffer.data,
            list(itertools.accumulate((piece.size for piece in pieces), initial=start)),
        )

        def read(piece: Piece, at: int) -> None:
            read_piece(self._store, piece, view[at : at + piece.size])

        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            list((pool.map if self._store.remote else map)(read, pieces, places))
        return {piece.path: at for piece, at in zip(pieces, places, strict=False)}

    def _fetch(self, number: int, buffer: Bytes) -> Window | None:
        """Reads the pieces of a window that were not prefetched. None if they do not fit."""
        pieces = self._pieces(number)
        held, start = ({}, 0) if number else (self._prefetched, self._prefetched_end)
        missing = [piece for piece in pieces if piece.path not in held]
        if start + sum(piece.size for piece in missing) > len(buffer) - PAD:
            return None
        places = held | self._read(missing, buffer, start)
        starts = np.array([places[piece.path] for piece in pieces], np.int64)
        return Window(buffer, starts, starts + np.array([piece.size for piece in pieces], np.int64))

    def _sizes(self) -> list[int]:
        edges = sum(
            (self._offsets[path][:, 1] for path in self._paths()), np.zeros(self._last - self._first + 1, int)
        )
        return list(np.diff(edges).tolist())

    def records(
        self, progress: Callable[[float], None], sort: bool = True, unique: bool = False
    ) -> Iterator[Spans]:
        """The segment's records in key order (or window by window in input order), in blocks that lie end to
        end and are valid until the next. `unique` keeps the first for each value of the leading columns."""
        total, done = sum(self._sizes()), 0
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
        sizes = self._sizes()
        ahead = self._store.remote and reads_ahead(max(sizes, default=0), self._memory)
        buffers = [self._early if self._prefetched else padded(self._limit), padded(self._limit * ahead)]
        self._early = padded(0)
        with ThreadPoolExecutor(1) as pool:
            coming: Future[Window | None] | None = None
            for number, size in enumerate(sizes):
                window = coming.result() if coming else self._fetch(number, buffers[0])
                if ahead and number + 1 < len(sizes):
                    buffers.reverse()
                    coming = pool.submit(self._fetch, number + 1, buffers[0])
                count = sorter.load(window, (self._limit - size) // ORDER_BYTES) if window else None
                if window and count is not None:
                    yield window, count
                else:
                    # A fresh buffer gives the memory back, for the cutting to use.
                    window, buffers[ahead] = None, padded(self._limit)
                    yield from self._cut_again(number, size, sorter)

    def _cut_again(self, number: int, size: int, sorter: Sorter) -> Iterator[tuple[Window, int]]:
        """Shuffles one oversized window through scratch, by a sample of the window itself."""
        pieces, sample, rows, seen = self._pieces(number), Sample(), 0, 0
        for batch in self._stream(pieces):
            rows, seen = rows + len(batch), seen + batch.records.extent
            sample.add(batch, stride=max(1, rows * size // max(seen, 1) // _SAMPLED_ROWS))
        if rows <= 1:
            window = Window(padded(size), np.array([0]), np.array([size]))
            self._read(pieces, window.data, 0)
            yield window, sorter.load(window, 1) or 0
            return
        folder, boundaries = join(self._folder, f"window-{number}"), sample.boundaries(2, self._limit // 2)
        writer = RunWriter(self._store, folder, boundaries, self._limit // 3)
        for batch in self._stream(pieces):
            writer.add(batch)
        inner = Segment(self._store, folder, 0, boundaries.windows, self._memory)
        inner.add(write_index(self._store, join(folder, "index"), {0: writer.finish()}))
        del writer
        yield from inner._windows(sorter)
        self._store.delete_tree(folder)

    def _stream(self, pieces: list[Piece]) -> Iterator[Batch]:
        """A window's entries in input order, with one piece in memory at a time."""
        position = 0
        for piece in pieces:
            buffer, at = padded(piece.size), 0
            self._read([piece], buffer, 0)
            while batch := unpack(buffer, at, piece.size, _BATCH_ROWS, position):
                at = int(batch.records.ends[-1])
                yield batch
            if at != piece.size:
                raise damaged()
            position += at
