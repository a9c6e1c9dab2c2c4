"""The tasks' side of a shuffle: how a mapper's records reach the reducers."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from ..batch import Batch
from ..execution import Context
from .boundaries import Boundaries
from .runs import MapOutput, write_runs
from .segment import Segment


class Exchange(Protocol):
    """A frozen dataclass that travels to the mappers and the reducers."""

    @property
    def segments(self) -> int: ...

    def write(self, context: Context, batches: Iterable[Batch]) -> MapOutput:
        """Stores a mapper's records in its attempt's folder."""

    def open(self, context: Context, segment: int) -> Segment:
        """Returns a reducer's reader. It finds no records until `Segment.add` gives it run indexes."""


@dataclass(frozen=True)
class DirectExchange:
    """Every reducer reads its windows straight from every mapper's runs."""

    boundaries: Boundaries
    run_bytes: int
    #: Bytes for a mapper's buffers, and for a reducer's.
    mapper_memory: int
    reducer_memory: int

    @property
    def segments(self) -> int:
        return len(self.boundaries.segments) - 1

    def write(self, context: Context, batches: Iterable[Batch]) -> MapOutput:
        return write_runs(
            context.store, context.folder, batches, self.boundaries, self.run_bytes, self.mapper_memory
        )

    def open(self, context: Context, segment: int) -> Segment:
        first, last = self.boundaries.segments[segment : segment + 2]
        borrowed = self.boundaries.borrowed[segment] if self.boundaries.borrowed else 0
        return Segment(context.store, context.folder, first - borrowed, last, self.reducer_memory, borrowed)
