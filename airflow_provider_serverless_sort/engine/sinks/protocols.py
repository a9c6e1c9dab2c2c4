"""A sink decides where output goes and how it is committed. An `Output` decides what its bytes are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ..execution import Context, Job
from ..storage import Entry
from .writer import Writer
from .written import Committed, Encoded, ScratchFile, Written

if TYPE_CHECKING:
    from ..batch import Spans

#: What an encoder writes: a part of a folder, a whole file, or the first or a later segment of one file.
Place = Literal["part", "whole", "first", "later"]


class Encoder(Protocol):
    def write(self, records: "Spans") -> None:
        """Encodes sorted records, which lie end to end in their buffer."""

    @property
    def ratio(self) -> float:
        """Output bytes per byte of records, estimated from those written so far."""

    def close(self) -> Encoded: ...


class Output(Protocol):
    """An output format with its settings. It is a dataclass, which travels to workers as `Tagged[Output]`."""

    @property
    def extension(self) -> str: ...

    @property
    def exact_preamble(self) -> int | None:
        """The header's size, if the output is just that header and every record unchanged. Otherwise None.

        Each segment's offset is then known in advance, so tasks can write straight into one file.
        """

    def encoder(self, writer: Writer, place: Place, record_bytes: int, memory: int) -> Encoder:
        """Returns an encoder for about `record_bytes` of records, on a worker with `memory` bytes."""

    def assemble(self, segments: Sequence[tuple[ScratchFile, Encoded]]) -> list[ScratchFile | bytes]:
        """Returns what to concatenate to make one file from separately encoded segments."""

    def layout(self) -> dict[str, Any]:
        """Returns what the manifest must say for `read_range` to read the parts."""


@dataclass(frozen=True)
class RawOutput:
    """The `Output` of tasks that write their own bytes through `Sink.open`."""

    extension: str = ""
    #: 0 if each segment will have exactly the size that `Sink.prepare` is given.
    exact_preamble: int | None = None
    manifest_layout: dict[str, Any] = field(default_factory=dict)

    def encoder(self, writer: Writer, place: Place, record_bytes: int, memory: int) -> Encoder:
        raise TypeError("A RawOutput has no encoder. Write its bytes through Sink.open.")

    def assemble(self, segments: Sequence[tuple[ScratchFile, Encoded]]) -> list[ScratchFile | bytes]:
        return [file for file, _ in segments]

    def layout(self) -> dict[str, Any]:
        return self.manifest_layout


class Sink(Protocol):
    """A destination, as a dataclass.

    The coordinator calls `check` and `prepare`, each task calls `write` or `open`, and the coordinator calls
    `commit`. Readers see nothing before the commit. Several attempts may write one segment at the same time.
    """

    @property
    def path(self) -> str: ...

    @property
    def has_parts(self) -> bool:
        """Whether segments become files of their own."""

    @property
    def modules(self) -> Sequence[str]:
        """The names of the modules that workers must import."""

    @property
    def for_tasks(self) -> "Sink":
        """This sink, or one without what only the commit needs. It travels to workers as `Tagged[Sink]`."""

    def check(self, job: Job, inputs: Sequence[Entry] = ()) -> None:
        """Raises, before any work is done, if the destination cannot be written."""

    def prepare(self, job: Job, output: Output, segment_bytes: Sequence[int] = ()) -> "Sink":
        """Returns the sink that tasks write to and that is committed.

        `segment_bytes` is the size of each segment's records. A `RawOutput` of unknown size needs none.
        """

    def open(self, context: Context, number: int, index: int | None = None) -> Writer:
        """Returns a writer for the bytes of segment `number`. Its `written` method gives the task's result.

        On a sink that has parts, `index` numbers the parts of a segment that is cut into several.
        """

    def write(self, context: Context, number: int, blocks: Iterator["Spans"]) -> list[Written]:
        """Encodes and writes the sorted records of segment `number`."""

    def commit(
        self,
        job: Job,
        written: Sequence[Written],
        inputs: Sequence[Entry] = (),
        input_paths: Sequence[str] = (),
    ) -> Committed:
        """Makes the output appear, in the order of `written`. On failure, any earlier output stays whole.

        `inputs` are the files that the job read, and `input_paths` are what the user named. Raises
        InputChanged if the output replaces an input that has changed since it was read.
        """
