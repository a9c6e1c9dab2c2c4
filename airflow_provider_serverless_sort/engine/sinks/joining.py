"""Copying scratch files into one output file, an upload part at a time.

Each scratch file has a CRC-32. Upload parts cut across the files, so the CRCs of a file's slices are
combined to check it. A file that does not match is copied again, since it may have been damaged in transit.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from operator import itemgetter

from ..errors import DamagedScratch, StorageError
from ..execution import Context, Job, Phase
from ..memory import MemoryBudget
from ..storage import Store, basename
from ..storage.checksums import crc32, joined_crc32
from ..storage.store import MAX_PARTS, MB
from .committing import check_not_cancelled, output_store
from .shared_file import SharedFile, begin_file
from .written import ScratchFile, Staged

#: The most that one task copies.
_TASK_BYTES = 64 * MB
#: A file that fails its checksum in this many copies is taken to be damaged in scratch.
_MOST_COPIES = 4

_Source = ScratchFile | bytes
#: The CRC-32 and the size of each slice that an upload part was made of.
_Checksums = list[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class _Range:
    path: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class _UploadPart:
    offset: int
    slices: list[_Range | bytes]

    def reads(self, paths: Iterable[str]) -> bool:
        return not {one.path for one in self.slices if isinstance(one, _Range)}.isdisjoint(paths)


def parts_per_task(part_size: int, parts: int = MAX_PARTS, workers: int = 1) -> int:
    """Returns how many upload parts one task copies. If that is all of them, the coordinator does it."""
    return max(1, min(_TASK_BYTES // part_size, parts // workers))


def join_fragments(job: Job, shared: SharedFile) -> Staged:
    """Completes a shared file, once every span is written."""
    placed = []
    if output_store(job, shared.upload.path).min_upload_part:
        for entry in job.store.list(shared.fragments):
            offset, crc = map(int, basename(entry.path).split("-"))
            placed.append((offset, ScratchFile(entry.path, entry.size, crc)))
    return _join(job, shared, sorted(placed, key=itemgetter(0)))


def concatenate(job: Job, path: str, sources: Sequence[_Source]) -> Staged:
    """Writes a file that holds `sources` in order."""
    *offsets, size = accumulate(map(_size, sources), initial=0)
    return _join(job, begin_file(job, path, size), list(zip(offsets, sources, strict=True)))


def _join(job: Job, shared: SharedFile, placed: Sequence[tuple[int, _Source]]) -> Staged:
    """Copies each source to its offset. Raises DamagedScratch if one is no longer what was written."""
    parts = all_parts = _cut_into_parts(placed, shared.part_size)
    checksums: dict[int, _Checksums] = {}
    for _ in range(_MOST_COPIES):
        checksums.update(zip((part.offset for part in parts), _copy(job, shared, parts), strict=True))
        damaged = _damaged([source for _, source in placed], checksums.values())
        if not damaged:
            return Staged(shared.upload, shared.size)
        parts = [part for part in all_parts if part.reads(damaged)]
    raise DamagedScratch(min(damaged))


def _copy(job: Job, shared: SharedFile, parts: list[_UploadPart]) -> list[_Checksums]:
    """Uploads the parts, on workers if they are many. Returns the checksums of what each was made of."""
    store = output_store(job, shared.upload.path)
    # Writers to one file on disk take turns, so one thread is as fast as many.
    step = 1
    if store.slow_requests:
        step = parts_per_task(shared.part_size, len(parts), 1 if job.inline else job.limits.concurrency)
    groups = [parts[first : first + step] for first in range(0, len(parts), step)]
    if store.slow_requests and len(groups) > 1:
        return list(chain(*job.run(Phase("join", join_task, shared, groups, speculative=True))))
    checksums = []
    for group in groups:
        check_not_cancelled(job)
        checksums += store.each(partial(_copy_part, job.store, store, shared), group)
    return checksums


def join_task(context: Context, shared: SharedFile, parts: list[_UploadPart]) -> list[_Checksums]:
    store = context.output_store(shared.upload.path)
    at_once = max(1, MemoryBudget(context.memory).join // shared.part_size)
    checksums = []
    for first in range(0, len(parts), at_once):
        context.progress(first / len(parts))
        group = parts[first : first + at_once]
        checksums += store.each(partial(_copy_part, context.store, store, shared), group)
    return checksums


def _copy_part(scratch: Store, store: Store, shared: SharedFile, part: _UploadPart) -> _Checksums:
    def fetch(one: _Range | bytes) -> bytes | memoryview:
        return scratch.view(one.path, one.start, one.end) if isinstance(one, _Range) else one

    data = list(scratch.overlap(fetch, part.slices))
    found = sum(map(len, data))
    wanted = min(shared.part_size, shared.size - part.offset)
    if found != wanted:
        raise StorageError(
            f"Scratch holds only {found:,} of {wanted:,} bytes for a part of {shared.upload.path}."
        )
    store.write_part(shared.upload, part.offset // shared.part_size + 1, part.offset, data)
    return [(crc32([one]), len(one)) for one in data]


def _damaged(sources: list[_Source], checksums: Iterable[_Checksums]) -> set[str]:
    """Returns the files whose CRC differs from that of their copied slices. Both arguments are in order."""
    slices = chain.from_iterable(checksums)
    damaged = set()
    for source in sources:
        own = []
        left = _size(source)
        while left:
            crc, size = next(slices)
            own.append((crc, size))
            left -= size
        if isinstance(source, ScratchFile) and joined_crc32(own) != source.crc32:
            damaged.add(source.path)
    return damaged


def _size(source: _Source) -> int:
    return source.size if isinstance(source, ScratchFile) else len(source)


def _cut_into_parts(placed: Sequence[tuple[int, _Source]], part_size: int) -> list[_UploadPart]:
    """Cuts sources at rising offsets wherever they cross from one upload part into the next."""
    slices: dict[int, list[_Range | bytes]] = defaultdict(list)
    for offset, source in placed:
        start = 0
        while start < _size(source):
            index, inside = divmod(offset + start, part_size)
            end = min(start + part_size - inside, _size(source))
            if isinstance(source, ScratchFile):
                slices[index].append(_Range(source.path, start, end))
            else:
                slices[index].append(source[start:end])
            start = end
    return [_UploadPart(index * part_size, own) for index, own in slices.items()]
