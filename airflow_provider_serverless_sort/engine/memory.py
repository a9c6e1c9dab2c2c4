"""How a worker's memory is shared out, so that the process as a whole stays under `worker_memory`."""

import math
from dataclasses import dataclass

MB = 2**20
#: The interpreter with NumPy, the compiled kernels, Lithops and a store's SDK, before it holds any data.
RUNTIME_BYTES = 104 * MB
# Shares of the rest. They sum to 1.
_SHUFFLE, _TRANSFER, _RECORD = 0.58, 0.17, 0.25
#: Offsets within a window have 32 bits.
_LARGEST_WINDOW = 2048 * MB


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
        return min(int(self.data * _SHUFFLE), _LARGEST_WINDOW)

    @property
    def transfer(self) -> int:
        """Input that is read ahead, or output that is being uploaded."""
        return int(self.data * _TRANSFER)

    @property
    def longest_record(self) -> int:
        """Records that are being parsed or encoded, with their keys. A longer one is refused."""
        return int(self.data * _RECORD)

    def chunk(self, granularity: int) -> int:
        """How much input a mapper fetches at a time. It holds two chunks and a little more."""
        return min(granularity, self.transfer * 2 // 5)


def memory_for_data(size: float) -> int:
    """The `worker_memory`, in MB, whose `data` is at least `size` bytes."""
    return math.ceil((RUNTIME_BYTES + size) / MB) + 1


def memory_for_record(size: int) -> int:
    """The `worker_memory`, in MB, whose `longest_record` is at least `size` bytes."""
    return memory_for_data(size / _RECORD)
