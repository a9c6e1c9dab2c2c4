"""What the sort asks of a format. An input and an output are plain values, which travel to the workers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from ..batch import Batch, Spans
from ..execution import Context, Job
from ..options import SortOptions
from ..shuffle.boundaries import Sample
from ..sinks import Piece
from ..sinks.writer import Writer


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


@dataclass(frozen=True)
class Encoded:
    """What an encoder wrote. The keys and `blocks` go in the manifest; `trailer` goes to `assemble`."""

    first_key: Any = None
    last_key: Any = None
    blocks: Any = None
    trailer: bytes = b""


#: What an encoder writes: a part of a folder, a whole file, or the first or a later piece of one.
Place = Literal["part", "whole", "first", "later"]


class Encoder(Protocol):
    def write(self, records: Spans) -> None:
        """Takes sorted records that lie end to end."""

    @property
    def ratio(self) -> float:
        """Bytes out for each byte of records in, as far as is known."""

    def close(self) -> Encoded: ...


class Output(Protocol):
    @property
    def extension(self) -> str: ...

    @property
    def exact_top(self) -> int | None:
        """The size of what precedes the records, if each record comes out at its own size."""

    def encoder(self, sink: Writer, place: Place, record_bytes: int, memory: int) -> Encoder:
        """`record_bytes` is about how much it will be given."""

    def assemble(self, pieces: Sequence[tuple[Piece, Encoded]]) -> list[Piece | bytes]:
        """What one file of these pieces consists of."""

    def layout(self) -> dict[str, Any]:
        """What the manifest must say for `read_range` to read the parts."""
