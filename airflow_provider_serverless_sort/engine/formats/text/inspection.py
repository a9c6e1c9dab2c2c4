"""Finds a text input's encoding, dialect, header and key columns from the start of its first file."""

import codecs
import copy
import re
from dataclasses import replace

from ...errors import DataError, UsageError
from ...execution import Job
from ...keys.columns import loose
from ...keys.dtypes import parse_dtype
from ...keys.encoding import Key, text_key
from ...memory import MB, MemoryBudget
from ...options import JobOptions
from ...storage import Entry, Store
from ...storage.signatures import refuse_binary
from ..protocols import Files
from .expansion import blocks_of, byte_order, marked_encoding
from .faults import refuse_other_json, unclosed_quote
from .first_rows import bom_size, comments_end, is_only_comments
from .input import TextInput
from .preamble import read_preamble
from .scanner import MAX_RECORD, TERASORT_RECORD, Dialect, Scanner, TextKind
from .sources import Source, SourceReader
from .split_reader import enough_memory
from .table import Table, read_table

TERAGEN_RECORD = re.compile(
    rb".{10}(?:\t\d{10}[A-Z]{78}\n|  [\dA-F]{32}  [\dA-F]{52}\r\n|\x00\x11.{84}\xcc\xdd\xee\xff)", re.DOTALL
)
#: The dialect is inferred from this many bytes, or from more if they hold fewer than `_FEWEST_LINES`.
_HEAD_BYTES = 128 * 1024
_FEWEST_LINES = 4
#: Leading `#` lines are taken for comments within this many bytes.
_MOST_COMMENT_BYTES = 8 * MB


def encoding_of(kind: TextKind, files: Files, options: JobOptions) -> str | None:
    """The encoding that the user gave or a byte order mark shows. None if the bytes need no recoding."""
    return None if kind == "terasort" else options.foreign_encoding or marked_encoding(files.head)


def inspect_text(
    job: Job, kind: TextKind, files: Files, sources: list[Source], options: JobOptions
) -> TextInput:
    """Infers the table from the first source that is not blank. Mappers check the others' headers."""
    for source in sources:
        if kind == "terasort" and source.size % TERASORT_RECORD:
            raise DataError(
                f"{source.name} has {source.size:,} bytes, which is no whole number of 100-byte records."
            )
    reader = SourceReader(files.role.stores(job.environment), job.store)
    table = _empty_table(kind, options)
    record_size = 1.0
    blank = 0
    for source in sources:
        following = sources[blank + 1] if blank + 1 < len(sources) else None
        if found := _infer_table(reader, source, following, kind, options, MemoryBudget(job.limits.memory)):
            table, record_size = found
            break
        blank += 1
    encoding = encoding_of(kind, files, options)
    return TextInput(
        table=replace(table, null_values=options.null_values, unique=len(options.unique_by)),
        sources=tuple(sources[blank:]),
        record_size=record_size,
        chunk=int(options.granularity * MB),
        encoding=encoding and byte_order(encoding, files.head),
        role=files.role,
        compression=files.compression,
    )


def _infer_table(
    reader: SourceReader,
    source: Source,
    following: Source | None,
    kind: TextKind,
    options: JobOptions,
    memory: MemoryBudget,
) -> tuple[Table, float] | None:
    """Returns a file's table and the mean size of its first records, or None if the file is blank."""
    dtypes = {name: parse_dtype(dtype) for name, dtype in options.dtypes.items()}
    size = _HEAD_BYTES
    while True:
        head = reader.read(source, 0, size)
        size = min(8 * size, MAX_RECORD + MB)
        is_whole = len(head) == source.size
        if kind != "terasort":
            refuse_binary(head, source.name)
        if kind == "jsonl" and not options.header_rows:
            refuse_other_json(head, source.name)
        if is_whole and kind == "csv" and not head.removeprefix(codecs.BOM_UTF8).strip(b" \r\n"):
            return None
        # An empty part may have only the comments that the next one starts with, which show no columns.
        is_empty_part = is_whole and options.header_rows is None and is_only_comments(head)
        if is_empty_part and following and reader.read(following, 0, len(head)) == head:
            return None
        can_grow = not is_whole and len(head) <= MAX_RECORD
        lines = max(head.count(b"\n"), head.count(b"\r"))
        if can_grow and kind != "terasort" and lines < _FEWEST_LINES:
            if len(head) - max(head.rfind(b"\n"), head.rfind(b"\r")) > memory.longest_record + 1:
                raise DataError(
                    f"{source.name}, line {lines + 1}: this record is too long for a worker's memory. "
                    f"Use worker_memory={enough_memory(source.size)}."
                )
            continue
        if can_grow and kind != "terasort" and not _reaches_records(head, options.header_rows or 0):
            continue
        if options.header is None and not options.header_rows and TERAGEN_RECORD.match(head):
            options = copy.copy(options)
            options.header = False
        if table := read_table(head, is_whole, _given_dialect(kind, options), dtypes, options, source.name):
            records = Scanner(table.dialect).scan_all(head, len(table.preamble)).records
            return table, records.extent / len(records) if records else len(head)
        if not can_grow:
            raise _no_whole_record(head, _given_dialect(kind, options), source.name)


def _reaches_records(head: bytes, header_rows: int) -> bool:
    """Whether `head` goes far enough past the comments and the header's rows to show the table."""
    comments = comments_end(head, bom_size(head))
    if 2 * comments > len(head) and len(head) < _MOST_COMMENT_BYTES:
        return False
    return max(head.count(b"\n"), head.count(b"\r")) >= header_rows + _FEWEST_LINES


def _no_whole_record(head: bytes, dialect: Dialect, file: str) -> DataError:
    opens_at = head.find(dialect.quote) if dialect.quote else -1
    if opens_at < 0:
        return DataError(f"{file}, line 1: the first record is too long, or ends in an escape character.")
    line = head.count(b"\n", 0, opens_at) + 1
    return DataError(f"{file}, line {line}: {unclosed_quote(head, opens_at, '', dialect)}")


def _given_dialect(kind: TextKind, options: JobOptions) -> Dialect:
    if kind != "csv":
        return Dialect(kind)
    delimiter = (options.delimiter or "").encode()
    escape = None if options.escape is None else options.escape.encode()
    dialect = Dialect(kind, delimiter, escape, line_end=b"\r" if options.cr_ends_rows else b"\n")
    if options.quote is None:
        return dialect
    return replace(dialect, quote=options.quote.encode(), quote_given=True)


def _empty_table(kind: TextKind, options: JobOptions) -> Table:
    keys = tuple(text_key(spec, number, None) for number, spec in enumerate(options.key_specs()))
    return Table(Dialect(kind), b"", None, keys or (Key("line", 0),))


def has_column(
    kind: TextKind, store: Store, entry: Entry, name: str, files: Files, options: JobOptions
) -> bool:
    """Whether the start of a file shows a column of this name."""
    with store.open(entry) as file:
        head = next(blocks_of(file, entry.path), b"")
    if encoding := encoding_of(kind, files, options):
        head = head.decode(byte_order(encoding, files.head), "replace").encode()
    if kind == "jsonl":
        lines = head.removeprefix(codecs.BOM_UTF8).decode(errors="replace").casefold()
        return bool(Scanner(Dialect(kind), [name.casefold()]).scan_all(f"{lines}\n".encode()).seen)
    try:
        preamble = read_preamble(head, True, _given_dialect("csv", options), [name], options, entry.path)
    except (DataError, UsageError):
        return False
    return preamble is not None and loose(name) in map(loose, preamble.names or ())
