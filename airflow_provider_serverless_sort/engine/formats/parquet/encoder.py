"""A reducer's sorted records, written as Parquet."""

from collections.abc import Iterator
from typing import Any

from ...batch import Spans
from ...sinks import Encoded, Place, Writer
from .bounds import KeyValues
from .budget import ParquetBudget
from .footer import MAGIC, framed
from .output import ParquetOutput
from .rows import RowCodec
from .writing import GroupWriter

#: Until a part has a row group, its size is foreseen by trial encodings of up to this many bytes.
_MOST_TRIED = 4 * 2**20


class ParquetEncoder:
    def __init__(self, output: ParquetOutput, sink: Writer, place: Place, memory: int) -> None:
        self._output, self._sink, self._place = output, sink, place
        self._complete = place in ("part", "whole")
        self._writer = GroupWriter(
            output.file, sink.write, ParquetBudget(memory).row_group, output.first_key.column
        )
        self._converter = output.conversion.converter() if output.conversion else None
        self._codec = RowCodec(output.file.schema.bare)
        self._given = self._rows = 0
        self._tried, self._ratio = 0, 1.0
        if self._complete:
            sink.write(MAGIC)

    def _batches(self, records: Spans) -> Iterator[list[Any]]:
        if self._converter:
            return self._converter.batches(records)
        return iter([self._codec.decode(records.data[records.starts[0] :], len(records))])

    def write(self, records: Spans) -> None:
        if records:
            for columns in self._batches(records):
                self._writer.add(columns)
            self._given, self._rows = self._given + records.extent, self._rows + len(records)

    @property
    def ratio(self) -> float:
        writer = self._writer
        if writer.rows:
            return writer.size / writer.rows * self._rows / self._given
        if self._output.part_bytes and 1.5 * self._tried < self._given and self._tried < _MOST_TRIED:
            self._tried, self._ratio = self._given, writer.pending_size() / self._given
        return self._ratio

    def close(self) -> Encoded:
        footer = self._writer.finish()
        if not self._complete:
            return Encoded(trailer=footer)
        self._sink.write(framed(footer))
        if self._place == "whole":
            return Encoded()
        values = KeyValues(self._output.file.schema, self._output.first_key)
        blocks = [[values.spell(first), values.spell(last)] for first, last in self._writer.edges]
        return Encoded(blocks[0][0], blocks[-1][1], blocks) if blocks else Encoded(blocks=[])
