"""Every share of `worker_memory`. The shares that a task holds at once sum to at most the whole.

Task                  Its shares, beside RUNTIME_BYTES
map or reduce         shuffle + transfer + longest_record
the same, on Parquet  the same, with ARROW_BYTES taken out of shuffle
write a huge file     shuffle + largest_upload_part
expand                shuffle / 4 + transfer + decompressor
sample                16 copies of sample
join upload parts     2 copies of join
profile               probe
Dataset               3 of dataset_step
annotate              annotation, beside ANNOTATION_RUNTIME_BYTES instead
"""

import ctypes
import math
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

MB = 2**20
#: In MB, where `worker_memory` is not given. Local workers get less if they would not all fit,
DEFAULT_WORKER_MEMORY = 2048
#: but no less than this, which every kind of job can run in. Beyond that, there are fewer workers.
LEAST_DEFAULT_WORKER_MEMORY = 512

#: The interpreter with NumPy, the compiled kernels, Lithops and a store's SDK, before it holds any data.
RUNTIME_BYTES = 104 * MB
#: What PyArrow's code and its allocator's reserve add to that.
ARROW_BYTES = 64 * MB
#: The interpreter with all of those and the annotation's libraries.
ANNOTATION_RUNTIME_BYTES = 256 * MB

_TRANSFER_SHARE = 0.17
_RECORD_SHARE = 0.25
#: Sampled text is copied about this often on its way to boundaries, if all of it is keys.
_SAMPLE_COPIES = 16
#: Even the smallest worker must hold one upload part.
_UPLOAD_PART = 8 * MB
#: Offsets within a window have 32 bits.
_LARGEST_WINDOW = 2048 * MB
_ROOMY_BYTES = 256 * MB
_M_MMAP_THRESHOLD = -3
_PR_SET_THP_DISABLE = 41
_PR_GET_THP_DISABLE = 42


@dataclass(frozen=True)
class MemoryBudget:
    """One worker's memory. Every figure is in bytes."""

    total: int

    @property
    def data(self) -> int:
        """What the interpreter and its libraries leave for data."""
        return max(self.total - RUNTIME_BYTES, self.total // 8)

    @property
    def shuffle(self) -> int:
        """A mapper's runs, or a reducer's windows. A window that turns out larger is cut again."""
        return min(self.data - self.transfer - self.longest_record, _LARGEST_WINDOW)

    @property
    def transfer(self) -> int:
        """Input that is read ahead, or output that is being uploaded."""
        return max(int(self.data * _TRANSFER_SHARE), min(_UPLOAD_PART, self.data // 3))

    def chunk(self, granularity: int) -> int:
        """How much input a mapper fetches at a time. `transfer` holds two chunks and a little more."""
        return min(granularity, self.transfer * 2 // 5)

    @property
    def upload_part(self) -> int:
        """The largest upload part that is chosen only to save requests. It is held within `transfer`."""
        return self.total // 32

    @property
    def longest_record(self) -> int:
        """Records that are being parsed or encoded, with their keys. A longer one is refused."""
        return int(self.data * _RECORD_SHARE)

    @property
    def largest_upload_part(self) -> int:
        """An upload part that is sent while its writer waits. That task parses and encodes no records."""
        return self.transfer + self.longest_record

    @property
    def decompressor(self) -> int:
        """The window of an xz or zstd decoder."""
        return self.data // 2

    @property
    def sample(self) -> int:
        """Text that is read to choose boundaries."""
        return self.data // _SAMPLE_COPIES

    @property
    def join(self) -> int:
        """Upload parts that are being put together. A download holds its bytes twice for a moment."""
        return self.data // 3

    @property
    def probe(self) -> int:
        """The buffer that the profiler writes and reads."""
        return min(self.total // 8, self.data)

    @property
    def dataset_step(self) -> int:
        """One step of a Dataset task, which may read a shuffle, combine that, and feed the next shuffle."""
        return min(self.total // 4, self.data // 3)

    @property
    def dataset_split(self) -> int:
        """A Dataset partition's input. As Python objects, its items take several times as much."""
        return self.total // 16

    @property
    def annotation(self) -> int:
        """The peaks and ion images of an annotation task."""
        return self.total - ANNOTATION_RUNTIME_BYTES


def return_freed_memory(budget: MemoryBudget) -> None:
    """Makes a small worker give large buffers back to the system as soon as they are freed.

    glibc would keep those of up to 32 MB for reuse, which is faster, but more than such a worker can spare.
    """
    if budget.data < _ROOMY_BYTES and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, MB // 4)


@contextmanager
def without_huge_pages() -> Iterator[None]:
    """Turns off Linux's transparent huge pages for this process. With them, the gaps between PyArrow's
    buffers are resident too, which adds a fifth to its memory."""
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *arguments: 0
    before = prctl(_PR_GET_THP_DISABLE, 0, 0, 0, 0)
    prctl(_PR_SET_THP_DISABLE, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_PR_SET_THP_DISABLE, before, 0, 0, 0)


def _memory_for_data(size: float) -> int:
    """The `worker_memory`, in MB, whose `data` is at least `size` bytes."""
    return math.ceil((RUNTIME_BYTES + size) / MB) + 1


def memory_for_upload_part(size: int) -> int:
    """The `worker_memory`, in MB, whose `largest_upload_part` is at least `size` bytes."""
    return _memory_for_data(size / (_TRANSFER_SHARE + _RECORD_SHARE))


def memory_for_decompressor(size: int) -> int:
    """The `worker_memory`, in MB, whose `decompressor` is at least `size` bytes."""
    return _memory_for_data(2 * size)


def memory_for_record(size: int) -> int:
    """The `worker_memory`, in MB, whose `longest_record` is at least `size` bytes."""
    return _memory_for_data(size / _RECORD_SHARE)
