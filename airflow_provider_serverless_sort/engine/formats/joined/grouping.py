"""Groups text files into runs that share one header and dialect."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...errors import DataError, UnnamedCompression, UsageError
from ...execution import Job
from ...keys.columns import loose
from ...options import JobOptions
from ..protocols import Files
from ..text.input import TextInput
from ..text.inspection import inspect_text
from ..text.preamble import later_preamble_size, terminated
from ..text.scanner import TextKind
from ..text.sources import Source, SourceReader
from ..text.table import Table

#: A later file's header is looked for this far past the size of the first file's.
_LATER_HEAD = 256 * 1024


def alike_runs(
    job: Job, kind: TextKind, files: Files, sources: Sequence[Source], options: JobOptions, is_alone: bool
) -> Iterator[TextInput]:
    """Yields an input for each run of sources. `is_alone` says that no other file or schema has columns."""
    reader = SourceReader(files.role.stores(job.environment), job.store)
    if not (run := _inspected(job, kind, files, sources, options, is_alone and len(sources) == 1)).sources:
        return
    sources = run.sources
    if kind != "csv" or not run.table.header:
        yield run
        return
    size = 2 * len(run.table.preamble) + 1024
    heads = reader.store_of(sources[0]).overlap(lambda source: reader.peek(source, 0, size), sources[1:])
    members = [sources[0]]
    for source, head in zip(sources[1:], heads, strict=True):
        if not _has_header(run.table, source, head, reader):
            other = _inspected(job, kind, files, [source], options, needs_keys=False)
            if other.sources:
                yield replace(run, sources=tuple(members))
                run = other
                members = []
        members.append(source)
    yield replace(run, sources=tuple(members))


def _has_header(table: Table, source: Source, head: bytes, reader: SourceReader) -> bool:
    """Whether a mapper would accept the file as one more of this table."""
    if table.header and head.startswith(table.preamble) and table.preamble.endswith(b"\n"):
        return True
    head = reader.peek(source, 0, len(table.preamble) + _LATER_HEAD)
    text = terminated(head, table.dialect.line_end) if len(head) == source.size else head
    try:
        later_preamble_size(text, table.dialect, table.header, table.top_lines, source.name, "")
    except DataError:
        return False
    return True


def _inspected(
    job: Job, kind: TextKind, files: Files, sources: Sequence[Source], options: JobOptions, needs_keys: bool
) -> TextInput:
    """The keys help to find a header. But a file may lack those that other files or its folders have."""
    in_folders = {loose(name) for values in files.folder_values for name in values}
    pairs = zip(options.key, options.order, strict=True)
    own = copy.copy(options)
    own.dtypes = {}
    if kind == "csv":
        own.key = tuple(key for key, (name, _) in pairs if loose(name) not in in_folders)
    try:
        return inspect_text(job, kind, files, list(sources), own)
    except UnnamedCompression:
        raise
    except (DataError, UsageError) as error:
        if needs_keys or not own.key:
            raise
        own.key = ()
        try:
            keyless = inspect_text(job, kind, files, list(sources), own)
        except (DataError, UsageError):
            raise error from None
        if not keyless.table.names:
            raise
        return keyless
