"""The task that generates a range of rows and writes it to the sink."""

from dataclasses import dataclass

from ...execution import Context
from ...sinks import Sink, Written
from ...tagged import Tagged
from .layouts import RECORD_BYTES, generate


@dataclass(frozen=True, slots=True)
class Rows:
    #: The task's position in the output.
    number: int
    layout: str
    first: int
    end: int

    @property
    def size(self) -> int:
        return (self.end - self.first) * RECORD_BYTES


def write_rows(context: Context, sink: Tagged[Sink], rows: Rows) -> Written:
    with sink.value.open(context, rows.number) as writer:
        for block in generate(rows.layout, rows.first, rows.end):
            writer.write(block)
            context.progress(writer.tell() / rows.size)
    return writer.written(rows.end - rows.first)
