"""What is left for the shuffle in a job that reads or writes Parquet."""

from dataclasses import dataclass

from ...memory import MemoryBudget
from ..conversion.input import CsvForParquet
from .budget import ParquetBudget
from .input import ParquetInput


@dataclass(frozen=True)
class ShuffleMemory:
    """Bytes for a mapper's runs, and for a reducer's windows."""

    mapper: int
    reducer: int


def shuffle_memory(source: object, total: int) -> ShuffleMemory:
    """Raises a `UsageError` if the job needs PyArrow and a worker has no room for it."""
    if not isinstance(source, ParquetInput | CsvForParquet):
        return ShuffleMemory(MemoryBudget(total).shuffle, MemoryBudget(total).shuffle)
    budget = ParquetBudget(total)
    budget.require_arrow()
    borrowed = source.reader_memory - budget.reader if isinstance(source, ParquetInput) else 0
    return ShuffleMemory(budget.shuffle - borrowed, budget.shuffle)
