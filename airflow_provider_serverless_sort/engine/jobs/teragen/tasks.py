"""Writing a range of rows, as a span of one file or as a part of a folder."""

from dataclasses import dataclass

from ...execution import Context
from ...sinks import PartWriter, SharedFile, SpanWriter, Staged
from .layouts import RECORD_BYTES, generate


@dataclass(frozen=True, slots=True)
class Rows:
    layout: str
    first: int
    end: int


def write_span(context: Context, shared: SharedFile, rows: Rows) -> None:
    with SpanWriter(context, shared, rows.first * RECORD_BYTES, rows.end * RECORD_BYTES) as writer:
        _write(context, writer, rows)


def write_part(context: Context, shared: None, item: tuple[str, Rows]) -> Staged:
    path, rows = item
    with PartWriter(context, path) as writer:
        _write(context, writer, rows)
    return writer.staged


def _write(context: Context, writer: SpanWriter | PartWriter, rows: Rows) -> None:
    for block in generate(rows.layout, rows.first, rows.end):
        writer.write(block)
        context.progress(writer.tell() / ((rows.end - rows.first) * RECORD_BYTES))
