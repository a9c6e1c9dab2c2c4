"""Arrow batches as rows that are dicts of Python's own values."""

import json
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any
from uuid import UUID

import pyarrow as pa

from ..engine.errors import DataError
from ..engine.keys.columns import shown

#: As Python objects, rows take many times their size in a batch, so only this much is converted at once.
_BYTES_AT_ONCE = 2**17


def rows_of(batch: Any, kinds: Sequence[Any]) -> Iterator[dict[str, Any]]:
    """Yields a dict for each row. `kinds` are the columns' types, as `marked_types` gives them."""
    names = batch.schema.names
    step = max(64, len(batch) * _BYTES_AT_ONCE // max(batch.nbytes, 1))
    for start in range(0, len(batch), step):
        columns = map(_values_of, names, batch.slice(start, step).columns, kinds)
        yield from [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _values_of(name: str, array: Any, kind: Any) -> list[Any]:
    if _has_nanosecond_times(array):
        raise DataError(
            f"Column {shown(name)} has a time of day with nanoseconds, which Python's time cannot hold. "
            "Leave it out with columns."
        )
    values: list[Any] = array.to_pylist()
    return [_decoded(value, kind) for value in values] if _needs_decoding(kind) else values


def _has_nanosecond_times(array: Any) -> bool:
    """Arrow would drop the nanoseconds without a word."""
    if pa.types.is_struct(array.type):
        return any(map(_has_nanosecond_times, array.flatten()))
    if pa.types.is_map(array.type):
        return _has_nanosecond_times(array.values)
    if array.type.num_fields:
        return _has_nanosecond_times(array.flatten())
    if array.type != pa.time64("ns"):
        return False
    return bool((array.drop_null().view(pa.int64()).to_numpy() % 1000).any())


def _needs_decoding(kind: Any) -> bool:
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_map(kind):
        return True
    return any(_needs_decoding(kind.field(number).type) for number in range(kind.num_fields))


def _decoded(value: Any, kind: Any) -> Any:
    """Arrow gives JSON as its text, a UUID as bytes, and a map as a list of pairs."""
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: _decoded(value[field.name], field.type) for field in kind}
    if pa.types.is_map(kind):
        return _decoded_map(value, kind)
    if kind.num_fields:
        return [_decoded(item, kind.value_type) for item in value]
    if isinstance(kind, pa.JsonType):
        return json.loads(value, parse_float=_exact_number)
    return UUID(bytes=value) if isinstance(kind, pa.UuidType) else value


def _decoded_map(stored: list[tuple[Any, Any]], kind: Any) -> Any:
    """Returns a dict, or the pairs if a dict cannot hold them all."""
    pairs = [(_decoded(key, kind.key_type), _decoded(item, kind.item_type)) for key, item in stored]
    fits_dict = not kind.key_type.num_fields and len(dict(pairs)) == len(pairs)
    return dict(pairs) if fits_dict else pairs


def _exact_number(text: str) -> float | Decimal:
    """Returns a float, unless that would lose digits."""
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else Decimal(text)
