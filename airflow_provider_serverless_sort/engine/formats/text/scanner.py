"""Cuts text into records, and finds the values of chosen columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...batch import PAD, Bytes, Ints, Spans, padded
from . import csv_kernels, field_kernels, json_kernels
from .dialect_kernels import NO_ESCAPE, Rules
from .scan_kernels import (
    ANOMALIES,
    CR,
    FAULT,
    FAULTY_ROW,
    LF,
    NEXT,
    OPEN_QUOTE,
    QUOTED,
    SEEN,
    Scan,
    scan_lines,
)

TextKind = Literal["csv", "jsonl", "lines", "terasort"]

#: The longest record, in bytes. It bounds what an unclosed quote can cost.
MAX_RECORD = 80 * 2**20
TERASORT_RECORD = 100
TERASORT_KEY = 10
LINE_END = re.compile(rb"\r\n|\n|\r")

#: The default delimiters of MySQL and PostgreSQL, Redshift and Hive, none of which quotes by default.
_OFTEN_UNQUOTED = (b"\t", b"|", b"\x01")
_GUESS_BYTES = 16 * 1024


@dataclass(frozen=True)
class Dialect:
    format: TextKind
    #: Empty in a table of one column.
    delimiter: bytes = b""
    #: Empty if there is none. None means the same, but that the user has not said so.
    escape: bytes | None = None
    skip_spaces: bool = False
    #: Added to a last record that has no line end.
    line_end: bytes = b"\n"
    #: The number of columns.
    width: int = 0
    #: One character in UTF-8, doubled inside a quoted field. Empty if fields are never quoted.
    quote: bytes = b'"'
    #: Whether the user gave `quote`, so that no record can contradict it.
    quote_given: bool = False

    @property
    def cr_ends(self) -> bool:
        """Whether a lone CR ends a record. If not, it is data."""
        return self.line_end == b"\r"

    def line_after(self, text: bytes, offset: int) -> int:
        """Where the line after the one at `offset` starts, or 0 if that one does not end in `text`."""
        found = re.compile(rb"\r\n?|\n" if self.cr_ends else rb"\n").search(text, offset)
        return found.end() if found else 0


@dataclass(frozen=True)
class Scanned:
    """Whole records. The spans are valid until the scanner's next use."""

    records: Spans
    #: The wanted columns' unquoted values, at index `Scanner.offset(column) + row`. An absent one is empty.
    fields: Spans
    #: The number of fields in each record.
    widths: Ints
    #: Where the next record starts, and the code of its fault if it stopped the scan.
    end: int
    fault: int
    #: The offset of an unclosed quote in the next record, or -1.
    open_quote: int
    #: A count of stray quotes, and of records with the wrong number of fields.
    anomalies: int
    #: For JSON, a bit for each wanted path that some record has.
    seen: int

    def has_only_rows_of(self, width: int) -> bool:
        """Whether every record has this many fields, and that is more than one."""
        return width > 1 and bool((self.widths == width).all())


def scan_buffer(size: int) -> Bytes:
    """A buffer for `size` bytes of text, with room after them for values that have to be rewritten."""
    return padded(2 * size + 2 * PAD)


def buffer_of(text: bytes | memoryview) -> Bytes:
    buffer = scan_buffer(len(text))
    buffer[: len(text)] = np.frombuffer(text, np.uint8)
    return buffer


