"""How a worker's memory is shared out, so that the process as a whole stays under `worker_memory`."""

import ctypes
import math
import platform
from dataclasses import dataclass

MB = 2**20
#: In MB, where `worker_memory` is not given. Local workers get less if they would not all fit.
DEFAULT_WORKER_MEMORY = 2048
#: The interpreter with NumPy, the compiled kernels, Lithops and a store's SDK, before it holds any data.
RUNTIME_BYTES = 104 * MB
# Shares of the rest. The shuffle gets what they leave.
_TRANSFER, _RECORD = 0.17, 0.25
#: Even the smallest worker must hold one part of a multipart upload.
_UPLOAD_PART = 8 * MB
#: Offsets within a window have 32 bits.
_LARGEST_WINDOW = 2048 * MB
_ROOMY_BYTES = 256 * MB
_M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class MemoryBudget:
    """One worker's memory. Every figure is in bytes."""

    total: int

    @property
    def data(self) -> int:
        """What is left for the three shares below."""
        return max(self.total - RUNTIME_BYTES, self.total // 8)

    @property
    def shuffle(self) -> int:
        """A mapper's runs, or a reducer's windows. A window that turns out larger is cut again."""
        return min(self.data - self.transfer - self.longest_record, _LARGEST_WINDOW)

    @property
    def transfer(self) -> int:
        """Input that is read ahead, or output that is being uploaded."""
        return max(int(self.data * _TRANSFER), min(_UPLOAD_PART, self.data // 3))

    @property
    def longest_record(self) -> int:
        """Records that are being parsed or encoded, with their keys. A longer one is refused."""
        return int(self.data * _RECORD)

    def chunk(self, granularity: int) -> int:
        """How much input a mapper fetches at a time. It holds two chunks and a little more."""
        return min(granularity, self.transfer * 2 // 5)


def return_freed_memory(budget: MemoryBudget) -> None:
    """Makes a small worker give large buffers back to the system as soon as they are freed.

    glibc would keep those of up to 32 MB for reuse, which is faster, but more than such a worker can spare.
    """
    if budget.data < _ROOMY_BYTES and platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, MB // 4)


def memory_for_data(size: float) -> int:
    """The `worker_memory`, in MB, whose `data` is at least `size` bytes."""
    return math.ceil((RUNTIME_BYTES + size) / MB) + 1


def memory_for_transfer(size: int) -> int:
    """The `worker_memory`, in MB, whose `transfer` is at least `size` bytes."""
    return memory_for_data(size / _TRANSFER)


def memory_for_record(size: int) -> int:
    """The `worker_memory`, in MB, whose `longest_record` is at least `size` bytes."""
    return memory_for_data(size / _RECORD)
