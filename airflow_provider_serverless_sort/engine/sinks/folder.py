"""The sink for a folder of parts with a manifest. Each segment becomes one part, or several of equal size."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from ..execution import Context, Job
from ..storage import Entry, basename, join
from ..storage.manifest import Manifest, Part
from ..tagged import Tagged
from .folder_commit import check_folder, commit_folder
from .protocols import Output
from .streams import StagedWriter
from .writer import Writer
from .written import Committed, Written

if TYPE_CHECKING:
    from ..batch import Spans

#: A segment may exceed a whole number of parts by this share of a part before it gets one more.
_PART_SLACK = 0.15
#: A part of unknown size is written in about this many steps. Each improves the estimate of its size.
_PART_STEPS = 16


@dataclass(frozen=True)
class FolderSink:
    path: str
    #: The size that parts should have. With None, each segment is one part.
    part_bytes: int | None = None
    output: Tagged[Output] | None = None
    segment_bytes: tuple[int, ...] = ()

    has_parts: ClassVar[bool] = True
    modules: ClassVar[Sequence[str]] = (__name__,)

    def check(self, job: Job, inputs: Sequence[Entry] = ()) -> None:
        check_folder(job, self.path, inputs)

    def prepare(self, job: Job, output: Output, segment_bytes: Sequence[int] = ()) -> "FolderSink":
        return FolderSink(self.path, self.part_bytes, Tagged.of(output), tuple(segment_bytes))

    def open(self, context: Context, number: int, index: int | None = None) -> Writer:
        assert self.output
        name = part_name(number, context.run_id, self.output.value.extension, index)
        return StagedWriter(context, join(self.path, name), is_part=True)

    def write(self, context: Context, number: int, blocks: Iterator["Spans"]) -> list[Written]:
        assert self.output
        output = self.output.value
        written: list[Written] = []
        left = self.segment_bytes[number]
        ratio = 1.0  # Output bytes per byte of records.
        block = next(blocks, None)
        while block or not written:
            rows = taken = 0
            with self.open(context, number, len(written) if self.part_bytes else None) as writer:
                encoder = output.encoder(writer, "part", self._next_part(left, ratio), context.memory)
                while block and (room := self._next_part(left, ratio) - taken) > 0:
                    if self.part_bytes and output.exact_preamble is None:
                        room = min(room, int(self.part_bytes / ratio / _PART_STEPS))
                    count = min(len(block), 1 + int(block.ends.searchsorted(block.starts[0] + room)))
                    records = block.cut(0, count)
                    encoder.write(records)
                    rows += count
                    taken += records.extent
                    ratio = encoder.ratio
                    block = block.cut(count, len(block)) or next(blocks, None)
                encoded = encoder.close()
            written.append(writer.written(rows, encoded))
            left -= taken
            if taken:
                ratio = writer.tell() / taken
        return written

    def commit(
        self,
        job: Job,
        written: Sequence[Written],
        inputs: Sequence[Entry] = (),
        input_paths: Sequence[str] = (),
    ) -> Committed:
        assert self.output
        staged = [one.staged for one in written if one.staged]
        parts = []
        for one, file in zip(written, staged, strict=True):
            name = basename(file.upload.path)
            encoded = one.encoded
            parts.append(Part(name, one.rows, file.size, encoded.first_key, encoded.last_key, encoded.blocks))
        rows = sum(part.rows for part in parts)
        manifest = Manifest(inputs=list(inputs), parts=parts, rows=rows, layout=self.output.value.layout())
        commit_folder(job, self.path, staged, manifest, input_paths)
        return Committed([file.upload.path for file in staged], sum(file.size for file in staged))

    def _next_part(self, left: int, ratio: float) -> int:
        """Returns how many of the `left` record bytes the next part takes: over `left` for the last part."""
        parts = math.ceil(left * ratio / self.part_bytes - _PART_SLACK) if self.part_bytes else 1
        return math.ceil(left / parts) if parts > 1 else left + 1


def part_name(number: int, run_id: str, extension: str, index: int | None = None) -> str:
    """Returns a name that sorts by `number` and then by `index`, and that no other job uses."""
    numbers = [number] if index is None else [number, index]
    name = "-".join(["part", *map(_sortable, numbers), run_id])
    return f"{name}.{extension.lstrip('.')}" if extension else name


def _sortable(number: int) -> str:
    """Returns five digits, or more digits behind a letter that makes longer numbers sort later."""
    digits = f"{number:05d}"
    return digits if len(digits) == 5 else chr(ord("a") + len(digits) - 6) + digits
