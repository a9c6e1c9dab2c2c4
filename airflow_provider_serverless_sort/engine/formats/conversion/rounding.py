"""Keys for columns that are stored as floats, where two different numbers can become one value.

The output must treat those as a tie, so that the next key orders them and `unique_by` sees a repeat.
It happens under a pinned float type, and between spellings of one double: 0.1 and 0.10000000000000001.
"""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ...batch import Batch, Spans
from ...keys.encoding import Key, KeyWriter
from ...keys.form_kernels import POINT
from ..parquet.arrays import binary_of, spans_of
from ..parquet.parsed_fields import ParsedFields
from ..parquet.rows import interleave
from ..text.scanner import Scanned, Scanner
from ..text.table import KeyBuilder, Table


class RoundingKeyBuilder(KeyBuilder):
    """Writes keys from the rounded values, in the columns where ties matter."""

    def __init__(self, table: Table, doubles: Collection[int] = (), scanner: Scanner | None = None) -> None:
        """`doubles` are the positions of columns to round although no float type is pinned."""
        super().__init__(table, scanner=scanner)
        self._table = table
        self.ties_matter = table.keys[: max(len(table.keys) - 1, table.unique)]
        #: The Arrow type that each key is rounded to.
        self.floats = {key: pa.float64() for key in self.ties_matter if key.column in doubles}
        for key in self.ties_matter:
            if key.dtype and (kind := key.dtype.arrow_type()) and pa.types.is_floating(kind):
                self.floats[key] = kind

    def batch(self, scanned: Scanned, base: int) -> Batch:
        # This also tallies the values as the file spells them.
        batch = super().batch(scanned, base)
        if not self.floats:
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
        return replace(batch, keys=writer.write(fields, rows, base))


def _rounded(values: Spans, key: Key, kind: Any) -> Any:
    """Returns the floats' shortest spellings, as a binary array.

    Values that cannot be converted stay as they are, since the job will read them again or stop.
    """
    parsed = ParsedFields(values, key.reading)
    if parsed.readable:
        with contextlib.suppress(pa.ArrowInvalid):
            return parsed.array(kind, kind).cast(pa.string()).view(pa.binary())
    return binary_of(values)
