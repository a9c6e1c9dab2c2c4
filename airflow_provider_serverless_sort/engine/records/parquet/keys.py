"""Columns of the bare schema as keys: bytes that order as the values do, with nulls and NaN last."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...batch import MISSING, Spans, padded
from ..keys import KeyWriter
from .arrays import Flags, nulls_of, spans_of, values_of
from .kernels import string_keys
from .layout import KeyColumn
from .rows import interleave, table_of

NANOSECONDS_A_DAY = 86_400 * 10**9
INT96 = np.dtype([("nanoseconds", "<i8"), ("day", "<u4")])


def encode_keys(keys: Sequence[KeyColumn], arrays: Sequence[Any], unique: int = 0) -> Spans:
    """Each row's key, from one array for each key column. The first `unique` columns are the leading ones."""
    columns = [_column_keys(key, array) for key, array in zip(keys, arrays, strict=True)]
    if unique:
        suffix, (sizes,) = table_of([np.dtype("<u4")], len(arrays[0]))
        sizes[:] = sum(column.ends - column.starts for column in columns[:unique])
        columns.append(suffix)
    return interleave(columns)


def nans_of(array: Any) -> Flags | None:
    if not pa.types.is_floating(array.type):
        return None
    nans: Flags = np.isnan(values_of(array).view(f"f{array.type.byte_width}"))
    if (nulls := nulls_of(array)) is not None:
        nans &= ~nulls
    return nans if nans.any() else None


def _column_keys(key: KeyColumn, array: Any) -> Spans:
    nulls, count = nulls_of(array), len(array)
    if key.text:
        fields = spans_of(array, pad=True)
        return KeyWriter([replace(key.text, descending=key.descending)], [0]).write(fields, fields, 0)
    if pa.types.is_binary(array.type):
        values, offsets = spans_of(array, pad=True), np.empty(count + 1, np.int64)
        data = padded(2 * values.extent + 3 * count)
        flags = np.zeros(count, np.uint8) if nulls is None else nulls.view(np.uint8)
        string_keys(values, flags, count, key.descending, data, offsets)
        return Spans(data, offsets[:-1], offsets[1:])
    words = _ordered_words(array, key.int96)
    keys, (tags, *fields) = table_of(
        [np.dtype("u1"), *(word.dtype.newbyteorder(">") for word in words)], count
    )
    tags[:] = 0
    for field, word in zip(fields, words, strict=True):
        field[:] = ~word if key.descending else word
    for missing in (nulls, nans_of(array)):
        if missing is not None:
            tags[missing] = MISSING
            for field in fields:
                field[missing] = 0
    return keys


def _ordered_words(array: Any, int96: bool) -> list[NDArray[Any]]:
    """Unsigned integers, the most significant first, that order as the values do."""
    kind, values = array.type, values_of(array)
    if int96:
        times = values.view(INT96)
        days, nanoseconds = np.divmod(times["nanoseconds"], NANOSECONDS_A_DAY)
        return [_unsigned(days + times["day"]), nanoseconds.view(np.uint64)]
    if pa.types.is_fixed_size_binary(kind):
        return list(values.view(np.uint8).reshape(len(array), kind.byte_width).T)
    if pa.types.is_decimal(kind):
        *low, high = (
            values.view(np.uint64).reshape(len(array), kind.byte_width // 8).T[: -(-kind.precision // 18)]
        )
        return [_unsigned(high), *reversed(low)]
    if pa.types.is_floating(kind):
        # Sign and magnitude become two's complement, in which the two zeros are one.
        bits = values.view(f"i{values.itemsize}")
        sign = bits >> (8 * values.itemsize - 1)
        return [_unsigned(((bits & np.iinfo(bits.dtype).max) ^ sign) - sign)]
    return [_unsigned(values) if pa.types.is_signed_integer(kind) else values]


def _unsigned(signed: NDArray[Any]) -> NDArray[Any]:
    bits = signed.view(f"u{signed.itemsize}")
    flipped: NDArray[Any] = bits ^ (1 << 8 * signed.itemsize - 1)
    return flipped
