"""CSV to Parquet as a format. Every job imports this module, so it imports PyArrow only when it is used."""

from typing import Any

from ...execution import Job
from ...options import JobOptions
from ..parquet.format import Parquet
from ..protocols import Files, Target
from ..text.format import Text
from ..text.input import TextInput
from ..text.table import Table


def text_to_arrow(table: Table, records: bytes) -> Any:
    from .arrow import arrow_table

    return arrow_table(table, records)


class CsvToParquet(Text):
    keeps_bytes = False

    def __init__(self) -> None:
        super().__init__("csv", ".parquet", text_to_arrow, modules=(*Text.modules, f"{__package__}.input"))

    def inspect(self, job: Job, files: Files, options: JobOptions, tasks: int) -> TextInput:
        from .input import CsvForParquet

        return CsvForParquet.of(super().inspect(job, files, options, tasks), options)

    def target(self, path: str, has_parts: bool, files: Files, options: JobOptions) -> Target:
        return Parquet().target(path, has_parts, files, options)
