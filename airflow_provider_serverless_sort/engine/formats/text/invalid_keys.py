"""Stops a reader at the first record whose key is not of its column's type, so that it can be rejected."""

from bisect import bisect_left
from collections.abc import Callable

from ...batch import Batch
from ...keys.columns import shown
from ...keys.encoding import KeyWriter
from ...keys.form_kernels import NUMBERS
from ..protocols import BadInput, BadRecord
from .scanner import Scanned
from .table import KeyBuilder, Table


class StrictKeyBuilder(KeyBuilder):
    """Wraps another builder, and raises `BadInput` where that would count an invalid row."""

    def __init__(self, table: Table, inner: KeyBuilder) -> None:
        self._keys = table.keys
        self._batch: Callable[[Scanned, int], Batch] = inner.batch
        self.scanner = inner.scanner
        self.writer = inner.writer

    def batch(self, scanned: Scanned, base: int) -> Batch:
        before = self.writer.invalid_rows
        batch = self._batch(scanned, base)
        if self.writer.invalid_rows == before:
            return batch
        row, number = min((self._first_invalid(scanned, number), number) for number in range(len(self._keys)))
        if row == len(scanned.records):
            return batch
        key = self._keys[number]
        value = self.scanner.values(scanned, key.column)[row]
        kind = "a number" if key.reading & NUMBERS else "a date"
        message = f"{shown(value)} in column {shown(key.name)} is not {kind}, as the column's others are."
        raise BadInput(BadRecord(message, base + int(scanned.records.starts[row])))

    def _first_invalid(self, scanned: Scanned, number: int) -> int:
        """Returns a row, or the number of rows if this key has no invalid value."""
        key = self._keys[number]

        def has_invalid_up_to(row: int) -> bool:
            writer = KeyWriter([key], [self.scanner.offset(key.column)])
            writer.write(scanned.fields, scanned.records.cut(0, row + 1), 0)
            return writer.invalid_rows > 0

        rows = range(len(scanned.records))
        return bisect_left(rows, True, key=has_invalid_up_to) if has_invalid_up_to(rows[-1]) else len(rows)
