"""Keys that order as the values in Parquet will, where that differs from the order of the text.

Two numbers can become one float, under a pinned float type or as spellings of one double: 0.1 and
0.10000000000000001. Those must tie, so that the next key orders them and `unique_by` sees a repeat.
And an empty string is a value, where a text file's is missing.
"""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ...batch import Batch, Spans
from ...keys.encoding import Key, KeyWriter
from ...keys.form_kernels import POINT
from ...keys.key_kernels import TEXT
from ...native.spans import interleave
from ..parquet.arrays import Flags, binary_of, spans_of
from ..parquet.parsed_fields import ParsedFields
from ..text.scanner import Scanned, Scanner
from ..text.table import KeyBuilder, Table
from .blanks import empty_string_flags, without_padding_rows


class StoredKeyBuilder(KeyBuilder):
    """Writes keys from the rounded values, in the columns where ties matter. It leaves out padding rows."""

    def __init__(
        self,
        table: Table,
        doubles: Collection[int] = (),
        empty_strings: int = 0,
        scanner: Scanner | None = None,
    ) -> None:
        """`doubles` are the positions of columns to round although no float type is pinned.

        `empty_strings` are the kinds of empty field that are not missing in a key of text.
        """
        super().__init__(table, scanner=scanner)
        self._table = table
        self._empty_strings = empty_strings
        self.empty_rows = 0
        self.ties_matter = table.keys[: max(len(table.keys) - 1, table.unique)]
        #: The Arrow type that each key is rounded to.
        self.floats = {key: pa.float64() for key in self.ties_matter if key.column in doubles}
        for key in self.ties_matter:
            if key.dtype and (kind := key.dtype.arrow_type()) and pa.types.is_floating(kind):
                self.floats[key] = kind

    def batch(self, scanned: Scanned, base: int) -> Batch:
        filled = without_padding_rows(self.scanner, scanned)
        self.empty_rows += len(scanned.records) - len(filled.records)
        if not filled.records:
            return Batch(filled.records, filled.records, base)
        return self.filled_batch(filled, base)

    def filled_batch(self, scanned: Scanned, base: int) -> Batch:
        """Takes at least one record, and no padding."""
        # This also tallies the values as the file spells them.
        batch = super().batch(scanned, base)
        if not self.floats and not self._empty_strings:
            return batch
        keys, columns, originals = [], [], []
        for key in self._table.keys:
            values = self.scanner.values(scanned, key.column)
            originals.append(binary_of(values))
            if key in self.floats:
                keys.append(replace(key, reading=POINT, unit=0))
                columns.append(_rounded(values, key, self.floats[key]))
            else:
                keys.append(key)
                columns.append(originals[-1])
        columns += originals[: self._table.unique]
        offsets = [number * len(batch) for number in range(len(columns))]
        writer = KeyWriter(keys, offsets[: len(keys)], self._table.unique, offsets[len(keys) :])
        fields = spans_of(pa.concat_arrays(columns), pad=True)
        rows = interleave([spans_of(column) for column in columns])
        empty_strings = np.concatenate([self._empty_string_flags(scanned, key) for key in keys])
        return replace(batch, keys=writer.write(fields, rows, base, empty_strings))

    def _empty_string_flags(self, scanned: Scanned, key: Key) -> Flags:
        kinds = self._empty_strings if key.reading <= TEXT else 0
        fields = self.scanner.values(scanned, key.column)
        return empty_string_flags(self._table.dialect, scanned, fields, np.array([key.column]), kinds)


def _rounded(values: Spans, key: Key, kind: Any) -> Any:
    """Returns the floats' shortest spellings, as a binary array.

    Values that cannot be converted stay as they are, since the job will read them again or stop.
    """
    parsed = ParsedFields(values, key.reading)
    if parsed.readable:
        with contextlib.suppress(pa.ArrowInvalid):
            return parsed.array(kind, kind).cast(pa.string()).view(pa.binary())
    return binary_of(values)
