"""Stops a reader at the first record whose key is not of its column's type, so that it can be rejected."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from ...batch import Batch
from ...keys.columns import shown
from ...keys.encoding import KeyWriter
from ...keys.type_inference import spelling_of
from ...options import JobOptions
from ..protocols import BadInput, BadRecord
from .scanner import Scanned
from .table import KeyBuilder, Table


def sorts_invalid_last(key: int, options: JobOptions) -> bool:
    """`invalid="last"` does not cover the keys of `unique_by`, whose invalid values would all be one id."""
    return options.invalid == "last" and key >= len(options.unique_by)


def rejects_invalid(key: int, options: JobOptions) -> bool:
    return bool(options.rejects_path) and not sorts_invalid_last(key, options)


class StrictKeyBuilder(KeyBuilder):
    """Wraps another builder, and raises `BadInput` for an invalid value in any of the `strict_keys`."""

    def __init__(self, table: Table, strict_keys: Sequence[int], inner: KeyBuilder) -> None:
        self._keys = [table.keys[number] for number in strict_keys]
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
        message = f"{shown(value)} in column {shown(key.name)} is invalid in a key of {spelling_of(key)}."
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
