"""Writing runs, and the index that tells reducers where their windows lie in them."""

import struct
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from ..batch import Batch, Ints
from ..storage import Store, join
from ..storage.checksums import checksum, read_verified, verified, with_checksum
from .boundaries import Boundaries, WindowFinder
from .entry_kernels import LONG
from .geometry import RUN_BUFFER_OVERHEAD, writes_behind
from .pages import PagedBuffer, entry_bytes
from .pieces import RunCompressor

#: The index has this many integers for each piece: its offset and size in the run, its size once
#: decompressed, and its checksum.
_INDEX_FIELDS = 4
_CHECKSUM_BYTES = 8


@dataclass(frozen=True)
class MapOutput:
    """The runs that one map attempt wrote."""

    paths: tuple[str, ...]
    #: `int64[runs, windows, _INDEX_FIELDS]`.
    pieces: bytes
    #: For each segment, the bytes of its records without their keys.
    record_bytes: tuple[int, ...]


@dataclass(frozen=True)
class RunIndex:
    """The runs of some mappers, by mapper. It replaces what an earlier index said of those mappers."""

    runs: dict[int, tuple[str, ...]]
    #: The path of an object with a row for each window: `int64[runs, _INDEX_FIELDS]` and a checksum. One
    #: range read gives a reducer all that it needs.
    path: str


class RunWriter:
    """Groups records by window, and writes a run whenever `run_bytes` are full.

    All its buffers fit in `memory` bytes. On an object store, one run is uploaded while the next fills if
    there is room for both.
    """

    def __init__(
        self, store: Store, folder: str, boundaries: Boundaries, run_bytes: int, memory: int
    ) -> None:
        self._store = store
        self._folder = folder
        self._boundaries = boundaries
        self._finder = WindowFinder(boundaries)
        overlap = store.slow_requests and writes_behind(run_bytes, memory)
        self._buffers = [PagedBuffer(boundaries.windows, run_bytes) for _ in range(2 if overlap else 1)]
        self._uploader = ThreadPoolExecutor(1) if overlap else None
        self._upload: Future[None] | None = None
        spare = memory - int(len(self._buffers) * run_bytes * RUN_BUFFER_OVERHEAD)
        self._compressor = RunCompressor(max(0, spare))
        self._paths: list[str] = []
        self._pieces: list[bytes] = []
        self._record_bytes = np.zeros(boundaries.windows, np.int64)

    def add(self, batch: Batch) -> None:
        self._add(batch, 0, len(batch), self._finder.windows_of(batch))

    def _add(self, batch: Batch, first: int, last: int, windows: Ints) -> None:
        size = entry_bytes(batch, first, last)
        buffer = self._buffers[0]
        if size + buffer.size <= buffer.capacity:
            buffer.add(batch, first, last, windows)
        elif size > buffer.capacity // 8 and last - first > 1:
            middle = (first + last) // 2
            self._add(batch, first, middle, windows)
            self._add(batch, middle, last, windows)
        else:
            self._flush()
            if size > buffer.capacity:
                self._write_alone(batch, first, int(windows[first]))
            else:
                self._buffers[0].add(batch, first, last, windows)

    def _write_alone(self, batch: Batch, row: int, window: int) -> None:
        """Writes a record that is larger than the buffer as a run of its own, straight from the batch."""
        key = batch.keys.cut(row, row + 1).joined
        record = batch.records.cut(row, row + 1).joined
        entry = [memoryview(struct.pack("<BBII", LONG, LONG, len(key), len(record))), key, record]
        offsets = np.zeros(self._boundaries.windows + 1, np.int64)
        offsets[window + 1 :] = sum(map(len, entry))
        self._record_bytes[window] += len(record)
        self._store_run([view for view in entry if view], offsets)
        self._await_upload()

    def _flush(self) -> None:
        pages, offsets, record_bytes = self._buffers[0].drain()
        self._record_bytes += record_bytes
        if pages:
            self._store_run(pages, offsets)
            self._buffers.reverse()

    def _await_upload(self) -> None:
        if self._upload:
            self._upload.result()

    def _store_run(self, pages: list[memoryview], offsets: Ints) -> None:
        """`offsets` says where each window's piece starts in the pages, and where the last one ends."""
        self._await_upload()
        self._compressor.start_run(pages)
        path = join(self._folder, f"run-{len(self._paths)}")
        first_pages = np.searchsorted(np.cumsum([0, *map(len, pages)]), offsets).tolist()
        sizes = np.diff(offsets).tolist()
        pieces = [
            self._compressor.compress(pages[first_pages[window] : first_pages[window + 1]], size)
            for window, size in enumerate(sizes)
        ]
        self._paths.append(path)
        if self._uploader:
            self._upload = self._uploader.submit(self._write, path, pieces, sizes)
        else:
            self._write(path, pieces, sizes)

    def _write(self, path: str, pieces: list[list[memoryview]], sizes: list[int]) -> None:
        """Writes a run and notes its index. `sizes` are those of the pieces before compression."""
        index: list[int] = []
        end = 0

        def indexed_pages() -> Iterator[memoryview]:
            # Each piece is hashed as the store asks for it, so that both read it from the processor's cache.
            nonlocal end
            for piece, size in zip(pieces, sizes, strict=True):
                stored_size = sum(map(len, piece))
                index.extend((end, stored_size, size, checksum(piece)))
                end += stored_size
                yield from piece

        started = time.perf_counter()
        self._store.write(path, indexed_pages())
        self._compressor.note_write(end, time.perf_counter() - started)
        self._pieces.append(np.array(index, np.int64).tobytes())

    def finish(self) -> MapOutput:
        self._flush()
        self.close()
        self._await_upload()
        record_bytes = np.add.reduceat(self._record_bytes, self._boundaries.segments[:-1]).tolist()
        return MapOutput(tuple(self._paths), b"".join(self._pieces), tuple(record_bytes))

    def close(self) -> None:
        """Waits for any upload in progress, so that nothing is written after a task has ended."""
        if self._uploader:
            self._uploader.shutdown()


