"""One output file that many tasks write at once.

On disk, each task writes its span into a hidden file. On an object store, the file is cut into equal cells,
each one part of an upload, whatever the spans are. A task uploads the cells that it covers and leaves its
edges in scratch, to be joined at the end. A backup writes the same bytes to the same places.

Edges and pieces carry a CRC-32. Cells cut across them, so the CRCs of their slices are joined to check it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import Cancelled, DamagedScratch, StorageError, UsageError
from ..execution import Context, Limits, Phase
from ..memory import MemoryBudget, memory_for_transfer
from ..storage import Entry, Store, Upload, basename, join, open_store
from ..storage.digests import crc32, joined_crc32
from ..storage.store import MB, byte_view
from ..storage.uploads import UploadLog
from .replaced import version_to_replace
from .streams import Piece, Staged
from .writer import MIN_CELL, Writer

if TYPE_CHECKING:
    from ..execution import Job

_MAX_CELLS = 9000
_LARGE_CELL = 16 * MB
#: The most that one task joins.
_JOIN_BYTES = 64 * MB


@dataclass(frozen=True, slots=True)
class SharedFile:
    upload: Upload
    size: int
    cell: int
    #: The scratch folder for edges, each named OFFSET-CRC32.
    edges: str


#: Sources, each with its offset in the file.
_Placed = Sequence[tuple[int, Piece | bytes]]


@dataclass(frozen=True, slots=True)
class _Cell:
    offset: int
    sources: list[Piece | bytes]


class _Slice(NamedTuple):
    """What a cell really read of one source."""

    crc32: int
    size: int


def cell_size(size: int, limits: Limits | None = None) -> int:
    """The size of the upload parts of a file of `size` bytes; without `limits`, the least that it can be.

    Larger cells need fewer requests, but each worker leaves about one in edges, which move twice more.
    """
    roomy = min(_LARGE_CELL, size // (32 * limits.concurrency), limits.memory // 32) if limits else 0
    return max(MIN_CELL, roomy, -(-size // _MAX_CELLS))


def join_group(cell: int, cells: int = _MAX_CELLS, workers: int = 1) -> int:
    """How many cells one task joins. The coordinator joins a single group itself."""
    return max(1, min(_JOIN_BYTES // cell, cells // workers))


def check_file(job: Job, path: str) -> None:
    """Refuse, before any work is done, a file that plainly cannot be written."""
    output_store(job, path).check_output(path)


def output_store(job: Job, path: str) -> Store:
    return open_store(path, job.environment.output_access)


def begin_file(job: Job, path: str, size: int) -> SharedFile:
    """Start a file of `size` bytes for `SpanWriter`s. On disk, a lack of space shows here."""
    check_file(job, path)
    upload = UploadLog(job.store, job.folder).start(output_store(job, path), path, exclusive=False, size=size)
    return SharedFile(upload, size, cell_size(size, job.limits), join(job.folder, f"edges-{upload.token}"))


class SpanWriter(Writer):
    """Writes exactly the bytes `[start:end]` of a shared file."""

    def __init__(self, context: Context, shared: SharedFile, start: int, end: int) -> None:
        super().__init__(context.output_store(shared.upload.path), start, context.memory)
        if not 0 <= start <= end <= shared.size:
            raise ValueError(f"The span {start}:{end} is not inside a file of {shared.size} bytes.")
        if self._store.remote and shared.cell > max(MemoryBudget(context.memory).transfer, MIN_CELL):
            raise UsageError(
                f"One file of {shared.size:,} bytes needs worker_memory={memory_for_transfer(shared.cell)} "
                "or more. Raise it, or write a folder of parts."
            )
        self._scratch, self._shared, self._size = context.store, shared, end - start

    def write(self, buffer: Any) -> int:
        if self.tell() + len(byte_view(buffer)) > self._size:
            raise ValueError(f"Writing past the end of a span of {self._size} bytes.")
        return super().write(buffer)

    def _request_size(self, offset: int) -> int:
        return self._shared.cell - offset % self._shared.cell

    def _request(self, offset: int, data: memoryview, last: bool) -> Callable[[], None]:
        shared = self._shared
        index, inside = divmod(offset, shared.cell)
        if self._store.remote and (inside or len(data) < min(shared.cell, shared.size - offset)):
            return partial(self._scratch.write, join(shared.edges, f"{offset}-{crc32([data])}"), data)
        return partial(self._store.write_part, shared.upload, index + 1, offset, data)

    def _finish(self) -> None:
        if self.tell() != self._size:
            raise ValueError(f"Only {self.tell()} bytes were written to a span of {self._size}.")


def finish_file(job: Job, shared: SharedFile, inputs: Sequence[Entry] = ()) -> None:
    """Commit the file, once every span is written. `inputs` are as for `commit_file`."""
    placed = []
    for edge in job.store.list(shared.edges) if shared.upload.id else []:
        offset, crc = map(int, basename(edge.path).split("-"))
        placed.append((offset, Piece(edge.path, 0, edge.size, crc)))
    _join(job, shared, sorted(placed, key=itemgetter(0)))
    commit_file(job, Staged(shared.upload, shared.size), inputs)


def join_pieces(job: Job, path: str, pieces: Sequence[Piece | bytes], inputs: Sequence[Entry] = ()) -> int:
    """Commit one file that holds these whole pieces in order, and return its size."""
    *offsets, size = accumulate(map(_size, pieces), initial=0)
    shared = begin_file(job, path, size)
    _join(job, shared, list(zip(offsets, pieces, strict=True)))
    commit_file(job, Staged(shared.upload, size), inputs)
    return size


def commit_file(job: Job, staged: Staged, inputs: Sequence[Entry] = ()) -> None:
    """Commit a finished file. Raises InputChanged if it replaces one of `inputs` that has changed."""
    check_not_cancelled(job)
    version = version_to_replace(job.environment, staged.path, inputs)
    output_store(job, staged.path).finish_upload(staged.upload, staged.size, version)


def check_not_cancelled(job: Job) -> None:
    if job.environment.cancel.is_set():
        raise Cancelled("The run was cancelled before its output was committed.")


def _join(job: Job, shared: SharedFile, placed: _Placed) -> None:
    """Copy the sources into the file. Raises DamagedScratch if one is no longer what was written."""
    store, cells = output_store(job, shared.upload.path), _cut_into_cells(placed, shared.cell)
    # The writers of a file on disk take turns, so there one thread joins all.
    step = (
        join_group(shared.cell, len(cells), 1 if job.inline else job.limits.concurrency)
        if store.remote
        else 1
    )
    groups = [cells[first : first + step] for first in range(0, len(cells), step)]
    if store.remote and len(groups) > 1:
        copied = job.run(Phase("join", join_task, shared, groups, speculative=True))
    else:
        copied = []
        for group in groups:
            check_not_cancelled(job)
            copied.append(store.each(partial(_write_cell, job.store, store, shared), group))
    _verify([source for _, source in placed], (one for group in copied for cell in group for one in cell))


def _verify(sources: list[Piece | bytes], slices: Iterator[_Slice]) -> None:
    """Compare each piece's checksum with that of the slices in which it was copied. Both are in order."""
    for source in sources:
        own, left = [], _size(source)
        while left:
            own.append(next(slices))
            left -= own[-1].size
        if isinstance(source, Piece) and joined_crc32(own) != source.crc32:
            raise DamagedScratch(source.path)


