"""What the sort asks of a format. An input and an output are plain values, which travel to the workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from ..batch import Batch
from ..execution import Context, Job
from ..options import SortOptions
from ..shuffle.boundaries import Sample


@dataclass(frozen=True)
class Split:
    """A task's share: the records that begin in a range of input positions."""

    start: int
    end: int
    #: Whether a record is known to begin at `start`. If not, the reader guesses where the first one does.
    exact: bool


@dataclass(frozen=True)
class Fault:
    """Bad input. With no position, the message says where."""

    message: str
    position: int | None = None


class Misread(Exception):
    """Carries a fault to whoever can say which file and line its position is."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


@dataclass(frozen=True)
class SplitReport:
    """None of this counts until `began` is seen to be where the split before ended."""

    began: int
    ended: int
    rows: int
    invalid_rows: int = 0
    fault: Fault | None = None
    #: Whatever the format wants `review` to know.
    evidence: bytes = b""


class Reader(Protocol):
    def __iter__(self) -> Iterator[Batch]:
        """The split's records in order. Reports progress. Stops at a fault, without raising."""

    def report(self) -> SplitReport: ...


class Input(Protocol):
    @property
    def size(self) -> int:
        """The bytes of all records, or an estimate."""

    @property
    def estimated_rows(self) -> int: ...

    def splits(self, count: int) -> list[Split]: ...

    def sample(self, job: Job, reads: int, options: SortOptions | None) -> tuple["Input", Sample]:
        """Draws keys from about `reads` places. With `options`, first proposes how the keys are read."""

    def read(self, context: Context, split: Split) -> Reader: ...

    def review(self, job: Job, reports: Sequence[SplitReport], options: SortOptions) -> "Input":
        """How the keys are read, given every record. An equal value confirms the proposal."""

    def read_like(self, other: object) -> "Input | None":
        """This input with its keys read as another's are; None if that does not apply."""

    def bound(self, values: Sequence[Any]) -> bytes:
        """The first key that has these values in its leading columns."""

    def locate(self, job: Job, position: int) -> str:
        """A position in the user's terms: a file and a line."""

    def key_readings(self) -> list[str]: ...

    def inferred(self) -> dict[str, Any]:
        """What inspecting found, for a dry run to show."""
