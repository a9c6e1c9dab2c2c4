"""Lists the formats and conversions, and chooses among them."""

from ..errors import DataError, UsageError
from ..options import JobOptions
from ..storage.compression import split_extension
from ..storage.signatures import is_parquet, is_text, refuse_container
from .conversion.format import CsvToParquet, text_to_arrow
from .parquet.format import Parquet
from .protocols import Files, Format
from .text.format import CSV_EXTENSIONS, JSON_EXTENSIONS, Text

CSV = Text("csv", ".csv", text_to_arrow, CSV_EXTENSIONS)
JSON_LINES = Text("jsonl", ".jsonl", text_to_arrow, JSON_EXTENSIONS)
LINES = Text("lines", ".txt", text_to_arrow, takes_key=False, may_be_named_as=("csv", "jsonl"))
TERASORT = Text("terasort", ".dat", text_to_arrow, takes_key=False, may_be_named_as=("csv",))
_FORMATS: dict[str, Format] = {one.name: one for one in (Parquet(), CSV, JSON_LINES, LINES, TERASORT)}
#: By the names of the input's and the output's format.
_CONVERSIONS: dict[tuple[str, str], Format] = {("csv", "parquet"): CsvToParquet()}
#: Writing text under one of these names would mislead whoever opens it.
_FOREIGN_EXTENSIONS = ".xlsx .xls .zip .tar .7z .lz4 .br .snappy .orc .avro .arrow .feather".split()  # noqa: SIM905


def register_format(new: Format, converts_to: str | None = None) -> None:
    """Adds a format, or with `converts_to`, a conversion from the format of that name to another."""
    if converts_to:
        _CONVERSIONS[new.name, converts_to] = new
    else:
        _FORMATS[new.name] = new


def format_named(name: str, option: str = "format") -> Format:
    if name not in _FORMATS:
        raise UsageError(f"{option} cannot be {name!r}: use {' or '.join(map(repr, _FORMATS))}.")
    return _FORMATS[name]


def _by_extension(extension: str) -> Format | None:
    return next((one for one in _FORMATS.values() if extension in one.extensions), None)


def input_format(path: str, files: Files, options: JobOptions) -> Format:
    """The format that the user named, or else the one that a file's first bytes or extension show."""
    extension = split_extension(path)[0]
    head = files.head
    has_key = bool(options.key)
    if files.compression and is_parquet(head):
        raise DataError(
            f"{path} is a Parquet file that was compressed as a whole, with {files.compression}. "
            "Decompress it: Parquet is read in pieces, and is compressed inside."
        )
    if extension in Parquet.extensions and b"\n" in head and is_text(head):
        extension = ""
    if options.format:
        chosen = format_named(options.format)
    else:
        recognised = (one for one in _FORMATS.values() if one.recognises(extension, head, has_key))
        chosen = next(recognised, None) or _by_extension(extension) or (CSV if has_key else LINES)
    if chosen in (CSV, JSON_LINES, LINES) or (chosen.name == "parquet" and not is_parquet(head)):
        refuse_container(head, path)
    if options.names and chosen in (JSON_LINES, LINES, TERASORT):
        raise UsageError(
            f'{path} is read as {chosen.name}, which takes no names. Use format="csv" and a key.'
        )
    if has_key and not chosen.takes_key:
        raise UsageError(f'The format "{chosen.name}" takes no key. Use format="csv" to sort by a column.')
    if chosen.takes_key and not has_key:
        raise UsageError(f'{path} is {chosen.name}, so give a key, or format="lines" to sort whole lines.')
    return chosen


def conversion(source: Format, output_name: str) -> Format | None:
    """Returns the `Format` that reads `source` and writes the named format, or None if there is none."""
    return source if output_name == source.name else _CONVERSIONS.get((source.name, output_name))


def format_for_output(source: Format, output_path: str, options: JobOptions) -> Format:
    """Returns the `Format` that reads `source` and writes the output.

    Raises `UsageError` if there is no such conversion, or if the output's extension is another format's.
    """
    extension = split_extension(output_path.rstrip("/"))[0]
    named = _by_extension(extension)
    if not named and extension in _FOREIGN_EXTENSIONS:
        raise UsageError(
            f"Cannot write {extension} files. The output is the input's format, or Parquet from CSV."
        )
    if named and named.name in source.may_be_named_as:
        named = None
    wanted = named or source
    if options.output_format:
        wanted = format_named(options.output_format, "output_format")
    if named and named is not wanted:
        raise UsageError(f'{output_path} is named as {named.name}, but output_format is "{wanted.name}".')
    if found := conversion(source, wanted.name):
        return found
    known = " and ".join(f"from {one} to {other}" for one, other in _CONVERSIONS)
    raise UsageError(f"Cannot convert {source.name} to {wanted.name}. The only conversion is {known}.")