def join_task(context: Context, shared: SharedFile, cells: list[_Cell]) -> list[list[_Slice]]:
    store = context.output_store(shared.upload.path)
    # A download holds its bytes twice for a moment.
    lanes = max(1, MemoryBudget(context.memory).data // 3 // shared.cell)
    copied = []
    for first in range(0, len(cells), lanes):
        context.progress(first / len(cells))
        copied += store.each(partial(_write_cell, context.store, store, shared), cells[first : first + lanes])
    return copied


def _size(source: Piece | bytes) -> int:
    return source.size if isinstance(source, Piece) else len(source)


def _cut_into_cells(placed: _Placed, cell: int) -> list[_Cell]:
    """Sources at rising offsets, cut wherever they cross from one cell into the next."""
    cells: dict[int, list[Piece | bytes]] = defaultdict(list)
    for offset, source in placed:
        done = 0
        while done < _size(source):
            index, inside = divmod(offset + done, cell)
            size = min(cell - inside, _size(source) - done)
            if isinstance(source, Piece):
                cells[index].append(Piece(source.path, source.start + done, size))
            else:
                cells[index].append(source[done : done + size])
            done += size
    return [_Cell(index * cell, sources) for index, sources in cells.items()]


def _write_cell(scratch: Store, store: Store, shared: SharedFile, cell: _Cell) -> list[_Slice]:
    def fetch(source: Piece | bytes) -> bytes | memoryview:
        if isinstance(source, Piece):
            return scratch.view(source.path, source.start, source.start + source.size)
        return source

    data = scratch.each(fetch, cell.sources) if scratch.remote else list(map(fetch, cell.sources))
    if (got := sum(map(len, data))) != (wanted := min(shared.cell, shared.size - cell.offset)):
        raise StorageError(
            f"Scratch holds only {got:,} of {wanted:,} bytes for a part of {shared.upload.path}."
        )
    store.write_part(shared.upload, cell.offset // shared.cell + 1, cell.offset, data)
    return [_Slice(crc32([one]), len(one)) for one in data]
