"""A text input's layout: its dialect, preamble and keys."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...batch import Batch
from ...errors import DataError, UsageError
from ...keys.columns import find_column, is_position, shown
from ...keys.dtypes import Dtype
from ...keys.encoding import Key, KeyWriter
from ...keys.key_kernels import LINE, PINNED_TEXT
from .header import bom_size, read_preamble
from .scanner import LINE_END, Dialect, Scanned, Scanner, buffer_of

#: A scan lists at most this many records, and this many key values.
_MOST_RECORDS = 2**15
_MOST_FIELDS = 2**17
_QUOTED = re.compile(rb'"[^"]*"')


@dataclass(frozen=True)
class Table:
    dialect: Dialect
    #: What precedes the records: a byte order mark, title lines and the header.
    preamble: bytes
    #: The header's names; None if there is none.
    names: tuple[str, ...] | None
    keys: tuple[Key, ...]
    null_values: tuple[str, ...] = ()
    #: How many leading keys `unique_by` names.
    unique: int = 0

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


def usual_line_end(head: bytes, escape: bytes | None) -> bytes:
    """Returns CR if most lines end in a lone CR, or else the first LF or CRLF. Ignores quoted text."""
    if b"\r" in head and b"\n" in head:
        unescaped = re.sub(re.escape(escape) + rb"(?s:.)", b"", head) if escape and escape != b'"' else head
        head = _QUOTED.sub(b"", unescaped)
    if head.count(b"\r") - head.count(b"\r\n") > head.count(b"\n"):
        return b"\r"
    feed = head.find(b"\n")
    return b"\r\n" if feed > 0 and head[feed - 1 : feed] == b"\r" else b"\n"


def terminated(text: bytes, line_end: bytes) -> bytes:
    return text if LINE_END.match(text[-1:]) else text + line_end


def read_table(
    head: bytes,
    whole: bool,
    base: Dialect,
    order: Sequence[tuple[str, bool]],
    dtypes: Mapping[str, Dtype],
    header: bool | None,
    file: str,
) -> Table | None:
    """The layout of the file that starts with `head`, or None if `head` has no whole record.

    `whole` says that `head` is the entire file. `order` is each key's name and whether it is descending.
    """
    if base.format == "terasort":
        return Table(base, b"", None, (Key("key", 0, reading=LINE),))
    if base.format == "lines":
        return Table(base, head[: bom_size(head)], None, (Key("line", 0, reading=LINE),))
    if base.format == "jsonl":
        keys = tuple(_key(name, name, descending, dtypes.get(name)) for name, descending in order)
        return Table(base, head[: bom_size(head)], None, keys)
    text = terminated(head, base.line_end) if whole else head
    found = read_preamble(text, base, [name for name, _ in order], header, file)
    if found is None:
        return None

    def column(name: str) -> int:
        if found.names is not None:
            return find_column(name, found.names, file)
        if not is_position(name, 10**9):
            raise UsageError(f"{file} has no header, so a column is a position, not {shown(name)}.")
        return int(name)

    pinned = {column(name): dtype for name, dtype in dtypes.items()}
    columns = [(column(name), descending) for name, descending in order]
    names = dict(enumerate(found.names or ()))
    keys = tuple(_key(names.get(at, "").strip() or str(at), at, down, pinned.get(at)) for at, down in columns)
    return Table(found.dialect, head[: found.size], found.names, keys)


def _key(name: str, column: int | str, descending: bool, dtype: Dtype | None) -> Key:
    return Key(name, column, descending, dtype, PINNED_TEXT if dtype and dtype.kind == "text" else 0)


_SIGNATURES = {
    rb"\x1f\x8b": "compressed with gzip. Give it the extension .gz",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd. Give it the extension .zst",
    rb"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save it as CSV",
    rb"PAR1.*\x00": "Parquet, which cannot be read as text or through compression",
    rb"\xff\xfe|\xfe\xff": 'UTF-16. Give encoding="utf-16"',
    rb"(?:[^\x00]\x00){3}": 'UTF-16 with no byte order mark. Give encoding="utf-16-le"',
    rb"(?:\x00[^\x00]){3}": 'UTF-16 with no byte order mark. Give encoding="utf-16-be"',
}


def refuse_binary(head: bytes, file: str) -> None:
    """Raises DataError if the file starts as a known binary format does."""
    for signature, what in _SIGNATURES.items():
        if re.match(signature, head[:256], re.DOTALL):
            raise DataError(f"{file} is {what}.")
