"""Turns Arrow columns of the bare schema (see `schema`) into records for the shuffle, and back.

A record is a head of fixed size, then its strings. The head has a null flag for each column and struct
member, the fixed-width values, and the strings' sizes. A list is its length, and a string that holds its
items as records. Equal rows give equal bytes, whatever file they came from, so records can be checksummed.

Everything is done a column at a time. With no strings, the records are just a NumPy structured array.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...batch import PAD, Bytes, Spans, padded
from ...errors import JobFailed
from ...native.spans import interleave, offsets_for
from .arrays import (
    Flags,
    assemble,
    binary_of,
    gathered,
    multiples,
    nulls_of,
    offsets_of,
    spans_of,
    value_dtype,
    values_of,
)
from .row_kernels import find_rows

_SIZE = np.dtype("<u4")


def table_of(dtypes: Sequence[np.dtype[Any]], count: int) -> tuple[Spans, list[NDArray[Any]]]:
    """Returns uninitialised records of fixed size, and a writable view of each of their fields."""
    width = sum(dtype.itemsize for dtype in dtypes)
    data = padded(count * width)
    offsets = multiples(width, count)
    return Spans(data, offsets[:count], offsets[1 : count + 1]), _fields(data, dtypes, count)


def _fields(data: Bytes, dtypes: Sequence[np.dtype[Any]], count: int) -> list[NDArray[Any]]:
    *places, width = offsets_for(np.array([dtype.itemsize for dtype in dtypes])).tolist()
    return [
        np.ndarray(count, dtype, data[at:], 0, (width,)) for dtype, at in zip(dtypes, places, strict=True)
    ]


def _unnested(kinds: Sequence[Any]) -> Iterator[Any]:
    """The types, each struct followed by its members."""
    for kind in kinds:
        yield kind
        if pa.types.is_struct(kind):
            yield from _unnested([member.type for member in kind])


def _unnested_arrays(arrays: Sequence[Any]) -> Iterator[Any]:
    for array in arrays:
        yield array
        if pa.types.is_struct(array.type):
            yield from _unnested_arrays(array.flatten())


def _emptied(values: Spans, nulls: Flags | None) -> Spans:
    """Arrow lets a null have bytes, as a member of a null struct may. They are no part of its row."""
    if nulls is None:
        return values
    return Spans(values.data, values.starts, np.where(nulls, values.starts, values.ends))


def _check_end(end: int, limit: int) -> None:
    if end > limit:
        raise JobFailed("A mapper wrote a Parquet row with a damaged length. Run the job again.")


class RowCodec:
    def __init__(self, fields: Sequence[Any]) -> None:
        self._fields = list(fields)
        kinds = list(_unnested([field.type for field in fields]))
        self._items = {
            n: RowCodec([kind.value_field]) for n, kind in enumerate(kinds) if pa.types.is_list(kind)
        }
        self._flag_bytes = -(-len(kinds) // 8)
        self._strings = sum(pa.types.is_list(kind) or pa.types.is_binary(kind) for kind in kinds)
        fixed = [kind for kind in kinds if not pa.types.is_struct(kind) and not pa.types.is_binary(kind)]
        self._dtypes = [
            *[np.dtype(np.uint8)] * self._flag_bytes,
            *(_SIZE if pa.types.is_list(kind) else value_dtype(kind) for kind in fixed),
            *[_SIZE] * self._strings,
        ]
        #: The size of a record with empty strings.
        self.head = sum(dtype.itemsize for dtype in self._dtypes)
        self.fixed = not self._strings

    def encode(self, columns: Sequence[Any]) -> Spans:
        heads, fields = table_of(self._dtypes, len(columns[0]))
        flags = fields[: self._flag_bytes]
        slots = iter(fields[self._flag_bytes :])
        for flag in flags:
            flag[:] = 0
        strings = []
        for number, array in enumerate(_unnested_arrays(columns)):
            nulls = nulls_of(array)
            if nulls is not None:
                flags[number // 8] |= nulls.view(np.uint8) << number % 8
            if pa.types.is_binary(array.type):
                strings.append(_emptied(spans_of(array), nulls))
            elif pa.types.is_list(array.type):
                offsets = offsets_of(array)
                items = self._items[number].encode([array.values[offsets[0] : offsets[-1]]])
                bounds = np.append(0, items.ends)[offsets - offsets[0]]
                next(slots)[:] = np.diff(offsets) if nulls is None else np.diff(offsets) * ~nulls
                strings.append(_emptied(Spans(items.data, bounds[:-1], bounds[1:]), nulls))
            elif not pa.types.is_struct(array.type):
                slot = next(slots)
                slot[:] = values_of(array)
                if nulls is not None:
                    slot[nulls] = np.zeros((), slot.dtype)
        for slot, string in zip(slots, strings, strict=True):
            slot[:] = string.ends - string.starts
        return interleave([heads, *strings])

    def decode(self, rows: Bytes, count: int) -> list[Any]:
        """Returns copies of the columns of the first `count` records. Raises JobFailed for a bad length."""
        limit = len(rows) - PAD
        _check_end(count * self.head, limit)
        heads = rows
        cursors = np.empty(count if self._strings else 0, np.int64)
        if self._strings:
            _check_end(find_rows(rows, limit, count, self.head, self._strings, cursors), limit)
            heads = gathered(Spans(rows, cursors, cursors + self.head), self.head * count)
            cursors += self.head
        fields = _fields(heads, self._dtypes, count)
        flags = [flag.copy() for flag in fields[: self._flag_bytes]]
        slots, sizes = iter(fields[self._flag_bytes :]), iter(fields[len(fields) - self._strings :])
        numbers = iter(range(8 * len(flags)))

        def next_strings() -> Spans:
            starts = cursors.copy()
            return Spans(rows, starts, np.add(cursors, next(sizes), out=cursors))

        def next_column(field: Any) -> Any:
            number = next(numbers)
            kind = field.type
            nulls: Flags | None = flags[number // 8] & (1 << number % 8) > 0 if field.nullable else None
            if pa.types.is_struct(kind):
                return assemble(kind, count, nulls, children=[next_column(member) for member in kind])
            if pa.types.is_binary(kind):
                return binary_of(next_strings(), nulls)
            if pa.types.is_list(kind):
                offsets = offsets_for(next(slots))
                items = self._items[number].decode(spans_of(binary_of(next_strings())).data, int(offsets[-1]))
                return assemble(kind, count, nulls, offsets.astype(np.int32), children=items)
            return assemble(kind, count, nulls, next(slots).copy())

        columns = list(map(next_column, self._fields))
        # The function refers to itself, which would keep `rows` alive until the garbage collector next runs.
        next_column = None  # type: ignore[assignment]
        return columns