class Scanner:
    """`wanted` are column positions, or dotted paths for JSON. A scan lists up to `room` records."""

    def __init__(
        self, dialect: Dialect, wanted: Sequence[int | str] = (), nulls: Sequence[str] = (), room: int = 2**15
    ) -> None:
        # Columns that lie a multiple of 4 KB apart would all compete for the same few cache lines.
        if room % 512 == 0:
            room += 8
        self.dialect = dialect
        self.room = room
        self._wanted = {column: slot for slot, column in enumerate(dict.fromkeys(wanted))}
        self._nulls = Spans.of([null.encode(errors="surrogateescape") for null in nulls])
        paths = Spans.of([str(path).encode(errors="surrogateescape") for path in self._wanted])
        self._paths = json_kernels.Paths(paths, len(paths), np.empty(paths.extent, np.int64))
        self._records = np.empty((3, room), np.int64)
        self._fields = np.empty((2, (len(self._wanted) + 1) * room), np.int64)
        columns = [column for column in self._wanted if isinstance(column, int)]
        slots = np.full(max(columns, default=-1) + 1, len(self._wanted) * room)
        slots[columns] = np.arange(len(columns)) * room
        self._rules = Rules(
            delimiter=int.from_bytes(dialect.delimiter, "little", signed=len(dialect.delimiter) == 8),
            delimiter_size=len(dialect.delimiter),
            often_unquoted=dialect.delimiter in _OFTEN_UNQUOTED,
            quote=int.from_bytes(dialect.quote, "little"),
            quote_size=len(dialect.quote),
            escape=dialect.escape[0] if dialect.escape and dialect.escape != dialect.quote else NO_ESCAPE,
            skip_spaces=dialect.skip_spaces,
            cr_ends=dialect.cr_ends,
            strict=False,
            check_backslashes=False,
            check_quotes=False,
            width=dialect.width,
            slots=slots,
            slot_count=len(slots),
        )
        self._strict_rules = self._rules._replace(
            strict=True, check_backslashes=dialect.escape is None, check_quotes=not dialect.quote_given
        )

    def offset(self, column: int | str) -> int:
        """Where a wanted column's values start in `Scanned.fields`."""
        return self._wanted[column] * self.room

    def values(self, scanned: Scanned, column: int | str) -> Spans:
        return scanned.fields.cut(self.offset(column), self.offset(column) + len(scanned.records))

    def scan(
        self,
        data: Bytes,
        start: int,
        stop: int,
        size: int,
        final: bool = True,
        in_quotes: bool = False,
        strict: bool = False,
    ) -> Scanned:
        """Lists the records that begin in `data[start:stop]` and end within `data[:size]`.

        `data` must come from `scan_buffer`. `final` says that the file ends at `size`. A `strict` scan
        of delimited text stops at a record that contradicts the dialect.
        """
        state = np.array([start, 0, start if in_quotes else -1, 0, 0, 0, self.room])
        rules = self._strict_rules if strict else self._rules
        records = Spans(data, *self._records[:2])
        fields = Spans(data, *self._fields)
        scan = Scan(records, fields, self._records[2], self.room, state)
        stop = min(stop, size)
        match self.dialect.format:
            case "csv":
                count = csv_kernels.scan_csv(scan, start, stop, size, final, rules)
            case "jsonl":
                count = json_kernels.scan_json(scan, start, stop, size, self._paths, size + PAD)
            case "lines":
                count = scan_lines(scan, start, stop, size, CR if self.dialect.line_end == b"\r" else LF)
            case "terasort":
                count = _scan_fixed(scan, start, min(stop, size - TERASORT_RECORD + 1))
        self._unquote_and_blank_nulls(fields, count, size + PAD, rules, state)
        if state[FAULTY_ROW] < count:
            count = int(state[FAULTY_ROW])
            state[NEXT] = records.starts[count]
        end, fault, open_quote, anomalies, seen = state[[NEXT, FAULT, OPEN_QUOTE, ANOMALIES, SEEN]].tolist()
        widths = scan.widths[:count]
        return Scanned(records.cut(0, count), fields, widths, end, fault, open_quote, anomalies, seen)

    def scan_all(self, text: bytes, start: int = 0, strict: bool = False) -> Scanned:
        """Scans a copy of `text` from `start` to its end."""
        return self.scan(buffer_of(text), start, len(text), len(text), strict=strict)

    def _unquote_and_blank_nulls(
        self, fields: Spans, count: int, spare: int, rules: Rules, state: Ints
    ) -> None:
        quoted = bool(state[QUOTED]) or self.dialect.skip_spaces
        grid = field_kernels.Grid(len(self._wanted), self.room, count)
        # A null value is matched both as written and unquoted.
        if self._nulls:
            field_kernels.blank_nulls(fields, grid, self._nulls, len(self._nulls))
        if quoted:
            field_kernels.unquote(fields, grid, rules, spare, state)
        if quoted and self._nulls:
            field_kernels.blank_nulls(fields, grid, self._nulls, len(self._nulls))

    def guess_start(self, data: Bytes, size: int, offset: int) -> int | None:
        """Guesses where the first record after `data[0]` starts, which is at `offset` in its file.

        The first line end may be inside quotes. This scans on from it both ways, and takes the way that
        finds fewer anomalies. Returns None if there is no line end.
        """
        if self.dialect.format == "terasort":
            return TERASORT_RECORD - offset % TERASORT_RECORD
        line_end = LINE_END.pattern if self.dialect.cr_ends else rb"\n"
        if self._rules.escape != NO_ESCAPE:
            line_end = rb"(?<!\x%02x)(?:%b)" % (self._rules.escape, line_end)
        line = re.compile(line_end).search(data.data, 0, size)
        if not line:
            return None
        outside = line.end()
        quote = self.dialect.quote
        if (
            self.dialect.format != "csv"
            or not quote
            or quote not in data[: min(size, 4 * _GUESS_BYTES)].tobytes()
        ):
            return outside
        anomalies = self._anomalies(data, outside, size)
        if not anomalies:
            return outside
        inside = self.scan(data, outside, outside + 1, size, False, in_quotes=True).end
        return inside if inside > outside and self._anomalies(data, inside, size) < anomalies else outside

    def _anomalies(self, data: Bytes, start: int, size: int) -> int:
        scanned = self.scan(data, start, start + _GUESS_BYTES, size, False)
        return scanned.anomalies + (scanned.open_quote >= 0 and not scanned.records)


def _scan_fixed(scan: Scan, start: int, stop: int) -> int:
    starts = np.arange(start, min(stop, start + scan.room * TERASORT_RECORD), TERASORT_RECORD)
    count = len(starts)
    scan.records.starts[:count] = scan.fields.starts[:count] = starts
    np.add(starts, TERASORT_RECORD, out=scan.records.ends[:count])
    np.add(starts, TERASORT_KEY, out=scan.fields.ends[:count])
    scan.state[NEXT] = start + count * TERASORT_RECORD
    return count
