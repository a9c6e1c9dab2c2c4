"""One output file of known size that many tasks write at once, each its own span of bytes.

On disk, each task writes its span into a hidden file. On an object store, the file is cut into upload parts
of equal size, whatever the spans are. A task uploads those that its span covers in full. The fragments at
either end of its span go to scratch, for `joining` to upload. A backup writes the same bytes to the same
places.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..errors import UsageError
from ..execution import Context, Job, Limits
from ..memory import MemoryBudget, memory_for_upload_part
from ..storage import Upload, join
from ..storage.checksums import crc32
from ..storage.store import MAX_PARTS, MB, byte_view
from ..storage.uploads import start_recorded
from .committing import output_store
from .writer import MIN_UPLOAD_PART, Writer

_LARGE_UPLOAD_PART = 16 * MB


@dataclass(frozen=True, slots=True)
class SharedFile:
    upload: Upload
    size: int
    #: The size of every upload part but the last.
    part_size: int
    #: The scratch folder for fragments, each named OFFSET-CRC32.
    fragments: str


def upload_part_size(size: int, limits: Limits | None = None) -> int:
    """Returns the size of the upload parts of a file of `size` bytes; without `limits`, the least possible.

    Larger ones need fewer requests, but each task leaves about one in fragments, which move twice more.
    """
    preferred = 0
    if limits:
        preferred = min(
            _LARGE_UPLOAD_PART, size // (32 * limits.concurrency), MemoryBudget(limits.memory).upload_part
        )
    return max(MIN_UPLOAD_PART, preferred, -(-size // MAX_PARTS))


def begin_file(job: Job, path: str, size: int) -> SharedFile:
    """Starts a file of `size` bytes. Raises if the disk or the workers' memory is too small for it."""
    store = output_store(job, path)
    store.check_output(path)
    part_size = upload_part_size(size, job.limits)
    if store.min_upload_part and part_size > max(
        MemoryBudget(job.limits.memory).largest_upload_part, MIN_UPLOAD_PART
    ):
        raise UsageError(
            f"One file of {size:,} bytes needs worker_memory={memory_for_upload_part(part_size)} "
            "or more. Raise it, or write a folder of parts."
        )
    upload = start_recorded(job.store, job.folder, store, path, size, exclusive=False)
    return SharedFile(upload, size, part_size, join(job.folder, f"fragments-{upload.token}"))


class SpanWriter(Writer):
    """Writes exactly the bytes `[start:end]` of a shared file. Raises ValueError on more or fewer."""

    def __init__(self, context: Context, shared: SharedFile, start: int, end: int) -> None:
        super().__init__(context.output_store(shared.upload.path), start, context.memory)
        if not 0 <= start <= end <= shared.size:
            raise ValueError(f"The span {start}:{end} is not inside a file of {shared.size} bytes.")
        self._scratch = context.store
        self._shared = shared
        self._size = end - start

    def write(self, buffer: Any) -> int:
        if self.tell() + len(byte_view(buffer)) > self._size:
            raise ValueError(f"Writing past the end of a span of {self._size} bytes.")
        return super().write(buffer)

    def _request_size(self, offset: int) -> int:
        return self._shared.part_size - offset % self._shared.part_size

    def _request(self, offset: int, data: memoryview, last: bool) -> Callable[[], None]:
        shared = self._shared
        index, inside = divmod(offset, shared.part_size)
        is_fragment = inside or len(data) < min(shared.part_size, shared.size - offset)
        if is_fragment and self._store.min_upload_part:
            path = join(shared.fragments, f"{offset}-{crc32([data])}")
            return partial(self._scratch.write_verified, path, data)
        return partial(self._store.write_part, shared.upload, index + 1, offset, data)

    def _finish(self) -> None:
        if self.tell() != self._size:
            raise ValueError(f"Only {self.tell()} bytes were written to a span of {self._size}.")
