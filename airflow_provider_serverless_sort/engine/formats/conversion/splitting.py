"""Cuts CSV records into the fields of every column, and hands those out several columns at a time."""

from collections.abc import Iterator

import numpy as np

from ...batch import PAD, Ints, Spans
from ...keys.encoding import iso_dates
from ..text.scanner import Scanned, Scanner, scan_buffer
from ..text.table import Table
from .blanks import without_padding_rows

#: A scan lists about this many fields, which stay in the processor's cache.
_FIELDS_AT_ONCE = 2**18
#: Each batch costs time for each column, so a scan of a wide table lists this many rows, within a limit.
_FEWEST_ROWS, _MOST_FIELDS = 512, 2**19
#: Short columns are parsed together, up to this many fields, so that each costs no call of its own.
_FIELDS_PARSED = 2**15
NOT_UTF8 = 'is not UTF-8, as converted text must be. Name its encoding, as in encoding="cp1252".'


class Unconvertible(Exception):
    """A record cannot be converted. `row` is its index in the batch."""

    def __init__(self, row: int, message: str) -> None:
        super().__init__(message)
        self.row = row


class Splitter:
    """Finds the fields of some columns, in records whose boundaries are already known."""

    def __init__(self, table: Table, columns: range) -> None:
        fields = min(max(_FIELDS_AT_ONCE, _FEWEST_ROWS * len(columns)), _MOST_FIELDS)
        self.scanner = Scanner(table.dialect, columns, table.null_values, max(1, fields // len(columns)))
        self._buffer = scan_buffer(0)

    def scans(self, records: Spans) -> Iterator[Scanned]:
        """Yields the records and their fields, a batch at a time. Rows of only delimiters are left out."""
        size = records.extent
        at = 0
        if len(self._buffer) < 2 * (size + 2 * PAD):
            self._buffer = scan_buffer(2 * size)
        self._buffer[:size] = np.frombuffer(records.joined, np.uint8)
        while (scanned := self.scanner.scan(self._buffer, at, size, size)).records:
            at = scanned.end
            if (scanned := without_padding_rows(self.scanner, scanned)).records:
                yield scanned

    def groups(self, scanned: Scanned, columns: Ints, pattern: str | None) -> Iterator[tuple[Ints, Spans]]:
        """Yields some of `columns` at a time, with their fields end to end. A pattern gives ISO 8601."""
        count = len(scanned.records)
        step = max(1, _FIELDS_PARSED // count)
        starts = scanned.fields.starts.reshape(-1, self.scanner.room)[:, :count]
        ends = scanned.fields.ends.reshape(-1, self.scanner.room)[:, :count]
        for first in range(0, len(columns), step):
            group = columns[first : first + step]
            fields = Spans(scanned.fields.data, starts[group].reshape(-1), ends[group].reshape(-1))
            yield group, Spans.of(iso_dates(fields, pattern)) if pattern else fields


def check_utf8(records: Spans) -> None:
    text = records.joined
    try:
        if np.frombuffer(text, np.uint8).max() > 127:
            str(text, "utf-8")
    except UnicodeDecodeError as error:
        row = int(np.searchsorted(records.ends, records.starts[0] + error.start, "right"))
        raise Unconvertible(row, f"this record {NOT_UTF8}") from None
