"""A text input's layout: its dialect, preamble and keys."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...batch import Batch
from ...errors import DataError, UsageError
from ...keys.columns import find_column, is_position, loose, shown
from ...keys.dtypes import Dtype
from ...keys.encoding import Key, KeyWriter, text_key
from ...keys.key_kernels import LINE
from ...options import JobOptions
from .preamble import Header, first_line_end, lines_size, read_preamble, top_lines
from .scanner import Dialect, Scanned, Scanner, buffer_of

#: A scan lists at most this many records, and this many key values.
_MOST_RECORDS = 2**15
_MOST_FIELDS = 2**17


@dataclass(frozen=True)
class Table:
    dialect: Dialect
    #: What precedes the records: a byte order mark, title lines and the header.
    preamble: bytes
    #: The columns' names, from the user or the header. None if there are none.
    names: tuple[str, ...] | None
    keys: tuple[Key, ...]
    null_values: tuple[str, ...] = ()
    #: How many leading keys `unique_by` names.
    unique: int = 0
    header: Header = ()
    #: The lines above the header, or above the records if there is no header.
    title_lines: int = 0
    #: The lines above the records of every file, if the user gave their number and none has names.
    top_lines: int | None = None

    def scanner(self, room: int = 2**15) -> Scanner:
        return Scanner(self.dialect, [key.column for key in self.keys], self.null_values, room)

    def key_value(self, record: bytes, key: int = 0) -> bytes:
        """One key column's value in the record that `record` starts with."""
        scanner = self.scanner(1)
        values = scanner.values(scanner.scan(buffer_of(record), 0, 1, len(record)), self.keys[key].column)
        return values[0] if values else b""


class KeyBuilder:
    """Holds a scanner for a table's key columns, and encodes the keys of the records that it finds."""

    def __init__(self, table: Table, room: int | None = None, scanner: Scanner | None = None) -> None:
        """A caller's own `scanner` must extract the key columns, and may extract others."""
        self.scanner = scanner or table.scanner(room or min(_MOST_RECORDS, _MOST_FIELDS // len(table.keys)))
        offsets = [self.scanner.offset(key.column) for key in table.keys]
        self.writer = KeyWriter(table.keys, offsets, table.unique)
        self._raw = table.dialect.format == "terasort"

    def batch(self, scanned: Scanned, base: int) -> Batch:
        if self._raw:
            keys = scanned.fields.cut(0, len(scanned.records))
        else:
            keys = self.writer.write(scanned.fields, scanned.records, base)
        return Batch(keys, scanned.records, base)


def read_table(
    head: bytes, is_whole: bool, base: Dialect, dtypes: Mapping[str, Dtype], options: JobOptions, file: str
) -> Table | None:
    """The layout of the file that starts with `head`, or None if `head` has no whole record.

    `is_whole` says that `head` is the entire file, and `base` has the user's settings.
    """
    specs = options.key_specs(lambda name: _has_column(name, head, is_whole, base, options))
    if base.format == "terasort":
        return Table(base, b"", None, (Key("key", 0, reading=LINE),))
    if base.format != "csv":
        is_cr = base.format == "lines" and b"\r" in head and b"\n" not in head
        dialect = replace(base, line_end=b"\r" if is_cr else first_line_end(head, Dialect("lines")))
        keys = tuple(text_key(spec, spec.name, dtypes.get(spec.name)) for spec in specs)
        lines = options.header_rows or 0
        top = head[: lines_size(head, lines, dialect)]
        return Table(
            dialect, top, None, keys or (Key("line", 0, reading=LINE),), title_lines=lines, top_lines=lines
        )
    found = read_preamble(head, is_whole, base, [spec.name for spec in specs], options, file)
    if found is None:
        return None

    def column(name: str) -> int:
        if found.names is not None:
            return find_column(name, found.names, file)
        if not is_position(name, 10**9):
            raise UsageError(f"{file} has no header, so a column is a position, not {shown(name)}.")
        return int(name)

    pinned = {column(name): dtype for name, dtype in dtypes.items()}
    columns = [column(spec.name) for spec in specs]
    names = dict(enumerate(found.names or ()))
    keys = tuple(
        text_key(spec._replace(name=names.get(at, "").strip() or str(at)), at, pinned.get(at))
        for spec, at in zip(specs, columns, strict=True)
    )
    return Table(
        found.dialect,
        head[: found.size],
        found.names,
        keys,
        header=found.header,
        title_lines=found.title_lines,
        top_lines=top_lines(options),
    )


def _has_column(name: str, head: bytes, is_whole: bool, base: Dialect, options: JobOptions) -> bool:
    """Whether the first records show a column of this name."""
    text = head.decode(errors="replace")
    if base.format != "csv":
        return bool(re.search(rf'"{re.escape(name.rpartition(".")[2])}"\s*:', text))
    if loose(name) not in f"{text}{options.names}".casefold():
        return False
    try:
        found = read_preamble(head, is_whole, base, [name], options, "")
    except (DataError, UsageError):
        return False
    return found is not None and loose(name) in map(loose, found.names or ())
