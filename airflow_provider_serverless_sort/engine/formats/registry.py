"""Lists the formats and conversions, and chooses among them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..errors import DataError, UsageError
from ..options import JobOptions
from ..storage import Entry
from ..storage.compression import split_extension
from ..storage.signatures import is_parquet, is_text, refuse_container
from .conversion.format import text_to_arrow
from .joined.format import TABULAR, Joined
from .parquet.format import Parquet
from .protocols import Files, Format, Role
from .text.format import CSV_EXTENSIONS, JSON_EXTENSIONS, Text

CSV = Text("csv", ".csv", text_to_arrow, CSV_EXTENSIONS)
JSON_LINES = Text("jsonl", ".jsonl", text_to_arrow, JSON_EXTENSIONS)
LINES = Text("lines", ".txt", text_to_arrow, takes_key=False, may_be_named_as=("csv", "jsonl"))
TERASORT = Text("terasort", ".dat", text_to_arrow, takes_key=False, may_be_named_as=("csv",))
_FORMATS: dict[str, Format] = {one.name: one for one in (Parquet(), CSV, JSON_LINES, LINES, TERASORT)}
#: Conversions of other formats, by the names of the input's and the output's format.
_CONVERSIONS: dict[tuple[str, str], Format] = {}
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
    has_key = options.needs_columns
    if files.compression and is_parquet(head):
        raise DataError(
            f"{path} is a Parquet file that was compressed as a whole, with {files.compression}. "
            "Decompress it: Parquet is read in pieces, and is compressed inside."
        )
    if extension in Parquet.extensions and b"\n" in head and is_text(head):
        extension = ""
    given = options.format
    if files.role is Role.RESULT:
        # `format` describes what was sorted, which may have been converted.
        given = options.output_format or (None if is_parquet(head) else given)
    if given:
        chosen = format_named(given)
    else:
        recognised = (one for one in _FORMATS.values() if one.recognises(extension, head, has_key))
        chosen = next(recognised, None) or _by_extension(extension) or (CSV if has_key else LINES)
    if chosen in (CSV, JSON_LINES, LINES) or (chosen.name == "parquet" and not is_parquet(head)):
        refuse_container(head, path)
    if options.names and files.role is Role.INPUT and chosen in (JSON_LINES, LINES, TERASORT):
        raise UsageError(
            f'{path} is read as {chosen.name}, which takes no names. Use format="csv" and a key.'
        )
    if has_key and not chosen.takes_key:
        raise UsageError(f'The format "{chosen.name}" takes no key. Use format="csv" to sort by a column.')
    if chosen.takes_key and not has_key:
        raise UsageError(f'{path} is {chosen.name}, so give a key, or format="lines" to sort whole lines.')
    return chosen


def input_formats(
    first: Entry, files: Files, options: JobOptions, start_of: Callable[[Entry], tuple[str | None, bytes]]
) -> list[Format]:
    """Returns each file's format. One file is looked at for each extension that names a format, and one for
    all the other extensions together. `first` is the file whose first bytes `files` has, and `start_of`
    returns another's codec and first bytes."""
    chosen = input_format(first.path, files, options)
    if options.format or chosen.name not in TABULAR or files.role is Role.RESULT:
        return [chosen] * len(files.entries)

    def kind_of(entry: Entry) -> str:
        extension = split_extension(entry.path)[0]
        return extension if _by_extension(extension) else ""

    by_kind = {kind_of(first): chosen}
    for entry in files.entries:
        if entry.size and kind_of(entry) not in by_kind:
            codec, head = start_of(entry)
            if head.strip():
                own = replace(files, head=head, compression=codec)
                by_kind[kind_of(entry)] = input_format(entry.path, own, options)
    first_text = next((one for one in by_kind.values() if one.name != "parquet"), chosen)
    return [by_kind.get(kind_of(entry), first_text) for entry in files.entries]


def conversion(sources: Sequence[Format], output: Format, path: str, options: JobOptions) -> Format | None:
    """Returns the `Format` that reads files of these formats and writes `output` to `path`, or None."""
    first = sources[0]
    is_same = all(source is output for source in sources)
    if options.output_delimiter is not None and output is not CSV:
        raise UsageError(f"output_delimiter is for CSV, but the output is {output.name}.")
    is_reshaped = bool(options.columns or options.output_delimiter) or options.schema is not None
    if is_same and (not is_reshaped or first.name == "parquet"):
        return first
    if first.name in TABULAR and output.name in TABULAR:
        return Joined(list(sources), output, _output_delimiter(path, options) if output is CSV else None)
    if is_same:
        raise UsageError(f'The format "{first.name}" has no columns for columns or schema.')
    return _CONVERSIONS.get((first.name, output.name))


def _output_delimiter(path: str, options: JobOptions) -> bytes:
    given = options.output_delimiter
    if given is None:
        return b"\t" if split_extension(path.rstrip("/"))[0] in (".tsv", ".tab") else b","
    delimiter = b"\t" if given == r"\t" else given.encode()
    if not re.fullmatch(rb'[^\r\n"]{1,7}', delimiter):
        raise UsageError(
            f"output_delimiter cannot be {given!r}: give 1 to 7 bytes, with no quote or line end."
        )
    return delimiter


def _refuse_input_dialect(sources: Sequence[Format], options: JobOptions) -> None:
    """With no CSV to read, these options can only be meant for the output, which they would not change."""
    if options.delimiter and not options.output_delimiter:
        raise UsageError("delimiter is for CSV that is read, and this input has none. Use output_delimiter.")
    if options.header is False or (options.foreign_encoding and JSON_LINES not in sources):
        option = "header" if options.header is False else "encoding"
        raise UsageError(f"{option} is for the input. A conversion writes CSV in UTF-8, with a header.")


def format_for_output(sources: Sequence[Format], output_path: str, options: JobOptions) -> Format:
    """Returns the `Format` that reads files of these formats and writes the output.

    Raises `UsageError` if there is no such conversion, or if the output's extension is another format's.
    """
    source = next((one for one in sources if one.name == "parquet"), sources[0])
    extension = split_extension(output_path.rstrip("/"))[0]
    named = _by_extension(extension)
    if not named and extension in _FOREIGN_EXTENSIONS:
        raise UsageError(f"Cannot write {extension} files. The output is CSV, JSON Lines or Parquet.")
    if named and named.name in source.may_be_named_as:
        named = None
    wanted = named or source
    if options.output_format:
        wanted = format_named(options.output_format, "output_format")
    if named and named is not wanted:
        raise UsageError(f'{output_path} is named as {named.name}, but output_format is "{wanted.name}".')
    if wanted is CSV and CSV not in sources and source.name in TABULAR:
        _refuse_input_dialect(sources, options)
    if found := conversion(sources, wanted, output_path, options):
        return found
    raise UsageError(
        f"Cannot convert {source.name} to {wanted.name}. Conversions are among csv, jsonl and parquet."
    )
