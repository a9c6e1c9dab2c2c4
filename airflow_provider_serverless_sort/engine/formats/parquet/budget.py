"""Parquet's part in a worker's memory budget. It needs no PyArrow."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass

from ...batch import Spans
from ...errors import DataError, UsageError
from ...memory import ARROW_BYTES, MB, MemoryBudget

_SMALLEST_SHUFFLE = 16 * MB
#: How many copies of a row exist at once while it is decoded, encoded, compressed and written.
_ROW_COPIES = 8
#: The same for a row group: its columns, its pages, and the growth of the buffer that holds those.
_GROUP_COPIES = 3
#: An error names a multiple of this many MB, up to the most.
_STEP, _MOST = 32, 2**40


@dataclass(frozen=True)
class LongRow:
    index: int
    size: int


@dataclass(frozen=True)
class ParquetBudget:
    """The shares, in bytes, of a worker that reads or writes Parquet."""

    total: int

    @property
    def _general(self) -> MemoryBudget:
        return MemoryBudget(self.total)

    @property
    def shuffle(self) -> int:
        """What PyArrow leaves for runs or windows. Negative if there is no room for that library."""
        return self._general.shuffle - ARROW_BYTES

    @property
    def reader(self) -> int:
        """A mapper's footer, pages, dictionaries and batch of rows."""
        return self._general.data - self._general.shuffle

    @property
    def largest_reader(self) -> int:
        """The reader's share where wide rows or large pages need it. The mapper's runs are then small."""
        return self.reader + self.shuffle - max(_SMALLEST_SHUFFLE, self.shuffle // 16)

    @property
    def longest_row(self) -> int:
        return self._general.longest_record // _ROW_COPIES

    @property
    def row_group(self) -> int:
        """The values that a reducer gathers before it writes them."""
        return self._general.longest_record // _GROUP_COPIES

    @property
    def sample(self) -> int:
        """The keys that one process draws."""
        return self.shuffle // 4

    def require_arrow(self) -> None:
        if self.shuffle < _SMALLEST_SHUFFLE:
            raise UsageError(
                f"A worker with {self.total // MB} MB of memory has no room for the Parquet library. "
                f"Use worker_memory={least_memory(lambda budget: True)} or more."
            )

    def refusal(self, what: str, suffices: Callable[["ParquetBudget"], bool]) -> DataError:
        return DataError(
            f"{what}, which is too much for a worker with {self.total // MB:,} MB of memory. "
            f"Use worker_memory={least_memory(suffices)} or more."
        )

    def overlong(self, records: Spans) -> LongRow | None:
        """The longest of these records, if it is too long to be written."""
        if records.extent <= self.longest_row:
            return None
        sizes = records.ends - records.starts
        return LongRow(int(sizes.argmax()), int(sizes.max())) if sizes.max() > self.longest_row else None

    def long_row(self, what: str, size: int) -> DataError:
        return self.refusal(f"{what} {size / MB:,.1f} MB", lambda budget: budget.longest_row >= size)


def least_memory(suffices: Callable[[ParquetBudget], bool]) -> int:
    """The least `worker_memory`, in MB, whose budget has room for PyArrow and passes the test."""

    def passes(megabytes: int) -> bool:
        budget = ParquetBudget(megabytes * MB)
        return budget.shuffle >= _SMALLEST_SHUFFLE and suffices(budget)

    return _STEP * bisect.bisect_left(range(0, _MOST, _STEP), True, key=passes)
