"""Writing runs, and the index that tells reducers where their windows lie in them."""

import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Ints
from ..storage import Store, join
from .boundaries import Boundaries, WindowFinder
from .geometry import INDEX_BATCHES
from .pages import PagedBuffer, entry_bytes
from .pieces import Packer


@dataclass(frozen=True)
class MapOutput:
    """The runs that one map attempt wrote."""

    paths: tuple[str, ...]
    #: Pairs of 64-bit integers: for each run, where each window starts and the last ends, as stored and as
    #: it would be uncompressed.
    offsets: bytes
    #: For each segment.
    rows: tuple[int, ...]
    record_bytes: tuple[int, ...]


@dataclass(frozen=True)
class IndexBatch:
    """Some mappers' runs. It replaces whatever an earlier batch said of those mappers."""

    runs: dict[int, tuple[str, ...]]
    #: An object of those pairs, a row for each window and a column for each run, so that one range read
    #: gives a reducer all that it needs.
    index: str


class RunWriter:
    """Groups records by window, and writes a run whenever `run_bytes` are full.

    With `overlap`, one run is written while the next fills, which takes twice the memory.
    """

    def __init__(
        self, store: Store, folder: str, boundaries: Boundaries, run_bytes: int, overlap: bool = False
    ) -> None:
        self._store, self._folder, self._boundaries = store, folder, boundaries
        self._finder = WindowFinder(boundaries)
        self._buffers = [PagedBuffer(boundaries.windows, run_bytes) for _ in range(1 + overlap)]
        self._uploader = ThreadPoolExecutor(1) if overlap else None
        self._upload: Future[None] | None = None
        self._packer = Packer()
        self._paths: list[str] = []
        self._offsets: list[bytes] = []
        self._counts = np.zeros((boundaries.windows, 2), np.int64)

    def add(self, batch: Batch) -> None:
        self._add(batch, 0, len(batch), self._finder.windows_of(batch))

    def _add(self, batch: Batch, first: int, last: int, windows: Ints) -> None:
        size, buffer = entry_bytes(batch, first, last), self._buffers[0]
        if size + buffer.size <= buffer.capacity:
            buffer.add(batch, first, last, windows)
        elif size > buffer.capacity // 8 and last - first > 1:
            middle = (first + last) // 2
            self._add(batch, first, middle, windows)
            self._add(batch, middle, last, windows)
        else:
            self._flush()
            if size > self._buffers[0].capacity:
                self._buffers[0] = PagedBuffer(self._boundaries.windows, size)
            self._buffers[0].add(batch, first, last, windows)

    def _flush(self) -> None:
        pages, offsets, counts = self._buffers[0].drain()
        if self._upload:
            self._upload.result()
        if not pages:
            return
        path = join(self._folder, f"run-{len(self._paths)}")
        pages, stored = self._packer.pack(pages, offsets)
        if self._uploader:
            self._upload = self._uploader.submit(self._write, path, pages, int(stored[-1]))
            self._buffers.reverse()
        else:
            self._write(path, pages, int(stored[-1]))
        self._paths.append(path)
        self._offsets.append(np.column_stack([stored, offsets]).tobytes())
        self._counts += counts

    def _write(self, path: str, pages: list[memoryview], size: int) -> None:
        started = time.perf_counter()
        self._store.write(path, pages)
        self._packer.note_write(size, time.perf_counter() - started)

    def finish(self) -> MapOutput:
        self._flush()
        self.close()
        if self._upload:
            self._upload.result()
        rows, record_bytes = np.add.reduceat(self._counts, self._boundaries.segments[:-1]).T.tolist()
        return MapOutput(tuple(self._paths), b"".join(self._offsets), tuple(rows), tuple(record_bytes))

    def close(self) -> None:
        """Waits for a run that is on its way, so that nothing is written after a task has ended."""
        if self._uploader:
            self._uploader.shutdown()


def write_index(store: Store, path: str, outputs: Mapping[int, MapOutput]) -> IndexBatch:
    runs = sum(len(output.paths) for output in outputs.values())
    if runs:
        offsets = np.frombuffer(b"".join(output.offsets for output in outputs.values()), np.int64)
        store.write(path, offsets.reshape(runs, -1, 2).swapaxes(0, 1).tobytes())
    return IndexBatch({mapper: output.paths for mapper, output in outputs.items()}, path)


class Announcer:
    """Gathers finished mappers into a few index batches: the first when reducers start, and then whenever
    the number still running has halved."""

    def __init__(self, store: Store, folder: str, mappers: int, start_at: float | None) -> None:
        self._store, self._folder, self._mappers = store, folder, mappers
        self._due = mappers if start_at is None else start_at * mappers
        self._finished: set[int] = set()
        self._fresh: dict[int, MapOutput] = {}
        self._batches = 0

    def add(self, mapper: int, output: MapOutput) -> IndexBatch | None:
        """Notes a mapper's output, and gives a batch to publish if one is due."""
        self._fresh[mapper] = output
        self._finished.add(mapper)
        if not self._due <= len(self._finished) < self._mappers or self._batches == INDEX_BATCHES - 1:
            return None
        self._due = (len(self._finished) + self._mappers) // 2
        return self.rest()

    def rest(self) -> IndexBatch:
        """All that has not been announced."""
        self._batches += 1
        fresh, self._fresh = self._fresh, {}
        return write_index(self._store, join(self._folder, f"index-{self._batches}"), fresh)
