"""Finds a text input's encoding, dialect, header and key columns from the start of its first file."""

import codecs
import re
from dataclasses import replace

from ...errors import DataError, UsageError
from ...execution import Job
from ...keys.columns import loose
from ...keys.dtypes import parse_dtype
from ...keys.encoding import Key
from ...memory import MB, MemoryBudget
from ...options import JobOptions
from ...storage import Entry, Store
from ..protocols import Files
from .expansion import blocks_of, byte_order, marked_encoding
from .header import read_preamble
from .input import TextInput
from .scanner import MAX_RECORD, TERASORT_RECORD, Dialect, Scanner, TextKind
from .sources import Source, SourceReader
from .split_reader import enough_memory
from .table import Table, read_table, refuse_binary, terminated, usual_line_end

TERAGEN_RECORD = re.compile(
    rb".{10}(?:\t\d{10}[A-Z]{78}\n|  [\dA-F]{32}  [\dA-F]{52}\r\n|\x00\x11.{84}\xcc\xdd\xee\xff)", re.DOTALL
)
#: The dialect is inferred from this many bytes, or from more if they hold fewer than `_FEWEST_LINES`.
_HEAD_BYTES = 128 * 1024
_FEWEST_LINES = 4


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
        if found := _infer_table(reader, source, kind, options, MemoryBudget(job.limits.memory)):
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
    )


def _infer_table(
    reader: SourceReader, source: Source, kind: TextKind, options: JobOptions, memory: MemoryBudget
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
        if is_whole and kind == "csv" and not head.removeprefix(codecs.BOM_UTF8).strip(b" \r\n"):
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
        header = False if options.header is None and TERAGEN_RECORD.match(head) else options.header
        given = _given_dialect(kind, head, options)
        if table := read_table(head, is_whole, given, options.order, dtypes, header, source.name):
            records = Scanner(table.dialect).scan_all(head, len(table.preamble)).records
            return table, records.extent / len(records) if records else len(head)
        if not can_grow:
            problem = "has a quote that is not closed" if b'"' in head else "is too long"
            raise DataError(f"{source.name}, line 1: the first record {problem}.")


def _given_dialect(kind: TextKind, head: bytes, options: JobOptions) -> Dialect:
    """The user's delimiter and escape, with the commonest line end in `head`."""
    escape = None if options.escape is None else options.escape.encode()
    quote = '"' if options.quote is None else options.quote
    line_end = usual_line_end(head, escape)
    if kind == "jsonl" and line_end == b"\r":
        line_end = b"\n"
    return Dialect(
        kind,
        (options.delimiter or "").encode(),
        escape,
        line_end=line_end,
        quote=quote.encode(),
        quote_given=options.quote is not None,
    )


def _empty_table(kind: TextKind, options: JobOptions) -> Table:
    keys = tuple(Key(name, number, descending) for number, (name, descending) in enumerate(options.order))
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
        return f'"{name}"'.casefold() in head.decode(errors="replace").casefold()
    dialect = _given_dialect("csv", head, options)
    try:
        preamble = read_preamble(
            terminated(head, dialect.line_end), dialect, [name], options.header, entry.path
        )
    except (DataError, UsageError):
        return False
    return preamble is not None and loose(name) in map(loose, preamble.names or ())
