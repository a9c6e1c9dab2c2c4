"""What the output is to be."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import UsageError
from ..options import Format, SortOptions
from ..storage.compression import EXTENSIONS, split_extension
from .conversion.input import CsvForParquet
from .parquet.input import ParquetInput
from .parquet.output import ParquetOutput, check_codec, parquet_output
from .protocols import SplitReport
from .text.inspection import FORMATS, AnyInput, Files
from .text.output import TextOutput

AnyOutput = TextOutput | ParquetOutput

_SUFFIXES = {"csv": ".csv", "jsonl": ".jsonl", "lines": ".txt", "terasort": ".dat", "parquet": ".parquet"}
_UNSUPPORTED = (
    ".xlsx",
    ".xls",
    ".zip",
    ".tar",
    ".7z",
    ".lz4",
    ".br",
    ".snappy",
    ".orc",
    ".avro",
    ".arrow",
    ".feather",
)


@dataclass(frozen=True)
class Target:
    """What is to be written, as the options and the output's name say."""

    path: str
    format: Format
    compression: str | None
    #: For text parts.
    suffix: str

    @property
    def is_encoded(self) -> bool:
        return self.format == "parquet" or bool(self.compression)

    @property
    def is_folder(self) -> bool:
        return self.path.endswith("/")


def choose_target(path: str, files: Files, options: SortOptions) -> Target:
    """Refuses a conversion that we do not make, and any name that would belie the content."""
    suffix, codec = split_extension(path.rstrip("/"))
    named = FORMATS.get(suffix)
    if (named == "csv" and files.format in ("lines", "terasort")) or (
        named == "jsonl" and files.format == "lines"
    ):
        named = None
    kind = options.output_format or named or files.format
    if suffix in _UNSUPPORTED:
        raise UsageError(
            f"Cannot write {suffix} files. The output is the input's format, or Parquet from CSV."
        )
    if named and named != kind:
        raise UsageError(f'{path} is named as {named}, but output_format is "{kind}".')
    if kind != files.format and (files.format, kind) != ("csv", "parquet"):
        raise UsageError(
            f"Cannot convert {files.format} to {kind}. The only conversion is from csv to parquet."
        )
    if kind == "parquet":
        if codec:
            raise UsageError(
                f"Parquet is compressed inside the file. Name it .parquet, and use compression={codec!r}."
            )
        check_codec(options.compression)
        return Target(path, kind, options.compression, "")
    if options.row_group_size:
        raise UsageError(f"row_group_size is for Parquet, but the output is {kind}.")
    own_suffix, own_codec = split_extension(files.entries[0].path)
    if FORMATS.get(own_suffix, kind) != kind or not re.fullmatch(r"\.[a-z]{1,8}", own_suffix):
        own_suffix = _SUFFIXES[kind]
    return Target(path, kind, _text_codec(path, codec, own_codec, options.compression), own_suffix)


def _text_codec(path: str, named: str | None, inherited: str | None, given: str | None) -> str | None:
    if given not in (None, "none", *EXTENSIONS):
        raise UsageError(f"compression cannot be {given!r} for text: use {', '.join(EXTENSIONS)} or none.")
    if path.endswith("/"):
        return named or inherited if given is None else None if given == "none" else given
    if given not in (None, named or "none"):
        remedy = f"End its name with {EXTENSIONS[given]}" if given in EXTENSIONS else "Drop that extension"
        raise UsageError(f"{path} would not be named for compression={given!r}. {remedy}.")
    return named


def output_for(
    source: AnyInput, target: Target, reports: Sequence[SplitReport], options: SortOptions
) -> AnyOutput:
    """The last word on the output, once every record has been seen."""
    if isinstance(source, ParquetInput | CsvForParquet):
        return parquet_output(source, reports, options)
    empty = not any(report.rows for report in reports)
    return TextOutput(source.table, target.suffix, target.compression, source.encoding, empty)
