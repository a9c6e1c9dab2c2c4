"""Keys for columns that are pinned to a float type, which can round two different numbers to one.

The output must treat those as a tie: the next key orders them, and `unique_by` keeps one of them.
"""

import contextlib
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
from ..text.table import Keyer, Table


class RoundingKeyer(Keyer):
    """Writes keys from the rounded values, in the columns where ties matter."""

    def __init__(self, table: Table, scanner: Scanner | None = None) -> None:
        super().__init__(table, scanner=scanner)
        self._table = table
        ties_matter = table.keys[: max(len(table.keys) - 1, table.unique)]
        pinned = {key: key.dtype.arrow_type() for key in ties_matter if key.dtype}
        self._floats = {key: kind for key, kind in pinned.items() if kind and pa.types.is_floating(kind)}

    def batch(self, scanned: Scanned, base: int) -> Batch:
        # This also tallies the values as the file spells them.
        batch = super().batch(scanned, base)
        if not self._floats:
            return batch
        keys, columns = [], []
        for key in self._table.keys:
            values = self.scanner.values(scanned, key.column)
            if key in self._floats:
                keys.append(replace(key, reading=POINT, unit=0))
                columns.append(_rounded(values, key, self._floats[key]))
            else:
                keys.append(key)
                columns.append(binary_of(values))
        writer = KeyWriter(keys, [number * len(batch) for number in range(len(keys))], self._table.unique)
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