def write_runs(
    store: Store, folder: str, batches: Iterable[Batch], boundaries: Boundaries, run_bytes: int, memory: int
) -> MapOutput:
    with closing(RunWriter(store, folder, boundaries, run_bytes, memory)) as writer:
        for batch in batches:
            writer.add(batch)
        return writer.finish()


def write_index(store: Store, path: str, outputs: Mapping[int, MapOutput]) -> RunIndex:
    runs = sum(len(output.paths) for output in outputs.values())
    if runs:
        pieces = np.frombuffer(b"".join(output.pieces for output in outputs.values()), np.int64)
        by_window = pieces.reshape(runs, -1, _INDEX_FIELDS).swapaxes(0, 1)
        store.write(path, [with_checksum(row.tobytes()) for row in by_window])
    return RunIndex({mapper: output.paths for mapper, output in outputs.items()}, path)


def read_index(store: Store, index: RunIndex, first: int, last: int) -> dict[str, Ints]:
    """For each run's path, `int64[windows, _INDEX_FIELDS]` for the windows from `first` up to `last`.

    Raises DamagedScratch if a row fails its checksum.
    """
    paths = [path for runs in index.runs.values() for path in runs]
    if not paths:
        return {}
    row = 8 * _INDEX_FIELDS * len(paths) + _CHECKSUM_BYTES

    def read() -> bytes:
        stored = store.read(index.path, first * row, last * row)
        starts = range(0, (last - first) * row, row)
        return b"".join(verified(stored[at : at + row], index.path) for at in starts)

    by_window = np.frombuffer(read_verified(index.path, read), np.int64)
    return dict(zip(paths, by_window.reshape(-1, len(paths), _INDEX_FIELDS).swapaxes(0, 1), strict=True))
