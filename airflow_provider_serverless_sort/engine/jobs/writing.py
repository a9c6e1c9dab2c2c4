"""Where sorted records go: a reducer's writes, and the coordinator's commit of them all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..batch import Spans
from ..execution import Context, Job
from ..formats.protocols import Encoded, Encoder, Place
from ..formats.target import AnyOutput
from ..sinks import (
    Manifest,
    Part,
    PartWriter,
    Piece,
    PieceWriter,
    SharedFile,
    SpanWriter,
    Staged,
    begin_file,
    commit_file,
    commit_folder,
    finish_file,
    join_pieces,
    part_name,
)
from ..storage import Entry, join

#: A segment may be this much over a whole number of parts before it gets one more.
_PART_SLACK = 0.15
#: A part of unknown size is written in about this many steps, each of which tells more of how it compresses.
_PART_STEPS = 16


@dataclass(frozen=True)
class Destination:
    path: str
    output: AnyOutput
    #: The bytes of each segment's records.
    sizes: tuple[int, ...]
    part_bytes: int | None
    #: The one file, where every record's place in it is known.
    shared: SharedFile | None


@dataclass(frozen=True)
class Written:
    rows: int
    encoded: Encoded
    staged: Staged | None = None
    piece: Piece | None = None


def prepare(
    job: Job, path: str, output: AnyOutput, sizes: Sequence[int], part_bytes: int | None
) -> Destination:
    top = None if path.endswith("/") else output.exact_top
    shared = None if top is None else begin_file(job, path, top + sum(sizes))
    return Destination(path, output, tuple(sizes), part_bytes, shared)


def write_segment(context: Context, to: Destination, number: int, blocks: Iterator[Spans]) -> list[Written]:
    if to.path.endswith("/"):
        return _write_parts(context, to, number, blocks)
    place: Place = "whole" if len(to.sizes) == 1 else "later" if number else "first"
    sink: SpanWriter | PartWriter | PieceWriter
    if to.shared:
        end = to.shared.size - sum(to.sizes[number + 1 :])
        sink = SpanWriter(context, to.shared, end - to.sizes[number] if number else 0, end)
    else:
        sink = PartWriter(context, to.path) if place == "whole" else PieceWriter(context, "sorted")
    rows = 0
    with sink:
        encoder = to.output.encoder(sink, place, to.sizes[number], context.memory)
        for block in blocks:
            encoder.write(block)
            rows += len(block)
        encoded = encoder.close()
    staged = sink.staged if isinstance(sink, PartWriter) else None
    return [Written(rows, encoded, staged, sink.piece if isinstance(sink, PieceWriter) else None)]


def _write_parts(context: Context, to: Destination, number: int, blocks: Iterator[Spans]) -> list[Written]:
    """One part; or with `part_bytes`, as many equal ones as that size asks for."""
    written: list[Written] = []
    left, ratio, block = to.sizes[number], 1.0, next(blocks, None)
    while block or not written:
        name = part_name(number, context.run_id, to.output.extension, len(written) if to.part_bytes else None)
        rows = given = 0
        with PartWriter(context, join(to.path, name)) as sink:
            encoder: Encoder = to.output.encoder(
                sink, "part", _share(left, ratio, to.part_bytes), context.memory
            )
            while block and (room := _share(left, ratio, to.part_bytes) - given) > 0:
                if to.part_bytes and to.output.exact_top is None:
                    room = min(room, int(to.part_bytes / ratio / _PART_STEPS))
                count = min(len(block), 1 + int(np.searchsorted(block.ends, block.starts[0] + room)))
                encoder.write(block.cut(0, count))
                rows, given, ratio = rows + count, given + block.cut(0, count).extent, encoder.ratio
                block = block.cut(count, len(block)) or next(blocks, None)
            encoded = encoder.close()
        written.append(Written(rows, encoded, sink.staged))
        left, ratio = left - given, sink.staged.size / given if given else ratio
    return written


def _share(left: int, ratio: float, part_bytes: int | None) -> int:
    """The record bytes that the next part should hold, of those that are left."""
    parts = math.ceil(left * ratio / part_bytes - _PART_SLACK) if part_bytes else 1
    return math.ceil(left / parts) if parts > 1 else left + 1


def commit(
    job: Job, to: Destination, written: Sequence[Written], inputs: list[Entry], input_paths: Sequence[str]
) -> tuple[list[str], int]:
    """Makes the output appear. Gives its files and their size."""
    staged = [one.staged for one in written if one.staged]
    if to.path.endswith("/"):
        parts = [
            Part(
                file.name,
                one.rows,
                file.size,
                one.encoded.first_key,
                one.encoded.last_key,
                one.encoded.blocks,
            )
            for one, file in zip(written, staged, strict=True)
        ]
        rows = sum(part.rows for part in parts)
        manifest = Manifest(inputs=inputs, parts=parts, rows=rows, layout=to.output.layout())
        commit_folder(job, to.path, staged, manifest, input_paths)
        return [file.path for file in staged], sum(file.size for file in staged)
    if to.shared:
        finish_file(job, to.shared, inputs)
        return [to.path], to.shared.size
    if staged:
        commit_file(job, staged[0], inputs)
        return [to.path], staged[0].size
    pieces = to.output.assemble([(one.piece, one.encoded) for one in written if one.piece])
    return [to.path], join_pieces(job, to.path, pieces, inputs)
