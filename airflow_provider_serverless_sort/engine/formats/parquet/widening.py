"""The narrowest Arrow type that holds the values of two others. Types are as in `Schema.stored_types`."""

from typing import Any

import pyarrow as pa

_UNITS = ("s", "ms", "us", "ns")
_DECIMAL128_DIGITS, _DECIMAL256_DIGITS = 38, 76


class NoCommonType(Exception):
    """Two types have values that cannot stand in one column."""


def widened(one: Any, other: Any) -> Any:
    """Returns the common type, in which every member of a struct or a list may be null.

    A few values may not fit it: 64-bit integers beside floats, and far dates beside nanoseconds. Converting
    checks each value. Raises NoCommonType.
    """
    if pa.types.is_null(one):
        one = other
    if pa.types.is_null(other):
        other = one
    if pa.types.is_struct(one) and pa.types.is_struct(other):
        members = {field.name: field.type for field in one}
        names = dict.fromkeys([*one.names, *other.names])
        others = {field.name: field.type for field in other}
        pairs = ((name, members.get(name, pa.null()), others.get(name, pa.null())) for name in names)
        return pa.struct([(name, widened(*types)) for name, *types in pairs])
    if pa.types.is_map(one) and pa.types.is_map(other):
        return pa.map_(widened(one.key_type, other.key_type), widened(one.item_type, other.item_type))
    if pa.types.is_list(one) and pa.types.is_list(other):
        return pa.list_(widened(one.value_type, other.value_type))
    if one == other:
        return one
    for family in (_integers, _decimals, _floats, _times, _bytes):
        for pair in ((one, other), (other, one)):
            if (common := family(*pair)) is not None:
                return common
    raise NoCommonType


def _integers(one: Any, other: Any) -> Any:
    if not (pa.types.is_integer(one) and pa.types.is_integer(other)):
        return None
    if pa.types.is_signed_integer(one) == pa.types.is_signed_integer(other):
        return max(one, other, key=lambda kind: kind.bit_width)
    bits = max(kind.bit_width * (1 if pa.types.is_signed_integer(kind) else 2) for kind in (one, other))
    return pa.type_for_alias(f"int{bits}") if bits <= 64 else pa.decimal128(20, 0)


def _decimals(one: Any, other: Any) -> Any:
    if pa.types.is_integer(other):
        other = pa.decimal128(len(str(2**other.bit_width)), 0)
    if not (pa.types.is_decimal(one) and pa.types.is_decimal(other)):
        return None
    scale = max(one.scale, other.scale)
    digits = scale + max(one.precision - one.scale, other.precision - other.scale)
    # Spark and DuckDB read no wider decimals, and write this many digits whatever the values need.
    if max(one.precision, other.precision) <= _DECIMAL128_DIGITS:
        return pa.decimal128(min(digits, _DECIMAL128_DIGITS), scale)
    return pa.decimal256(min(digits, _DECIMAL256_DIGITS), scale)


def _floats(one: Any, other: Any) -> Any:
    """pandas writes a column of integers as floats whenever it has a null."""
    if not pa.types.is_floating(one):
        return None
    if pa.types.is_floating(other):
        return max(one, other, key=lambda kind: kind.bit_width)
    return pa.float64() if pa.types.is_integer(other) else None


def _times(one: Any, other: Any) -> Any:
    if pa.types.is_timestamp(one) and pa.types.is_date(other) and not one.tz:
        return one
    for test in (pa.types.is_timestamp, pa.types.is_time, pa.types.is_duration):
        if test(one) and test(other) and getattr(one, "tz", None) == getattr(other, "tz", None):
            return max(one, other, key=lambda kind: _UNITS.index(kind.unit))
    return None


def _bytes(one: Any, other: Any) -> Any:
    is_bytes = all(kind.id in (pa.string().id, pa.binary().id, pa.binary(1).id) for kind in (one, other))
    return pa.binary() if is_bytes else None
