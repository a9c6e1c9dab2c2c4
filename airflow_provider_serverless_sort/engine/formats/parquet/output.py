"""Parquet as an output: reducers write row groups, and their footers are merged into one."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ...batch import Spans
from ...keys.modifiers import Modifiers
from ...options import JobOptions
from ...sinks import Encoded, Encoder, Place, ScratchFile, Writer
from .encoder import ParquetEncoder
from .file_layout import FileLayout, KeyColumn
from .footer import MAGIC, framed, merged
from .rows import RowCodec


def with_options(layout: FileLayout, options: JobOptions) -> FileLayout:
    return replace(layout, codec=options.compression or layout.codec, row_group_size=options.row_group_size)


@dataclass(frozen=True)
class ParquetOutput:
    file: FileLayout
    first_key: KeyColumn
    #: Whether parts must have a given size, so that the encoder has to foresee how well rows compress.
    has_part_size: bool

    def column_decoder(self) -> Callable[[Spans], Iterator[list[Any]]]:
        """Returns a function that turns sorted records into batches of columns."""
        codec = RowCodec(self.file.schema.bare)
        return lambda records: iter([codec.decode(records.data[records.starts[0] :], len(records))])

    @property
    def extension(self) -> str:
        return ".parquet"

    @property
    def exact_preamble(self) -> None:
        return None

    def encoder(self, sink: Writer, place: Place, record_bytes: int, memory: int) -> Encoder:
        return ParquetEncoder(
            self.file, self.first_key, self.has_part_size, self.column_decoder(), sink, place, memory
        )

    def assemble(self, segments: Sequence[tuple[ScratchFile, Encoded]]) -> list[ScratchFile | bytes]:
        """Each segment is pages only, and comes with its footer."""
        footer = merged([(segment.size, encoded.trailer) for segment, encoded in segments])
        return [MAGIC, *(segment for segment, _ in segments), framed(footer)]

    def layout(self) -> dict[str, Any]:
        key = self.first_key
        name = self.file.schema.value_field(key.column, key.members).name
        stored = {"name": name, "column": key.column, "descending": key.descending}
        if key.modifiers != Modifiers():
            stored["modifiers"] = asdict(key.modifiers)
        if key.members:
            stored["members"] = key.members
        return {"format": "parquet", "compression": self.file.codec, "keys": [stored]}
