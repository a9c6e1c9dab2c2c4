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
    *(pa.timestamp(unit, zone) for unit in ("s", "ms", "us", "ns") for zone in (None, "UTC")),
    pa.string(),
)


def folder_type(values: Sequence[str | None]) -> Any:
    """Returns the first type that gives back the spelling of every value. So `007` and `1.10` are strings."""
    texts = _as_binary(values)
    for kind in _TYPES if texts.null_count < len(texts) else [pa.string()]:
        with contextlib.suppress(pa.ArrowInvalid):
            if spelled(parsed(values, kind)) == texts:
                is_seconds = pa.types.is_timestamp(kind) and kind.unit == "s"
                # Parquet has no times in seconds.
                return pa.timestamp("us", kind.tz) if is_seconds else kind
    return pa.binary()


def parsed(values: Sequence[str | None], kind: Any) -> Any:
    """Returns the values as an array of this type. Raises ArrowInvalid if one is no such value."""
    texts = _as_binary(values)
    if pa.types.is_null(kind) and texts.null_count == len(texts):
        return pa.nulls(len(texts))
    try:
        return texts.cast(kind) if pa.types.is_binary(kind) else texts.cast(pa.string()).cast(kind)
    except pa.ArrowNotImplementedError as error:
        raise pa.ArrowInvalid(str(error)) from None


def spelled(array: Any) -> Any:
    """Returns a binary array of the values as Hive, Spark and DuckDB spell them, before any escaping."""
    if pa.types.is_floating(array.type):
        return _as_binary([None if value is None else repr(value) for value in array.to_pylist()])
    return (array if pa.types.is_binary(array.type) else array.cast(pa.string())).view(pa.binary())


def _as_binary(values: Sequence[str | None]) -> Any:
    encoded = [(value or "").encode(errors="surrogateescape") for value in values]
    return binary_of(Spans.of(encoded), np.array([value is None for value in values], np.bool_))
