"""Parquet as an output."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import UsageError
from ...options import MB, SortOptions
from ...sinks import Encoded, Encoder, Place, ScratchFile, Writer
from ..conversion.input import Conversion, CsvForParquet
from ..protocols import SplitReport
from .input import ParquetInput
from .layout import CODECS, FileLayout, KeyColumn


@dataclass(frozen=True)
class ParquetOutput:
    file: FileLayout
    first_key: KeyColumn
    #: How CSV records become columns. None if the records came from Parquet.
    conversion: Conversion | None
    part_bytes: int | None

    @property
    def extension(self) -> str:
        return ".parquet"

    @property
    def exact_top(self) -> None:
        return None

    def encoder(self, sink: Writer, place: Place, record_bytes: int, memory: int) -> Encoder:
        from .encoder import ParquetEncoder

        return ParquetEncoder(self, sink, place, memory)

    def assemble(self, segments: Sequence[tuple[ScratchFile, Encoded]]) -> list[ScratchFile | bytes]:
        """Each segment is pages only, and comes with its footer."""
        from .footer import MAGIC, framed, merged

        footer = merged([(segment.size, encoded.trailer) for segment, encoded in segments])
        return [MAGIC, *(segment for segment, _ in segments), framed(footer)]

    def layout(self) -> dict[str, Any]:
        key = {"column": self.first_key.column, "descending": self.first_key.descending}
        name = self.file.schema.logical.names[self.first_key.column]
        return {"format": "parquet", "compression": self.file.codec, "keys": [{"name": name, **key}]}


def check_codec(compression: str | None) -> None:
    if compression not in (None, *CODECS):
        raise UsageError(f"compression cannot be {compression!r} for Parquet: use {', '.join(CODECS)}.")


def parquet_output(
    source: ParquetInput | CsvForParquet, reports: Sequence[SplitReport], options: SortOptions
) -> ParquetOutput:
    if isinstance(source, ParquetInput):
        conversion, file, first_key = None, source.layout, source.layout.order[0]
    else:
        conversion = source.decide(reports)
        file, first_key = FileLayout(conversion.footer, conversion.order, CODECS[0]), conversion.first_key
    file = replace(file, codec=options.compression or file.codec, row_group_size=options.row_group_size)
    return ParquetOutput(
        file, first_key, conversion, round(options.part_size * MB) if options.part_size else None
    )
