"""The values of `name=value` folders as Arrow arrays, and such arrays as the values of folders."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...batch import Spans
from .arrays import binary_of

#: The types that folder names are tried as, in this order.
_TYPES = (
    pa.int64(),
    pa.bool_(),
    pa.date32(),
    pa.float64(),
    *(pa.timestamp(unit, zone) for unit in ("us", "ms", "ns") for zone in (None, "UTC")),
    pa.string(),
)


def folder_type(values: Sequence[str | None]) -> Any:
    """Returns the first type that gives back the spelling of every value. So `007` and `1.10` are strings."""
    texts = _as_binary(values)
    for kind in _TYPES if texts.null_count < len(texts) else [pa.string()]:
        with contextlib.suppress(pa.ArrowInvalid):
            typed = parsed(values, kind)
            # PyArrow and Polars write a time's fraction in full.
            if spelled(typed) == texts or (
                pa.types.is_timestamp(kind) and typed.cast("string") == texts.cast("string")
            ):
                return kind
    return pa.binary()


def parsed(values: Sequence[str | bytes | None], kind: Any) -> Any:
    """Returns the values as an array of this type. Raises ArrowInvalid if one is no such value."""
    texts = _as_binary(values)
    if pa.types.is_null(kind) and texts.null_count == len(texts):
        return pa.nulls(len(texts))
    try:
        if pa.types.is_binary(kind) or kind.id == pa.binary(1).id:
            return texts.cast(kind)
        if pa.types.is_time(kind):
            dated = [value and b"1970-01-01 " + value for value in map(as_bytes, values)]
            return parsed(dated, pa.timestamp(kind.unit)).cast(kind)
        if pa.types.is_duration(kind):
            return parsed(values, pa.int64()).view(kind)
        return texts.cast(pa.string()).cast(kind)
    except pa.ArrowNotImplementedError as error:
        raise pa.ArrowInvalid(str(error)) from None


def spelled(array: Any) -> Any:
    """Returns a binary array of the values as Hive, Spark and DuckDB spell them, before any escaping."""
    if pa.types.is_floating(array.type):
        return _as_binary([None if value is None else repr(value) for value in array.to_pylist()])
    if pa.types.is_binary(array.type) or array.type.id == pa.binary(1).id:
        return array.cast(pa.binary())
    texts = array.cast(pa.string())
    if pa.types.is_timestamp(array.type) or pa.types.is_time(array.type):
        import pyarrow.compute as pc

        # Without a fraction's trailing zeros, a time has one folder whatever its unit.
        texts = pc.replace_substring_regex(texts, r"(?:\.0+|(\.\d*[1-9])0*)(Z?)$", r"\1\2")
    return texts.view(pa.binary())


def as_bytes(value: str | bytes | None) -> bytes | None:
    """A folder's value need not be UTF-8."""
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _as_binary(values: Sequence[str | bytes | None]) -> Any:
    encoded = [as_bytes(value) or b"" for value in values]
    return binary_of(Spans.of(encoded), np.array([value is None for value in values], np.bool_))
