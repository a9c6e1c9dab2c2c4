"""The first step: finding out what the input is."""

import re
from dataclasses import dataclass, replace

from ...environment import Environment
from ...errors import DataError, UsageError
from ...execution import Job
from ...keys.dtypes import parse_dtype
from ...keys.encoding import Key
from ...memory import MemoryBudget, memory_for_data
from ...model.demand import Workload
from ...options import MB, Format, SortOptions
from ...storage import Access, Entry, open_store
from ...storage.compression import split_extension
from ..conversion.input import CsvForParquet
from ..parquet.input import ParquetInput
from .expansion import blocks_of, byte_order, expand, expand_start, marked_encoding, needs_expanding
from .input import TextInput
from .scanner import MAX_RECORD, TERASORT_RECORD, Dialect, Scanner, TextFormat, buffer_of
from .sources import Source, Sources
from .table import Table, read_table, refuse_binary, usual_line_end

AnyInput = TextInput | CsvForParquet | ParquetInput

_HEAD = 128 * 1024
#: Each dialect that is tried gets a copy of a file's head, so it may take this fraction of the memory.
_HEAD_COPIES = 16
FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".psv", ".tab"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
}
_TERAGEN = re.compile(
    rb".{10}(?:\t\d{10}[A-Z]{78}\n|  [\dA-F]{32}  [\dA-F]{52}\r\n|\x00\x11.{84}\xcc\xdd\xee\xff)", re.DOTALL
)
_JSON_LINE = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*(?:"(?:[^"\\]|\\.)*"\s*:|\})')


@dataclass(frozen=True)
class Files:
    """The input as far as its first bytes tell, before any worker has run."""

    entries: list[Entry]
    format: Format
    #: As given or marked, and with the byte order of the first file.
    encoding: str | None
    ordered_encoding: str | None
    as_output: bool

    @property
    def is_packed(self) -> bool:
        """Whether any file must be expanded into scratch."""
        return self.format != "parquet" and any(needs_expanding(one, self.encoding) for one in self.entries)

    @property
    def estimated_size(self) -> int:
        return Workload.of(self.entries, self.format == "parquet").bytes


def identify(
    entries: list[Entry], options: SortOptions, environment: Environment, as_output: bool = False
) -> Files:
    first = next((entry for entry in entries if entry.size), entries[0])
    access: Access = environment.output_access if as_output else environment.input_access
    with open_store(first.path, access).open(first) as file:
        head = next(blocks_of(file, first.path, 4096), b"")
    kind = options.format or _format_of(first.path, head, bool(options.key))
    if kind in ("lines", "terasort") and options.key:
        raise UsageError(f'The format "{kind}" takes no key. Use format="csv" to sort by a column.')
    if kind not in ("lines", "terasort") and not options.key:
        raise UsageError(
            f'{first.path} is {kind}, so give a key (--key), or format="lines" to sort whole lines.'
        )
    encoding = (
        options.foreign_encoding or marked_encoding(head) if kind not in ("terasort", "parquet") else None
    )
    return Files(entries, kind, encoding, encoding and byte_order(encoding, head), as_output)


def _format_of(path: str, head: bytes, keyed: bool) -> Format:
    named = FORMATS.get(split_extension(path)[0])
    if named == "parquet" or (head.startswith(b"PAR1") and b"\0" in head):
        return "parquet"
    if not keyed:
        return "terasort" if _TERAGEN.match(head) else named or "lines"
    return "jsonl" if _JSON_LINE.match(head) else named or "csv"


def inspect(job: Job, files: Files, options: SortOptions, tasks: int) -> AnyInput:
    """`tasks` is how many may share the work of expanding compressed files."""
    if files.format == "parquet":
        from ..parquet.inspection import inspect_parquet

        return inspect_parquet(job, files.entries, options, files.as_output)
    return _text_input(
        job, files, expand(job, files.entries, files.encoding, tasks, files.as_output), options
    )


def preview(job: Job, files: Files, options: SortOptions) -> tuple[AnyInput, float]:
    """The input, or just its start if that has to be expanded; and how many times larger the whole is."""
    first = next((entry for entry in files.entries if entry.size), files.entries[0])
    if not files.is_packed:
        return inspect(job, files, options, 1), 1.0
    source, share = expand_start(job, first, files.encoding)
    scale = sum(entry.size for entry in files.entries) / max(first.size * share, 1)
    return _text_input(job, files, [source] if source.size else [], options), scale


def _text_input(job: Job, files: Files, sources: list[Source], options: SortOptions) -> TextInput:
    assert files.format != "parquet"
    reader, kind = Sources.of_job(job, files.as_output), files.format
    for source in sources if kind == "terasort" else []:
        if source.size % TERASORT_RECORD:
            raise DataError(
                f"{source.name} has {source.size:,} bytes, which is no whole number of 100-byte records."
            )
    longest_head = min(MAX_RECORD + MB, MemoryBudget(job.limits.memory).data // _HEAD_COPIES)
    # The first file with anything in it sets the layout.
    found = next(
        (
            (at, it)
            for at, one in enumerate(sources)
            if (it := _layout(reader, one, kind, options, longest_head))
        ),
        None,
    )
    lead, (table, record_size) = found or (len(sources), (_empty_table(kind, options), 1.0))
    table = replace(table, null_values=options.null_values, unique=len(options.unique_by))
    chunk = int(options.granularity * MB)
    return TextInput(
        table, tuple(sources[lead:]), record_size, chunk, files.ordered_encoding, files.as_output
    )


def _layout(
    reader: Sources, source: Source, kind: TextFormat, options: SortOptions, longest_head: int
) -> tuple[Table, float] | None:
    """A file's table and the mean size of its first records; None if it is blank."""
    escape = None if options.escape is None else (options.escape or '"').encode()
    dtypes = {name: parse_dtype(dtype) for name, dtype in options.dtypes.items()}
    size = _HEAD
    while True:
        head = reader.read(source, 0, size)
        whole, size = len(head) == source.size, min(8 * size, longest_head)
        if kind != "terasort":
            refuse_binary(head, source.name)
        if whole and kind == "csv" and not head.removeprefix(b"\xef\xbb\xbf").strip(b" \r\n"):
            return None
        last = whole or len(head) >= longest_head
        if not last and kind != "terasort" and max(head.count(b"\n"), head.count(b"\r")) < 4:
            continue
        line_end = usual_line_end(head, escape)
        line_end = b"\n" if kind == "jsonl" and line_end == b"\r" else line_end
        base = Dialect(kind, (options.delimiter or "").encode(), escape, line_end=line_end)
        header = False if options.header is None and _TERAGEN.match(head) else options.header
        table = read_table(head, whole, base, options.order, dtypes, header, source.name)
        if table:
            records = (
                Scanner(table.dialect).scan(buffer_of(head), len(table.top), len(head), len(head)).records
            )
            return table, records.extent / len(records) if records else len(head)
        if last:
            problem = "has a quote that is not closed" if b'"' in head else "is too long"
            advice = ""
            if not whole and len(head) <= MAX_RECORD:
                enough = memory_for_data(_HEAD_COPIES * min(source.size, MAX_RECORD + MB))
                advice = f" If it really has over {len(head) / MB:.0f} MB, use worker_memory={enough}."
            raise DataError(f"{source.name}, line 1: the first record {problem}.{advice}")


def _empty_table(kind: TextFormat, options: SortOptions) -> Table:
    keys = tuple(Key(name, number, descending) for number, (name, descending) in enumerate(options.order))
    return Table(Dialect(kind), b"", None, keys or (Key("line", 0),))
